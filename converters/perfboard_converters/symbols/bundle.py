"""Saving, on the board, what another machine needs to name a recording's functions.

This is an entry point above the perf.data reader. Nothing that the reader uses imports it.
"""

from dataclasses import replace
from pathlib import Path

from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.perf_data import read_perf_data
from perfboard_core.run_files import symbol_bundle_path


def save_bundle(data_path: Path, options: ReadOptions) -> Path:
    """To get the profile from the same reading, read with `save_symbols` set instead."""
    read_perf_data(data_path, replace(options, save_symbols=True, lines=False))
    return symbol_bundle_path(data_path)
