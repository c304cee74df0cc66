"""Prints the folder that holds the helpers, as in `cc -I "$(python -m perfboard.markers)"`."""

from pathlib import Path

if __name__ == "__main__":
    print(Path(__file__).resolve().parent)
