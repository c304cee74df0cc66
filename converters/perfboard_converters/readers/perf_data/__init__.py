"""Reading perf's own recordings, with no need for perf.

A perf.data file is a header and a stream of records. The header describes each event, and with it
the layout of that event's samples. Most records are samples. The others say that a process was
born, renamed, given code or ended, and a sampled address means nothing without them.

Reading has two passes, and only the first opens the recording.

Decoding (`decoding.py`) turns the records into columns. perf writes one CPU's buffer after another,
so `records.py` cuts the stream and `replay.py` restores the order of time, also among the
files of `perf record --threads` (`parts.py`). `tasks.py` follows each process's mappings as the
replay advances. `samples.py` fills the columns of an event, a batch at a time. `call_chains.py`
turns each chain of addresses into locations, which are binaries and offsets, by the mappings of
that moment. `payloads.py` decodes a tracepoint's fields by the format that the recording itself
gives. Those of the scheduler, interrupts and disks then become tables of their own
(`kernel_logs.py`). A sample that holds a copy of the stack is first given a chain
(`stack_copies.py`), which needs the binaries' unwind tables. Nothing else in this pass looks for a
binary, and nothing knows a function's name.

Naming (`symbols/naming.py`) then visits each location once. It finds the function there, adds
source lines if they were asked for, and builds the profile's stacks. Whatever depends on a name is
decided in that pass, such as whether the idle task was waiting.

Two things are left to perf itself. It finds the user stacks that our unwinder cannot
(`perf_stacks.py`), and it decodes the rare layouts that this reader does not know (`fallback.py`).

Damage does not end the reading. What is sound is kept, the rest is counted, and `problems.py`
reports it.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.collector import collector_paused
from perfboard_converters.model import Profile
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.perf_data.attributes import UndecodableError
from perfboard_converters.readers.perf_data.decoding import Decoded, decode
from perfboard_converters.readers.perf_data.kernel_logs import release_payloads
from perfboard_converters.readers.perf_data.scheduling import add_wakeups
from perfboard_converters.symbols.dso import Dso
from perfboard_converters.symbols.naming import name_samples
from perfboard_converters.symbols.symbolizer import Symbolizer
from perfboard_core.diagnostics import skipped
from perfboard_core.errors import InputError
from perfboard_core.run_files import symbol_bundle_path

if TYPE_CHECKING:
    from perfboard_converters.symbols.bundle_format import Bundle

# What only some recordings need is imported where it is used, since imports are slow on a board.


@collector_paused()
def read_perf_data(path: Path, options: ReadOptions) -> Profile:
    """Names come from the bundle beside the file, from `options.symfs` and from this machine."""
    if path.is_dir():  # from `perf record --threads` or `--kcore`
        path = path / "data"
    for root in options.symfs:
        if not root.is_dir():
            raise InputError(f"--symfs {root} is not a folder")
    lines_tool = _lines_tool() if options.lines else None
    profile = ProfileBuilder("perf.data")
    bundle = _open_bundle(path, profile)
    try:
        decoded = decode(path, options, bundle, profile)
    except UndecodableError as reason:
        from perfboard_converters.readers.perf_data.fallback import read_through_perf

        through_perf = read_through_perf(path, options, str(reason))
        if options.save_symbols:
            _save_bundle(path, path.parent, None)
        return through_perf
    symbolizer = decoded.symbolizer
    dsos = name_samples(profile, decoded.locations, symbolizer, lines_tool)
    add_wakeups(profile, decoded.logs, decoded.threads_by_id)
    release_payloads(decoded.logs, decoded.header)
    if any(event.samples_its_group for event in decoded.header.events):
        from perfboard_converters.readers.perf_data.fallback import add_group_members

        add_group_members(profile, path, options)
    if options.save_symbols:
        _save_bundle(path, path.parent, _make_bundle(path, profile, decoded, dsos))
    # A bundle's names are trusted above all others, so one that may be wrong must not get in.
    if options.updated_bundle_folder and bundle and not symbolizer.used_unchecked_file:
        updated = _make_bundle(path, profile, decoded, dsos)
        _save_bundle(path, options.updated_bundle_folder, updated)
    profile.diagnostics += symbolizer.diagnostics()
    (options.keep_symbolizer or Symbolizer.release)(symbolizer)
    return profile.build()


def _lines_tool() -> str:
    from perfboard_converters.symbols.lines import find_tool

    return find_tool()


def _open_bundle(data_path: Path, profile: ProfileBuilder) -> Bundle | None:
    path = symbol_bundle_path(data_path)
    if not path.is_file():
        return None
    from perfboard_converters.symbols.bundle_format import read_bundle

    try:
        return read_bundle(path, data_path)
    except InputError as error:
        remedy = "fetch the run again, or make the bundle anew with this version of perfboard"
        profile.warn(skipped(f"{path.name} was not used: {error}", remedy))
        return None


def _make_bundle(path: Path, profile: ProfileBuilder, decoded: Decoded, dsos: list[Dso]) -> Bundle:
    from perfboard_converters.readers.perf_data.saved_stacks import to_saved
    from perfboard_converters.symbols.bundle_format import FORMAT, Bundle, fingerprint

    binaries = [decoded.symbolizer.symbols(dso).to_saved() for dso in dsos]
    methods = {event.call_graph for event in decoded.header.events if event.needs_unwinding}
    unwound = [each for each in profile.samples.values() if each.call_graph in methods]
    return Bundle(FORMAT, fingerprint(path), binaries, to_saved(profile, unwound, dsos))


def _save_bundle(path: Path, folder: Path, bundle: Bundle | None) -> None:
    """None stands for an empty one."""
    from perfboard_converters.symbols.bundle_format import FORMAT, Bundle, fingerprint, write_bundle

    bundle = bundle or Bundle(FORMAT, fingerprint(path), [])
    write_bundle(bundle, symbol_bundle_path(folder / path.name))
