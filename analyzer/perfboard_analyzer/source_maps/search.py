"""Finding each script's source map.

The first of these is taken: the maps, scripts and folders that the user gave, in their order; a map
saved in the trace; and the one that the script names, where the script is on this disk.
"""

from __future__ import annotations

import base64
import dataclasses
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import permutations
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, unquote_to_bytes

from msgspec.structs import replace

from perfboard_analyzer.names import base_name
from perfboard_analyzer.patterns import some
from perfboard_analyzer.source_maps import scripts
from perfboard_analyzer.source_maps.declarations import LINE_END
from perfboard_analyzer.source_maps.file import SourceMap, script_name
from perfboard_analyzer.source_maps.mapping import Renaming
from perfboard_converters.model import Frame, Profile
from perfboard_converters.readers.source import open_input
from perfboard_core.diagnostics import NOTE, Action, Diagnostic, skipped
from perfboard_core.errors import InputError

_MAP_SUFFIXES = (".map", ".map.gz", ".json")
_FILE_KEY = re.compile(rb'"file"\s*:\s*"([^"]+)"')
# What V8's position for a function points at: its parameters or, failing those, its first word.
_FUNCTION_START = re.compile(
    r".(?:\(|(?<![\w$])(?:(?:async|class|function|static)\b|[\w$]+\s*(?:=>|\()))", re.DOTALL
)
_LONGEST_START = 100
_LEAST_FITTING = 0.9
_CLOCK_SLACK_S = 2
_GIVE_THE_MAP = Action("give the map of the build that was profiled", "--source-map")


class _Candidate(NamedTuple):
    path: Path  # of a map, or of a script that names one
    names: set[str]  # of the script that it may be for
    read: Callable[[], SourceMap]


def map_scripts(
    inputs: Sequence[tuple[Profile, Sequence[Path]]],
    on_disk: Sequence[dict[str, Path]],
    use_saved: bool,
) -> list[Profile]:
    """Each input renamed, by the paths given for it and by its scripts on this disk."""
    searches = [_Search(profile) for profile, _ in inputs]
    used: set[Path] = set()
    for search, (_, given) in zip(searches, inputs, strict=True):
        for path in given:
            (search.add_folder if path.is_dir() else search.add_file)(path)
        used.update(path for path in given if path not in search.unused)
    for path, reason in (unused for search in searches for unused in search.unused.items()):
        if path not in used:
            raise InputError(reason)
    for search, paths in zip(searches, on_disk, strict=True):
        search.add_found(paths, use_saved)
    # Giving up one input's map may leave that of a third alone.
    while sum(one.keep_comparable(other) for one, other in permutations(searches, 2)):
        pass
    return [search.renaming.apply(search.diagnostics()) for search in searches]


class _Search:
    def __init__(self, profile: Profile) -> None:
        self.renaming = Renaming(profile)
        self.urls = set(scripts.scripts_of(profile))
        self.unused: dict[Path, str] = {}
        self._profile = profile
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for url in sorted(self.urls):
            self._by_name[unquote(base_name(url))].append(url)
        self._problems: dict[str, str] = {}  # by URL
        self._newer: dict[str, str] = {}  # the file's name, by URL
        self._given: set[str] = set()  # the URLs whose maps the user gave
        self._one_sided: set[str] = set()
        self._read_map = cache(SourceMap.read)  # many scripts may name one

    def add_file(self, path: Path) -> None:
        """What is wrong with a file that the user gave is an error."""
        if path.name.endswith(scripts.SCRIPT_SUFFIXES):
            source_map, names = self._read_linked(path), {path.name}
        else:
            source_map = SourceMap.read(path)
            names = {script_name(path), base_name(str(source_map.content.get("file") or ""))} - {""}
        urls = self._most_alike(_Candidate(path, names, lambda: source_map))
        if _are_several(urls):
            raise InputError(
                f"the source map {path} could be for {some(urls)}: "
                "put it in folders named like those of its script"
            )
        if not urls:
            self.unused[path] = (
                f"the source map {path} is for {' or '.join(sorted(names))}, which is not in this "
                f"profile: name it after its script, with .map added. {self._known_scripts()}"
            )
        self.renaming.add([url for url in urls if url not in self.renaming.maps], source_map)

    def add_folder(self, folder: Path) -> None:
        claims: dict[str, list[_Candidate]] = defaultdict(list)
        for candidate in self._candidates_in(folder):
            urls = self._most_alike(candidate)
            for url in urls:
                if _are_several(urls):
                    self._problems[url] = f"{candidate.path} could be for {some(urls)}"
                claims[url] += [] if _are_several(urls) else [candidate]
        if not claims:
            self.unused[folder] = (
                f"the folder {folder} has no source map for a script in this profile: give the "
                f"output folder of the build that was profiled. {self._known_scripts()}"
            )
        for url, candidates in claims.items():
            most = max((_shared_folders(url, each.path) for each in candidates), default=0)
            best = [each for each in candidates if _shared_folders(url, each.path) == most]
            if len({each.path.parent for each in best}) > 1:
                self._problems[url] = f"its map could be {some(str(each.path) for each in best)}"
                continue
            for candidate in best:
                self.try_map([url], candidate.read)

    def _candidates_in(self, folder: Path) -> Iterator[_Candidate]:
        """In each folder the scripts come first, since their links say which map is theirs."""
        for parent, folders, names in os.walk(folder):
            folders[:] = sorted(name for name in folders if name not in ("node_modules", ".git"))
            paths = [Path(parent, name) for name in sorted(names)]
            for path in paths:
                is_wanted = path.name in self._by_name and path.name.endswith(
                    scripts.SCRIPT_SUFFIXES
                )
                if is_wanted and path.is_file() and scripts.may_have_link(path):
                    yield _Candidate(path, {path.name}, partial(self._read_linked, path))
            for path in paths:
                if path.name.endswith((".map", ".map.gz")) and path.is_file():
                    script_names = {script_name(path), *_declared_name(path)}
                    yield _Candidate(path, script_names, partial(self._read_map, path))

    def add_found(self, on_disk: dict[str, Path], use_saved: bool) -> None:
        self._given = set(self.renaming.maps)
        for url, text in self._profile.trace.source_maps.items() if use_saved else ():
            if url in self.urls:
                self.try_map([url], partial(SourceMap.parse, f"the trace's map of {url}", text))
        by_path = defaultdict(list)
        for url, path in on_disk.items():
            by_path[path].append(url)
        for path, urls in by_path.items():
            self._add_local_script(path, urls)

    def keep_comparable(self, other: _Search) -> bool:
        """Gives up the found maps of scripts that the other input has without one; true if any.

        After a rebuild only the later profile has its map. All of its functions would seem new.
        """
        own = {base_name(url) for url in self.urls - self.renaming.maps.keys()}
        unmapped = other.urls - other.renaming.maps.keys()
        urls = (url for url in unmapped if url in self.renaming.maps or base_name(url) not in own)
        functions = (other.renaming.functions[url] for url in urls if not url.startswith("node:"))
        names = {function.name for each in functions for function in each}
        in_both = set(map(base_name, other.renaming.maps))
        lone = {
            url
            for url in self.renaming.maps
            if (url in unmapped or base_name(url) not in in_both)
            and self.renaming.has_generated_names(url, names)
        }
        self._one_sided |= lone
        for url in lone - self._given:
            self.renaming.remove(url)
        return bool(lone - self._given)

    def _add_local_script(self, path: Path, urls: list[str]) -> None:
        unmapped = [url for url in urls if url not in self.renaming.maps]

        def read() -> SourceMap | None:
            text = scripts.read_script(path)
            if (link := scripts.link_in(text)) is None:
                return None
            # The next build has the same path, and its map would give wrong names.
            if not _fits(text, [f for url in urls for f in self.renaming.functions[url]]):
                raise InputError(f"{path} is not the build that was profiled")
            source_map = self._follow(path, link)
            if _is_newer(path, self._profile):
                self._newer |= dict.fromkeys(unmapped, path.name)
            return source_map

        self.try_map(urls, read)

    def try_map(self, urls: list[str], read: Callable[[], SourceMap | None]) -> None:
        """What is wrong with a map that was only found is a warning."""
        if urls := [url for url in urls if url not in self.renaming.maps]:
            try:
                if source_map := read():
                    self.renaming.add(urls, source_map)
            except InputError as error:
                self._problems.setdefault(urls[0], str(error))

    def _read_linked(self, script: Path) -> SourceMap:
        link = scripts.link_in(scripts.read_script(script))
        if link is None:
            raise InputError(f"{script} has no sourceMappingURL comment: give its .map file")
        return self._follow(script, link)

    def _follow(self, script: Path, link: str) -> SourceMap:
        return dataclasses.replace(self._read_link(script, link), script=script)

    def _read_link(self, script: Path, link: str) -> SourceMap:
        if link.startswith("data:"):
            return SourceMap.parse(f"the map inside {script}", _inline_data(script, link))
        path = scripts.safe_file(scripts.linked_path(script, link), _MAP_SUFFIXES)
        if path is None:
            raise InputError(
                f"{script} names the source map {link:.200}, which is no .map file of at most "
                f"{scripts.MAX_FOUND_BYTES >> 20} MiB on this disk, and nothing is fetched"
            )
        return self._read_map(path)

    def _most_alike(self, candidate: _Candidate) -> list[str]:
        """Among the scripts of that name, those whose path is most like the candidate's."""
        urls = (url for name in candidate.names for url in self._by_name.get(name, ()))
        likeness = {url: _shared_folders(url, candidate.path) for url in urls}
        most = max(likeness.values(), default=0)
        return sorted(url for url in likeness if likeness[url] == most)

    def _known_scripts(self) -> str:
        return f"The scripts are: {some(sorted(self._by_name), 10) or 'none'}"

    def diagnostics(self) -> Iterator[Diagnostic]:
        if mapped := self.renaming.maps:
            message = f"source maps gave the names and places in {some(map(base_name, mapped))}"
            remedy = Action("see the generated ones", "--no-source-maps")
            yield replace(skipped(message, remedy, subject="source maps"), level=NOTE)
        if failed := {url: why for url, why in self._problems.items() if url not in mapped}:
            names, reason = some(map(base_name, failed)), next(iter(failed.values()))
            message = f"no source map was used for {names}: {reason}"
            yield skipped(message, _GIVE_THE_MAP, subject="unused source maps")
        if self._one_sided:
            names = some(sorted(set(map(base_name, self._one_sided))))
            effect = (
                "its functions seem new" if self._one_sided <= self._given else "it is not used"
            )
            message = f"{names} has a source map here but not in every input, so {effect}"
            own = "give each build's own with --before-source-map and --after-source-map"
            yield skipped(message, own, subject="one-sided source maps")
        if newer := sorted({name for url, name in self._newer.items() if url in mapped}):
            message = (
                f"{some(newer)} on this disk was written after the profile, so its source "
                "map may be of a later build"
            )
            yield skipped(message, _GIVE_THE_MAP, subject="later source maps")
        if uncovered := self.renaming.uncovered:
            counts = some(f"{count} in {base_name(url)}" for url, count in uncovered.items())
            message = (
                f"the source map does not cover some functions ({counts}): the bundler added "
                "them, or the map is from another build"
            )
            yield skipped(message, _GIVE_THE_MAP, subject="functions without a source")


def _declared_name(map_path: Path) -> list[str]:
    """Its `file`, if that comes early: a build's folder may hold many large maps of no use here."""
    with suppress(InputError), open_input(map_path) as stream:
        if found := _FILE_KEY.search(stream.peek()):
            return [base_name(found[1].decode())]
    return []


def _are_several(urls: list[str]) -> bool:
    """Node gives one file as a path and as a URL, and a page may add a query."""
    return len({unquote(url).partition("?")[0].removeprefix("file://") for url in urls}) > 1


def _shared_folders(url: str, path: Path) -> int:
    folders = unquote(url).partition("?")[0].replace("\\", "/").split("/")[-2::-1]
    own_folders = Path(os.path.abspath(path)).parts[-2::-1]
    return [*(a == b for a, b in zip(folders, own_folders, strict=False)), False].index(False)


def _inline_data(script: Path, link: str) -> bytes:
    kind, _, data = link.partition(",")
    try:
        text = unquote_to_bytes(data)
        return base64.b64decode(text + b"==") if kind.endswith(";base64") else text
    except ValueError as error:
        raise InputError(f"the map inside {script} is damaged ({error}): build it again") from None


def _fits(script: bytes, functions: list[Frame]) -> bool:
    """Whether functions begin in the script where the profile says that they do."""
    lines = LINE_END.split(script.decode("utf-8-sig", errors="replace"))

    @cache
    def code_units(line: int) -> bytes:  # which is what columns count
        return f" {lines[line - 1]}".encode("utf-16-le") if line <= len(lines) else b""

    def begins_function(frame: Frame) -> bool:
        units = code_units(frame.line)[2 * (frame.column - 1) : 2 * (frame.column + _LONGEST_START)]
        return bool(_FUNCTION_START.match(units.decode("utf-16-le", errors="replace")))

    # A script's top level, and what V8 makes up, such as `<static_initializer>`, begin anywhere.
    placed = [
        frame
        for frame in functions
        if frame.column and (frame.line, frame.column) > (1, 1) and not frame.name.startswith("<")
    ]
    return sum(map(begins_function, placed)) >= _LEAST_FITTING * len(placed)


def _is_newer(script: Path, profile: Profile) -> bool:
    saved = filter(None, (profile.source_path, *profile.member_paths))
    saved_s = max((path.stat().st_mtime for path in saved if path.is_file()), default=None)
    return saved_s is not None and script.stat().st_mtime > saved_s + _CLOCK_SLACK_S
