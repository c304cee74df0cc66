"""minified/ holds shop.js as terser 5 (--mangle) and esbuild 0.28 (--minify) wrote it."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfboard_analyzer.source_map_file import SourceMap
from perfboard_analyzer.source_maps import apply_source_maps
from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.load import load
from perfboard_converters.model import TIME_UNIT, Frame, Samples
from perfboard_core.errors import InputError
from tests.analyzer.building import answers
from tests.support import require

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
    path.parent.mkdir(exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


@pytest.mark.parametrize("minifier", ["terser", "esbuild"])
def test_names_and_lines_of_a_real_node_profile(minifier, tmp_path):
    require(shutil.which("node"), "node is not installed")
    script = MINIFIED / f"{minifier}.min.js"
    flags = ["--cpu-prof", "--cpu-prof-interval=100", "--cpu-prof-name=shop.cpuprofile"]
    subprocess.run(["node", "--no-opt", *flags, script], cwd=tmp_path, check=True)
    result = answers(load(tmp_path / "shop.cpuprofile"), source_maps=[Path(f"{script}.map")])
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
    assert [(each.line, each.column) for each in source_map.segments({1})[1]] == places


def test_an_index_map_and_two_copies_of_one_function(tmp_path):
    part = {"sourceRoot": "src", "sources": ["a.ts"], "names": ["parse"]}
    part["mappings"] = vlq(9, 0, 4, 9, 0)
    sections = [{"offset": {"line": line, "column": 100}, "map": part} for line in (0, 3)]
    path = write_map(tmp_path / "app.js.map", {"sections": sections})
    frames = [Frame(name, "", "http://h/app.js?v=2", n, 111) for name, n in (("a", 1), ("b", 4))]
    profile = profile_of(*frames)
    [function] = answers(profile, source_maps=[path])["functions"]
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
    mapped = apply_source_maps(profile, [write_map(tmp_path / "lib" / "index.js.map", content)])
    assert [frame.file for frame in mapped.stacks.frames] == ["/app/index.js", "a.ts"]
    with pytest.raises(InputError, match="could be for"):
        apply_source_maps(profile, [write_map(tmp_path / "index.js.map", content)])
    with pytest.raises(InputError, match=r"not in this profile.*index\.js"):
        apply_source_maps(profile, [write_map(tmp_path / "other.js.map", content)])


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
        apply_source_maps(profile, [write_map(tmp_path / "app.js.map", content)])
