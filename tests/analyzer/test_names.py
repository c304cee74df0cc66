"""A name is spelled one way in every report, and that spelling finds it."""

import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perfboard_analyzer.analysis import AnalysisOptions, analyze
from perfboard_analyzer.compare import compare
from perfboard_analyzer.names import brief_name, function_name
from perfboard_analyzer.patterns import loose_matcher
from perfboard_analyzer.report.text import write_text
from perfboard_converters.model import Frame
from tests.compare.made_up import sampled
from tests.html.scenes import data_of, page_of
from tests.support import EXAMPLES

ITERATOR = "__gnu_cxx::__normal_iterator<int*, std::vector<int, std::allocator<int> > >"
SORT = f"std::__introsort_loop<{ITERATOR}, long, __gnu_cxx::__ops::_Iter_less_iter>"
SHORT = "std::__introsort_loop<…>"


def sorting(samples=300):
    return sampled({f"main;{SORT}": samples, f"main;{SORT}::helper": 400, "main;other": 5})


def text_of(document):
    stream = io.StringIO()
    write_text(document, stream, width=400)
    return stream.getvalue()


def test_findings_tables_and_graphs_spell_it_alike_and_json_has_it_in_full():
    analysis = analyze(sorting(500), AnalysisOptions(functions=["main"], regions=[SHORT]))
    for text in (
        text_of(analysis.document(9)),
        text_of(compare([sorting()], [sorting(900)]).document()),
    ):
        assert f"* {SHORT} " in text and f"  {SHORT}" in text
        assert "__normal_iterator" not in text
    frames = data_of(page_of(sorting()))["recording"]["tree"]["frames"]
    assert [SHORT, "", "code", SORT] in frames
    assert analysis.to_json()["functions"][0]["name"] == SORT


@pytest.mark.parametrize(
    ("frame", "typed"),
    [
        (Frame(SORT), SHORT),
        (Frame(SORT), SORT),
        (Frame(SORT), "introsort_loop<…>"),
        (Frame(SORT), "std::__introsort_loop<~>"),
        (Frame(SORT, "/opt/app"), f"{SHORT}@app"),
        (Frame(SORT, "/opt/app"), f"{SHORT} (app)"),
        (Frame(SORT, inlined=True), f"{SHORT} (inlined)"),
        (Frame("__GI_memcpy@@GLIBC_2.14"), "memcpy"),
        (Frame("(anonymous)", file="http://host/app.js", line=3), "(anonymous app.js:3)"),
    ],
)
def test_a_name_as_it_is_printed_is_found(frame, typed):
    profile = sampled({(Frame("main"), frame): 5, "main;other": 9})
    assert analyze(profile, AnalysisOptions(functions=[typed])).result.calls[0].frame == frame


def test_the_printed_name_wins_over_a_heavier_one_that_begins_with_it():
    assert analyze(sorting(), AnalysisOptions(functions=[SHORT])).result.calls[0].name == SORT


pieces = ["std::", "vector", "<", ">", " >", ", ", "int*", "operator<", "operator()", ITERATOR]


@settings(max_examples=EXAMPLES)
@given(st.lists(st.sampled_from(pieces), max_size=14).map(lambda parts: "f" + "".join(parts)))
def test_any_spelling_matches_its_name(name):
    assert brief_name(Frame(name)) == function_name(Frame(name))
    assert loose_matcher(brief_name(Frame(name)))(name)
