"""The schemas are current and strict. Other tests check all of their output against them too."""

import copy
import json
import runpy

import pytest
from jsonschema import Draft202012Validator

from perfboard.commands import analyze, compare
from perfboard_analyzer.analysis import AnalysisOptions
from perfboard_analyzer.analysis import analyze as analyze_profile
from perfboard_analyzer.report.html import write_html
from perfboard_analyzer.results.base import Function
from perfboard_converters.load import load
from perfboard_converters.model import Frame
from perfboard_converters.select import Selection
from tests.analyzer.building import Builder, answers
from tests.schemas import validated, validator
from tests.support import REPOSITORY, run_cli
from tests.traces.files import node

GENERATOR = runpy.run_path(str(REPOSITORY / "scripts" / "generate_schemas.py"))


@pytest.mark.parametrize("name", GENERATOR["RESULTS"])
def test_the_schema_is_current(name):
    text = (GENERATOR["FOLDER"] / name).read_text()
    assert text == GENERATOR["schema_text"](GENERATOR["RESULTS"][name]), "run `make generate`"
    Draft202012Validator.check_schema(json.loads(text))


@pytest.mark.parametrize(
    "damage",
    [
        lambda output: output.update(unknown=1),
        lambda output: output.update(trace=None),
        lambda output: output.pop("event"),
        lambda output: output["functions"][0].pop("self_us"),
        lambda output: output["functions"][0].update(self_weight=1),
        lambda output: output["stacks"][0].update(frames=[1]),
    ],
)
def test_the_schema_refuses_what_is_never_written(damage):
    output = answers(Builder().run(0, 5, "main").build())
    damage(output)
    assert not validator("analyze").is_valid(output)


def test_a_function_has_the_fields_of_a_frame():
    assert Function.__struct_fields__ == Frame._fields
    assert Function("f").frame == Frame("f")


@pytest.fixture(scope="module")
def run(record, build):
    program = build(REPOSITORY / "examples" / "frame_loop.c")
    return record(program, 19, 10, 15, wakers=True, options=["--event=page-faults"])


@pytest.fixture
def launched(record, tmp_path):
    folder = record("sh", "-c", "sleep 0.05; true")
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["passes"][0]["ended_by"] = "exit"
    (folder / "manifest.json").write_text(json.dumps(manifest | {"target": {"exit_status": 0}}))
    (tmp_path / "same").symlink_to(folder)
    return folder


@pytest.fixture
def trace(tmp_path):
    def event(name, start_ms, length_ms, **data):
        times = {"ts": start_ms * 1000, "dur": length_ms * 1000, "tdur": length_ms * 100}
        place = {"url": "app.js", "lineNumber": 1, "columnNumber": 1, "functionName": "f"}
        ids = {"ph": "X", "cat": "timeline", "pid": 1, "tid": 1}
        return {"name": name, "args": {"data": place | data}} | ids | times

    events = [event("RunTask", 0, 90), event("EventDispatch", 1, 80, type="click")]
    events += [event("FunctionCall", 2, 70), event("Layout", 3, 5), event("EvaluateScript", 99, 1)]
    (tmp_path / "trace.json").write_text(json.dumps(events))
    return tmp_path / "trace.json"


@pytest.fixture
def cpuprofile(tmp_path):
    nodes = [node(1, "(root)", children=[2]), node(2, "a", "app.js", line=5)]
    content = {"nodes": nodes, "samples": [2, 2], "timeDeltas": [0, 1000]}
    (tmp_path / "app.js.map").write_text(json.dumps({"sources": ["a.ts"], "mappings": "AAAA"}))
    (tmp_path / "app.cpuprofile").write_text(json.dumps(content))
    return tmp_path / "app.cpuprofile"


FILTERS = "--process frame_loop --thread * --event page-faults --start 1us --end 9s"
READING = "--symfs . --lines --pass process --top 3 --html page.html"
FLAGS = {
    "analyze": {
        "run": [
            f"{READING} --deadline frame=33ms --function main --region frame --region nothing",
            f"{FILTERS} --function * --region * --bucket 9ms --between * * --between nothing main",
        ],
        "trace": [
            "--category timeline --long-task 1ms --long-call 1ms "
            "--slow-input 1ms --forced-layouts 1"
        ],
        "cpuprofile": ["--source-map app.js.map", "--no-source-maps --no-code --source-dir ."],
    },
    "compare": {
        "run": [
            f"{READING} --deadline frame=33ms --fail-over 5 --min-share 1 --bucket 9ms "
            "--before-part frame#1 --after-part frame",
            f"{FILTERS} --before-part * --after-part *",
        ],
        "launched": ["same --fail-over-elapsed 5"],
        "trace": ["--category timeline --before-part ..5ms --after-part 5ms.."],
        "cpuprofile": [
            "--source-map app.js.map --no-source-maps --before-part * --after-part *",
            "--before-source-map app.js.map --after-source-map app.js.map "
            "--before-part * --after-part *",
        ],
    },
}


@pytest.mark.parametrize(
    ("command", "kind", "flags"),
    [(c, kind, flags) for c in FLAGS for kind in FLAGS[c] for flags in FLAGS[c][kind]],
)
def test_output_with_any_flag_is_valid(request, tmp_path, command, kind, flags):
    result = run_cli(command, request.getfixturevalue(kind), "--json", *flags.split(), cwd=tmp_path)
    assert result.stdout, result.stderr
    validated(command, json.loads(result.stdout))


@pytest.mark.parametrize("command", [analyze.command, compare.command], ids=FLAGS)
def test_no_flag_is_left_untried(command):
    name = "analyze" if command is analyze.command else "compare"
    tried = {word for lines in FLAGS[name].values() for line in lines for word in line.split()}
    options = (each for each in command.params if each.param_type_name == "option")
    assert [each.name for each in options if not {"--json", *tried} & {*each.opts}] == []


@pytest.mark.parametrize("selection", [Selection(), Selection(categories="timeline")], ids=str)
def test_analyzing_leaves_the_profile_as_it_was(trace, selection):
    profile = load(trace)
    before = copy.deepcopy((profile.samples, profile.diagnostics, profile.stacks.frames))
    options = AnalysisOptions(selection=selection, functions=["f"])
    with trace.with_suffix(".html").open("wb") as page:
        write_html(analyze_profile(profile, options), page)
    assert (profile.samples, profile.diagnostics, profile.stacks.frames) == before
