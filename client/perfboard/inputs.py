"""What the commands and the API do to a loaded input before any question: source maps."""

from collections.abc import Sequence
from pathlib import Path

from perfboard_converters.model import Profile
from perfboard_core.errors import InputError

_SCRIPT_FORMATS = ("cpuprofile", "trace")


def with_source_maps(profile: Profile, given: Sequence[Path] = (), find: bool = True) -> Profile:
    """With `find`, also by the maps that a trace holds or that scripts on this disk name."""
    return all_with_source_maps([(profile, given)], find)[0]


def all_with_source_maps(
    inputs: Sequence[tuple[Profile, Sequence[Path]]], find: bool
) -> list[Profile]:
    """A map that is given for several inputs must fit one of them."""
    results = [_mapped(profile, given, find) for profile, given in inputs]
    used = {
        path
        for (_, given), (_, unused) in zip(inputs, results, strict=True)
        for path in given
        if path not in unused
    }
    for _, unused in results:
        for path, reason in unused.items():
            if path not in used:
                raise InputError(reason)
    return [profile for profile, _ in results]


def _mapped(profile: Profile, given: Sequence[Path], find: bool) -> tuple[Profile, dict[Path, str]]:
    # Each step is imported only if there is work for it, since imports are slow on a board.
    on_disk = {}
    if find and profile.source_format in _SCRIPT_FORMATS:
        from perfboard_analyzer.source_maps.scripts import scripts_with_links

        on_disk = scripts_with_links(profile)
    if not (given or on_disk or (find and profile.trace.source_maps)):
        return profile, {}
    from perfboard_analyzer.source_maps.search import map_scripts

    return map_scripts(profile, given, on_disk, use_saved=find)
