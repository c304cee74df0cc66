"""minified/ holds shop.js as terser 5 (--mangle) and esbuild 0.28 (--minify) wrote it."""

import base64
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

import perfboard
from perfboard.inputs import all_with_source_maps, with_source_maps
from perfboard_analyzer.source_maps.file import SourceMap
from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import TIME_UNIT, Frame, Samples
from perfboard_core.errors import InputError
from tests.analyzer.building import answers
from tests.support import require, run_cli
from tests.traces.files import event

MINIFIED = Path(__file__).with_name("minified")
DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"


def vlq(*numbers):
    text = ""
    for number in numbers:
        rest = abs(number) << 1 | (number < 0)
        while rest > 31:
            text, rest = text + DIGITS[rest & 31 | 32], rest >> 5
        text += DIGITS[rest]
    return text


def profile_of(*frames):
    profile = ProfileBuilder("cpuprofile")
    samples = profile.samples["cpu-profile"] = Samples("cpu-profile", TIME_UNIT)
    for frame in frames:
        samples.append(0, profile.add_thread(1, 1), profile.stacks.add_path([frame]), 1000)
    return profile.build()


def write_map(path, content):
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


@pytest.mark.parametrize("minifier", ["terser", "esbuild"])
def test_names_and_lines_of_a_real_node_profile(minifier, tmp_path):
    require(shutil.which("node"), "node is not installed")
    script = MINIFIED / f"{minifier}.min.js"
    flags = ["--cpu-prof", "--cpu-prof-interval=100", "--cpu-prof-name=shop.cpuprofile"]
    subprocess.run(["node", "--no-opt", *flags, script], cwd=tmp_path, check=True)
    result = answers(perfboard.load(tmp_path / "shop.cpuprofile", source_maps=f"{script}.map"))
    found = {(f["name"], f["line"]) for f in result["functions"] if f.get("file") == "shop.js"}
    assert found == {
        ("(anonymous)", 1),
        ("priceOfBasket", 2),
        ("applyDiscount", 8),
        ("addTax", 14),
        ("(anonymous)", 21),  # not `amount`, its parameter
    }
    assert not [warning for warning in result["warnings"] if "map" in warning]


@given(st.lists(st.tuples(st.integers(0, 2**31 - 1), st.integers(0, 2**31 - 1)), min_size=1))
def test_positions_survive_their_encoding(places):
    steps = zip([(0, 0), *places], places, strict=False)
    mappings = ",".join(vlq(1, 0, new[0] - old[0], new[1] - old[1]) for old, new in steps)
    source_map = SourceMap(Path("a.map"), {"sources": ["a.ts"], "mappings": f";{mappings}"})
    segments = source_map.segments({1: range(len(places) + 1)})[1]
    assert [(each.line, each.column) for each in segments] == places


def test_only_the_needed_segments_of_a_long_line_are_kept():
    source_map = SourceMap("a.map", {"sources": ["a.ts"], "mappings": "CAAC," * 25_000})
    columns = [each.column for each in source_map.segments({0: [2, 24_000]})[0]]
    assert columns == [1, 2, 23_997, 23_998, 23_999, 24_000]


def test_an_index_map_and_two_copies_of_one_function(tmp_path):
    part = {"sourceRoot": "src", "sources": ["a.ts"], "names": ["parse"]}
    part["mappings"] = vlq(9, 0, 4, 9, 0)
    sections = [{"offset": {"line": line, "column": 100}, "map": part} for line in (0, 3)]
    path = write_map(tmp_path / "app.js.map", {"sections": sections})
    frames = [Frame(name, "", "http://h/app.js?v=2", n, 111) for name, n in (("a", 1), ("b", 4))]
    profile = profile_of(*frames)
    [function] = answers(with_source_maps(profile, [path]))["functions"]
    assert [function[key] for key in ("name", "file", "line", "self_us")] == [
        "parse",
        "src/a.ts",
        5,
        2,
    ]
    assert profile.stacks.frames == frames


def test_a_map_goes_to_the_namesake_in_its_own_folder(tmp_path):
    content = {"sources": ["a.ts"], "mappings": "AAAA"}
    profile = profile_of(*(Frame("f", "", f"/{name}/index.js", 1, 5) for name in ("app", "lib")))
    mapped = with_source_maps(profile, [write_map(tmp_path / "lib" / "index.js.map", content)])
    assert [frame.file for frame in mapped.stacks.frames] == ["/app/index.js", "a.ts"]
    with pytest.raises(InputError, match="could be for"):
        with_source_maps(profile, [write_map(tmp_path / "index.js.map", content)])
    with pytest.raises(InputError, match=r"not in this profile.*index\.js"):
        with_source_maps(profile, [write_map(tmp_path / "other.js.map", content)])


@pytest.mark.parametrize(
    "content",
    [
        "function a(){}",
        "[]",
        {"sections": 5},
        {"sections": [{"offset": {"line": 0, "column": 0}, "url": "elsewhere.map"}]},
        {"sources": [3], "mappings": "AAAA"},
        *(
            {"sources": ["a.ts"], "mappings": mappings}
            for mappings in (None, "A!AA", "AA", "AAAg", "ACAA", "ADAA", "AAAAA", "g" * 10**6)
        ),
    ],
    ids=lambda content: str(content)[-30:],
)
def test_a_damaged_map_is_refused(content, tmp_path):
    with pytest.raises(InputError, match="cannot be used as a source map"):
        profile = profile_of(Frame("a", "", "app.js", 1, 5))
        with_source_maps(profile, [write_map(tmp_path / "app.js.map", content)])


SCRIPT = "function a(){b.offsetTop}\n"


def build_map(name="parse", source="src/app.ts"):
    """For SCRIPT: the function is on line 5, and its statement on line 8."""
    mappings = ",".join([vlq(9, 0, 4, 9, 0), vlq(1, 0, 0, 5), vlq(3, 0, 3, -10)])
    return json.dumps({"sources": [source], "names": [name], "mappings": mappings})


def write_script(path, link="app.js.map", text=SCRIPT):
    return write_map(path, f"{text}//# sourceMappingURL={link}\n")


def write_profile(path, url):
    call = {"functionName": "a", "url": str(url), "lineNumber": 0, "columnNumber": 10}
    nodes = [{"id": 1, "callFrame": call}]
    times = {"samples": [1] * 50, "timeDeltas": [1000] * 50, "startTime": 0, "endTime": 51_000}
    return write_map(path, {"nodes": nodes, **times})


def loaded(tmp_path, url, **options):
    """The function's name and file, and the warnings."""
    profile = perfboard.load(write_profile(tmp_path / "a.cpuprofile", url), **options)
    [frame] = profile.stacks.frames
    return frame.name, frame.file, " ".join(profile.warnings)


MAPPED = "parse", "src/app.ts", ""
PADDED = build_map() + " " * 9000  # so that the comment begins before the script's last block


@pytest.mark.parametrize(
    "link",
    [
        "app.js.map",
        "../my%20dist/app.js.map?v=1",
        "https://example.invalid/maps/app.js.map",
        "app.js.map\n//# debugId=12",
        "data:application/json;charset=utf-8;base64," + base64.b64encode(PADDED.encode()).decode(),
        "data:application/json," + quote(PADDED),
    ],
    ids=lambda link: link[:30],
)
def test_a_script_names_its_map(link, tmp_path):
    script = write_script(tmp_path / "my dist" / "app.js", link)
    if not link.startswith("data:"):
        write_map(script.with_name("app.js.map"), build_map())
    assert loaded(tmp_path, script.as_uri()) == loaded(tmp_path, script) == MAPPED
    assert loaded(tmp_path, script, find_source_maps=False) == ("a", str(script), "")
    for path in (script, script.parent, tmp_path):
        assert loaded(tmp_path, "https://example.invalid/app.js", source_maps=path) == MAPPED


def test_a_link_within_a_string_is_none(tmp_path):
    write_map(tmp_path / "app.js.map", build_map())
    script = write_map(tmp_path / "app.js", SCRIPT + "x='//# sourceMappingURL=app.js.map';\nf()")
    assert loaded(tmp_path, script) == ("a", str(script), "")


def test_a_script_that_was_built_again(tmp_path):
    write_map(tmp_path / "app.js.map", build_map())
    script = write_script(tmp_path / "app.js", text=f"var longer=1;{SCRIPT}")
    name, _, warnings = loaded(tmp_path, script)
    assert name == "a" and "is not the build that was profiled" in warnings
    write_script(script)
    os.utime(script, (script.stat().st_mtime + 60,) * 2)
    name, _, warnings = loaded(tmp_path, script)
    assert name == "parse" and "written after the profile" in warnings


@pytest.mark.parametrize("kind", ["fifo", "device", "huge", "folder", "absent", "damaged"])
def test_only_plain_files_are_read_because_a_profile_names_them(kind, tmp_path):
    def make(path):
        if kind == "fifo":
            os.mkfifo(path)
        elif kind == "device":
            path.symlink_to("/dev/zero")
        elif kind == "huge":
            with path.open("wb") as file:
                file.truncate(2**32)
        elif kind == "folder":
            path.mkdir()
        elif kind == "damaged":
            path.write_text("{")
        return path

    odd = make(tmp_path / "odd.js")
    assert loaded(tmp_path, odd) == ("a", str(odd), "")
    make(tmp_path / "app.js.map")
    name, _, warnings = loaded(tmp_path, write_script(tmp_path / "app.js"))
    assert name == "a" and "no source map was used for app.js" in warnings


@given(st.text() | st.text().map("file:///".__add__) | st.text().map("/{}.js".format))
def test_any_url_is_harmless(url):
    profile = profile_of(Frame("a", "", url, 1, 11))
    assert with_source_maps(profile).stacks.frames == profile.stacks.frames


def test_a_folder_of_maps(tmp_path):
    write_map(tmp_path / "maps/app/index.js.map", build_map("start", "../src/index.ts"))
    write_map(tmp_path / "maps/lib/index.js.map", build_map("parse", "../src/index.ts"))
    write_map(tmp_path / "maps/17.map", json.loads(build_map("draw")) | {"file": "view.js"})
    write_map(tmp_path / "maps/unused.js.map", "damaged")
    scripts = ("/x/app/index.js", "/y/lib/index.js", "/view.js", "/other.js")
    profile = profile_of(*(Frame("a", "", script, 1, 11) for script in scripts))
    mapped = with_source_maps(profile, [tmp_path / "maps"])
    assert [(frame.name, frame.file) for frame in mapped.stacks.frames] == [
        ("start", "/x/src/index.ts"),
        ("parse", "/y/src/index.ts"),
        ("draw", "src/app.ts"),
        ("a", "/other.js"),
    ]
    assert not mapped.warnings
    unsure = with_source_maps(profile_of(Frame("a", "", "/index.js", 1, 11)), [tmp_path / "maps"])
    assert unsure.stacks.frames[0].name == "a" and "its map could be" in unsure.warnings[0]
    with pytest.raises(InputError, match="has no source map for a script in this profile"):
        with_source_maps(profile_of(Frame("a", "", "/b.js", 1, 11)), [tmp_path / "maps"])


def layout_thrashing():
    place = {"functionName": "a", "url": "https://example.invalid/app.js", "lineNumber": 1}
    cause = {"beginData": {"stackTrace": [place | {"columnNumber": 16}]}}
    events = [
        event("X", "RunTask", 0, 90_000),
        event("X", "FunctionCall", 10, 80_000, args={"data": place | {"columnNumber": 11}}),
        *(event("X", "Layout", 100 * n, 50, args=cause) for n in range(1, 20)),
    ]
    return [each | {"cat": "devtools.timeline"} for each in events]


def test_a_traces_calls_and_forced_layouts(tmp_path):
    trace = write_map(tmp_path / "trace.json", layout_thrashing())
    given = ("--source-map", write_map(tmp_path / "app.js.map", build_map()))
    result = run_cli("analyze", trace, *given, "--json", "--html", tmp_path / "page.html")
    found = json.loads(result.stdout)
    assert found["functions"][0]["name"] == "parse"
    [forced] = found["trace"]["forced_layouts"]
    assert {"function": "parse", "url": "src/app.ts", "line": 8} in forced.values()
    for part in ("findings", "trace", "functions", "stacks", "libraries"):
        assert "app.js" not in json.dumps(found[part])
    assert "app.ts:5" in (tmp_path / "page.html").read_text()


def test_each_side_of_a_comparison_has_its_own_maps(tmp_path):
    sides = []
    for side, name in (("before", "parseOld"), ("after", "parseNew")):
        write_map(tmp_path / side / "app.js.map", build_map(name))
        sides += [write_profile(tmp_path / f"{side}.cpuprofile", "/gone/app.js")]
        sides += [f"--{side}-source-map", tmp_path / side]
    functions = json.loads(run_cli("compare", *sides, "--json").stdout)["functions"]
    times = {f["name"]: (f["self"]["before_us"], f["self"]["after_us"]) for f in functions}
    assert times == {"parseOld": (50_000, 0), "parseNew": (0, 50_000)}


def test_a_map_for_both_sides_needs_to_fit_only_one(tmp_path):
    old, new = (profile_of(Frame("a", "", f"/app.{n}.js", 1, 11)) for n in (1, 2))
    maps = [write_map(tmp_path / f"app.{n}.js.map", build_map()) for n in (1, 2)]
    sides = all_with_source_maps([(old, maps), (new, maps)], find=True)
    assert [side.stacks.frames[0].name for side in sides] == ["parse", "parse"]


def test_converting(tmp_path):
    profile = write_profile(tmp_path / "a.cpuprofile", "/gone/app.js")
    given = ("--source-map", write_map(tmp_path / "app.js.map", build_map()))
    assert "main;parse " in run_cli("convert", profile, *given, "--to", "folded", "-o", "-").stdout


def test_a_neighbours_name_is_not_taken_for_a_methods(tmp_path):
    """In `t)=>t);get totalPrice(`, the first `t` is as far back as in `t = function (`."""
    mappings = ",".join([vlq(2, 0, 0, 0, 0), vlq(4, 0, 0, 4, 0), vlq(3, 0, 1, 0), vlq(14, 0, 0, 4)])
    content = {"sources": ["a.ts"], "names": ["index"], "mappings": mappings}
    profile = profile_of(Frame("get totalPrice", "", "app.js", 1, 24))
    [frame] = with_source_maps(profile, [write_map(tmp_path / "app.js.map", content)]).stacks.frames
    assert (frame.name, frame.line) == ("get totalPrice", 2)


def test_a_bundles_top_level_belongs_to_none_of_its_sources(tmp_path):
    path = write_map(tmp_path / "app.js.map", {"sources": ["a.ts", "b.ts"], "mappings": "AAAA"})
    profile = with_source_maps(profile_of(Frame("(anonymous)", "", "app.js", 1, 1)), [path])
    assert (profile.stacks.frames[0].file, profile.warnings) == ("app.js", [])


def test_uncovered_functions_are_counted_but_not_a_bundlers_wrapper(tmp_path):
    frames = Frame("(anonymous)", "", "app.js", 1, 2), Frame("b", "", "app.js", 2, 5)
    path = write_map(tmp_path / "app.js.map", build_map())
    [warning] = with_source_maps(profile_of(*frames), [path]).warnings
    assert "does not cover some functions (1 in app.js)" in warning


def test_the_maps_that_devtools_saves_in_a_trace(tmp_path):
    content = json.loads(build_map()) | {"version": 3, "sourcesContent": ['{"sourceMap": 1},{']}
    saved = [{"url": "https://example.invalid/app.js", "sourceMap": content}, {"url": 5}]
    trace = {"metadata": {"sourceMaps": saved}, "traceEvents": layout_thrashing()}
    path = write_map(tmp_path / "trace.json", trace)

    def hottest(**options):
        return answers(perfboard.load(path, **options))["functions"][0]["name"]

    assert (hottest(), hottest(find_source_maps=False)) == ("parse", "a")
    assert hottest(source_maps=write_map(tmp_path / "app.js.map", build_map("mine"))) == "mine"
    [warning] = perfboard.load(path).warnings
    assert "1 of the trace's source maps were left out" in warning
    perfboard.convert(path, tmp_path / "out.json")
    assert answers(perfboard.load(tmp_path / "out.json"))["functions"][0]["name"] == "parse"


def name_at(place, script, tmp_path, *, name="a", with_script=True):
    """Of a statement at `§`, or a start at `¶`. The map calls the nth `a` `name{n}`."""
    text = script.replace(place, "")
    columns = [len(text[: m.start()].encode("utf-16-le")) // 2 for m in re.finditer(r"\ba\b", text)]
    steps = enumerate(zip([0, *columns], columns, strict=False))
    mappings = ",".join(vlq(new - old, 0, 1, 0, min(n, 1)) for n, (old, new) in steps)
    names = [f"name{n}" for n in range(1, len(columns) + 1)]
    path = write_map(
        tmp_path / "app.js.map", {"sources": ["a.ts"], "names": names, "mappings": mappings}
    )
    if with_script:
        (tmp_path / "app.js").write_text(text, encoding="utf-8")
    column = len(script.partition(place)[0].encode("utf-16-le")) // 2 + 1
    if place == "¶":
        profile = profile_of(Frame(name, "", "app.js", 1, column))
        return with_source_maps(profile, [path]).stacks.frames[0].name
    frame = {"functionName": name, "url": "app.js", "lineNumber": 1, "columnNumber": column}
    layout = event("X", "Layout", 0, 50, args={"beginData": {"stackTrace": [frame]}})
    trace = write_map(tmp_path / "trace.json", [layout | {"cat": "devtools.timeline"}])
    [details] = perfboard.load(trace, source_maps=path).slices.details.values()
    return details["function"]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("function a(e,t){for(;;){e.x=1}t(e.§offsetTop)}", "name1"),
        ("function a({x:e},t=f()){e.§offsetTop}", "name1"),
        ('var s="😀",a=async(e,t)=>{f("}",/[}]/,`}`);e.§offsetTop}', "name1"),
        ("var a=e=>e.§offsetTop", "name1"),
        ("a();function a(e){a(e);var t=a;e.§offsetTop}", "name2"),
        ("function a(e){{function a(){}}{let a=t=>t,n=1}e.§offsetTop}", "name1"),
        ("function a(){}function b(e){e.§offsetTop}", "a"),
    ],
)
def test_the_function_that_forced_a_layout_need_not_be_sampled(script, expected, tmp_path):
    assert name_at("§", script, tmp_path) == expected


def test_a_statements_function_is_not_guessed_without_the_script(tmp_path):
    assert name_at("§", "function a(e){e.§offsetTop}", tmp_path, with_script=False) == "a"


@pytest.mark.parametrize(
    "script",
    [
        "class a extends b{f(){}constructor¶(e){}}",
        "var a=class{x=1;constructor¶(e){}}",
        "var a=async function¶(e){}",
    ],
)
def test_functions_that_begin_far_from_their_names(script, tmp_path):
    assert name_at("¶", script, tmp_path) == "name1"


@pytest.mark.parametrize("old_name", ["app.js", "app.1f3a.js"])
def test_a_map_that_only_the_later_build_has_makes_no_function_new(old_name, tmp_path):
    path = write_map(tmp_path / "app.js.map", build_map())
    after = write_profile(tmp_path / "after.cpuprofile", write_script(tmp_path / "app.js"))
    before = write_profile(tmp_path / "before.cpuprofile", tmp_path / old_name)
    before.write_text(before.read_text().replace('"columnNumber": 10', '"columnNumber": 12'))
    result = run_cli("compare", before, after, "--fail-over", "10", "--json")
    assert [each["name"] for each in json.loads(result.stdout)["functions"]] == ["a"]
    assert "not in every input, so it is not used" in result.stderr
    assert not perfboard.compare(before, after, fail_over_percent=10).regressions
    assert "seem new" in run_cli("compare", before, after, "--after-source-map", path).stderr


def test_a_minified_build_is_compared_with_its_source(tmp_path):
    write_map(tmp_path / "app.js.map", build_map())
    script = write_script(tmp_path / "app.js")
    frames = Frame("parse", "", "/src/app.js", 5, 15), Frame("a", "", str(script), 1, 11)
    sides = all_with_source_maps([(profile_of(frame), ()) for frame in frames], find=True)
    assert [(side.stacks.frames[0].name, side.warnings) for side in sides] == [("parse", [])] * 2
