"""What the commands and the API do to a loaded input before any question: source maps."""

from collections.abc import Sequence
from pathlib import Path

from perfboard_converters.model import Profile

_SCRIPT_FORMATS = ("cpuprofile", "trace")


def with_source_maps(profile: Profile, given: Sequence[Path] = (), find: bool = True) -> Profile:
    """With `find`, also by the maps that a trace holds or that scripts on this disk name."""
    return all_with_source_maps([(profile, given)], find)[0]


def all_with_source_maps(
    inputs: Sequence[tuple[Profile, Sequence[Path]]], find: bool
) -> list[Profile]:
    """For inputs that are compared. A map that is given for several must fit one of them."""
    # Each step is imported only if there is work for it, since imports are slow on a board.
    on_disk = [_linked_scripts(profile) if find else {} for profile, _ in inputs]
    has_maps = (given or (find and profile.trace.source_maps) for profile, given in inputs)
    if not (any(on_disk) or any(has_maps)):
        return [profile for profile, _ in inputs]
    from perfboard_analyzer.source_maps.search import map_scripts

    return map_scripts(inputs, on_disk, use_saved=find)


def _linked_scripts(profile: Profile) -> dict[str, Path]:
    if profile.source_format not in _SCRIPT_FORMATS:
        return {}
    from perfboard_analyzer.source_maps.scripts import scripts_with_links

    return scripts_with_links(profile)
