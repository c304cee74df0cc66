"""Saving, on the board, what another machine needs to name a recording's functions."""

from dataclasses import replace
from pathlib import Path

from perfboard_converters.options import ReadOptions


def bundle_path(data_path: Path) -> Path:
    return data_path.with_name(f"{data_path.stem}.symbols.zip")


def save_bundle(data_path: Path, options: ReadOptions) -> Path:
    """To get the profile from the same reading, read with `save_symbols` set instead."""
    from perfboard_converters.readers.perf_data import read_perf_data

    read_perf_data(data_path, replace(options, save_symbols=True, lines=False))
    return bundle_path(data_path)
