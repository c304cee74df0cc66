"""The source and disassembly that a page holds, or asks a server for."""

import io
import json
import sys

import pytest

from perfboard_analyzer.analysis import AnalysisOptions, analyze
from perfboard_analyzer.kept_code import KeptCode
from perfboard_analyzer.report.html import Host, PageCode, code, write_html
from perfboard_converters.load import load
from perfboard_converters.options import ReadOptions
from tests.annotate.programs import MULTIPLY_LINE, SOURCE, annotated, line_costs, make_library
from tests.compare.made_up import sampled
from tests.html.scenes import data_of, page_of
from tests.support import run_cli


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    text = SOURCE.replace("x * by;", "x * by; /* </script><b> */")
    return make_library(tmp_path_factory.mktemp("library"), "-fno-inline", text=text)


@pytest.fixture(scope="module")
def data(library, tmp_path_factory):
    multiply, call = library.address("filter", "mul"), library.after("caller", "call|bl")
    stacks = [[multiply, call]] * 3 + [[library.address("filter"), call]]
    return library.recording(tmp_path_factory.mktemp("data"), *stacks)


def analysis_of(data, *symfs, **options):
    kept = KeptCode(ReadOptions(symfs=symfs, **options))
    return analyze(load(data, kept.read_options), AnalysisOptions(code=kept))


def embedded(data, *symfs, **options):
    return PageCode(analysis_of(data, *symfs, **options)).embedded()


def self_us_by_line(function):
    return {row[0]: row[2] / 1000 for row in function["sources"][0]["rows"] if row and row[2]}


def test_a_page_has_the_costs_that_annotate_gives(library, data, tmp_path):
    command = ["analyze", data, "--symfs", library.path.parent, "--html", tmp_path / "page.html"]
    assert run_cli(*command).returncode == 0
    page = (tmp_path / "page.html").read_text()
    (function,) = data_of(page)["code"]["functions"]
    expected = annotated(data, "filter", library.path.parent)
    assert self_us_by_line(function) == line_costs(expected)
    assert [row[:3] for row in function["instructions"]] == [
        [f"{each['address']:x}", each["text"], each["self_us"] * 1000]
        for each in expected["instructions"]
    ]
    assert "x * by" in page and "</script><b>" not in page

    assert run_cli(*command, "--no-code").returncode == 0
    page = (tmp_path / "page.html").read_text()
    assert "x * by" not in page
    assert "without source and disassembly" in data_of(page)["code"]["otherwise"]["reason"]


def test_an_inlined_function_has_its_own_listing(library, data):
    functions = embedded(data, library.path.parent, lines=True)["functions"]
    assert functions[0]["name"] == "scale (inlined)"
    assert self_us_by_line(functions[0]) == {MULTIPLY_LINE: 3}


def test_a_server_answers_for_any_function_and_its_page_holds_none(library, data):
    analysis, stream = analysis_of(data, library.path.parent), io.BytesIO()
    write_html(analysis, stream, Host('<a href="/">Runs</a>', annotation_url="/code?run=1"))
    page = stream.getvalue().decode()
    assert (data_of(page)["codeUrl"], "code" in data_of(page)) == ("/code?run=1", False)
    assert '<a href="/">Runs</a>' in page and "connect-src 'self'" in page
    assert "connect-src" not in page_of(sampled({"a": 1}))
    server = PageCode(analysis)
    caller = json.loads(server.json("caller", "libfilter.so"))
    assert (caller["self"], caller["total"], caller["notes"]) == (0, 4000, [])
    for wrong in (("nothing", ""), ("caller", "libother.so")):
        assert "has no samples" in json.loads(server.json(*wrong))["reason"]


def test_without_capstone_there_are_the_lines_and_the_reason(library, data, monkeypatch):
    monkeypatch.setitem(sys.modules, "capstone", None)
    (function,) = embedded(data, library.path.parent)["functions"]
    assert self_us_by_line(function)[MULTIPLY_LINE] == 3
    assert [row[1] for row in function["instructions"]] == ["", ""]
    assert ["pip install capstone" in note for note in function["notes"]] == [True]


def test_a_page_says_why_it_has_no_code(data):
    assert "is not on this machine" in embedded(data)["functions"][0]["reason"]
    names_only = analyze(sampled({"a": 1}), AnalysisOptions(code=KeptCode(ReadOptions())))
    assert "no addresses" in PageCode(names_only).embedded()["otherwise"]["reason"]
    assert "no addresses" in json.loads(PageCode(names_only).json("a", "app.js:1:99"))["reason"]


def test_the_limit_on_a_functions_size_is_for_all_of_its_parts(tmp_path, monkeypatch):
    text = f"{SOURCE}int twin(int x, int by) {{ return scale(outside(x) + 1, by); }}\n"
    library = make_library(tmp_path, "-fno-inline", text=text)
    data = library.recording(tmp_path, *([library.address(f, "mul")] for f in ("filter", "twin")))
    largest_bytes = max(
        int(line.split()[1], 16)
        for line in library.run("nm", "-S", library.path).splitlines()
        if line.endswith((" filter", " twin"))
    )
    monkeypatch.setattr("perfboard_analyzer.annotate.code._MAX_FUNCTION_BYTES", largest_bytes)
    for function, is_refused in (("twin", False), ("scale", True)):
        diagnostics = annotated(data, function, library.path.parent)["diagnostics"]
        assert ("too many for one function" in str(diagnostics)) == is_refused


@pytest.mark.parametrize("limit", ["EMBEDDING_LIMIT_S", "MOST_DEBUG_BYTES"])
def test_what_would_take_long_is_left_out_of_a_file_but_not_refused(
    library, data, monkeypatch, limit
):
    monkeypatch.setattr(code, limit, 0)
    page_code = PageCode(analysis_of(data, library.path.parent))
    assert "made quickly" in page_code.embedded()["functions"][0]["reason"]
    assert json.loads(page_code.json("filter"))["samples"] == 4


def test_a_file_downloads_nothing_for_its_code(library, data, tmp_path):
    class Servers:
        def find_elf(self, build_id, kind, warn):
            asked.append(kind)

    asked = []
    library.run("strip", "--strip-debug", library.path, "-o", tmp_path / library.path.name)
    (function,) = embedded(data, tmp_path, debuginfod=Servers())["functions"]
    assert asked == [] and "no debug information" in function["notes"][0]
    PageCode(analysis_of(data, tmp_path, debuginfod=Servers())).json("filter")
    assert asked == ["debuginfo"]
