"""The form, its command line, and the request that both make."""

import contextlib
import shlex
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfboard.commands import board as boards
from perfboard.commands import record, watch
from perfboard.request import RunRequest, run_mode, run_settings
from perfboard.ui.forms import Form, Setting, plan_of
from perfboard_core.errors import InputError

CAM = Setting("cam1")


class Asked(Exception):
    pass


class Listener(contextlib.AbstractContextManager):
    """Stands for a client, and ends the command with what it was asked."""

    def __exit__(self, *_):
        return None

    def status(self):
        return SimpleNamespace(Settings=["stackKiB"])

    def start(self, *arguments, **options):
        raise Asked(arguments, options)

    watch = start


def asked_by(action):
    with pytest.raises(Asked) as asked:
        action()
    return asked.value.args


@pytest.mark.parametrize(
    "form",
    [
        Form(command="./app --name 'a b' -- \\;", duration="1.5", events=["cycles", "", "cs"]),
        Form(target="process", process="12, 13", two_passes=True, second_frequency="max"),
        Form(target="process", process="-bash", off_cpu=True, probes=["operator new", "a:b"]),
        Form(target="unit", unit="/system.slice", latency=True, frequency="99"),
        Form(target="system", two_passes=True, flags="--call-graph none --max-size 3 --keep"),
        Form(command="env", flags="--cwd /tmp --env 'A=$b c' --system"),
        Form("watch", "unit", unit="cam", rules=["cpu>90 for 2s", ""], before="2s", count="0"),
        Form("watch", "system", after="500ms", flags="--cooldown 3 -F 499 --buffer 8"),
    ],
)
def test_the_command_line_asks_for_what_the_page_does(form, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(boards, "connect_or_start", lambda *_, **__: Listener())
    monkeypatch.setattr(boards, "treat_endings_as_ctrl_c", lambda: None)
    plan = plan_of(form, CAM)
    program, name, *arguments = shlex.split(plan.command_line)
    command = {"record": record, "watch": watch}[name].command

    typed = asked_by(lambda: command.main(arguments, standalone_mode=False))

    assert program == "perfboard"
    if isinstance(plan.request, RunRequest):
        assert typed == asked_by(lambda: record.start_run(Listener(), plan.request, ["stackKiB"]))
    else:
        assert typed == asked_by(lambda: watch.start_watch(Listener(), plan.request))


def test_each_mode_and_setting_is_reached():
    form = Form(command="app", duration="2", events=["cs"], off_cpu=True, probes=["step"])
    plan = plan_of(form, CAM)
    settings = run_settings(plan.request)

    assert plan.command_line == (
        "perfboard record --board cam1 --duration 2 --event cs --off-cpu --probe step -- app"
    )
    assert (settings["offCpu"], settings["probes"]) == (True, ("step",))
    assert settings["checkedEvents"]["process"] == ("cs",)
    assert settings["eventAnalysis"]["duration"] == 2
    forms = [Form(command="app", two_passes=True), form, Form(target="system")]
    assert [run_mode(plan_of(each, CAM).request) for each in forms] == [1, 2, 3]


@pytest.mark.parametrize(
    ("form", "problem"),
    [
        (Form(), "type a command"),
        (Form(command="echo 'a"), "no closing quotation"),
        (Form(command="ls | wc"), "no shell runs the command"),
        (Form(command="a", duration="soon"), "'soon' is not a duration"),
        (Form(target="process", process="0"), "give positive numbers"),
        (Form(command="a", flags="--board other"), "--board cannot be chosen"),
        (Form(command="a", flags="-o /etc"), "--output cannot be chosen"),
        (Form(command="a", flags="--help"), "No such option"),
        (Form(command="a", flags="--cwd"), "requires an argument"),
        (Form(command="a", flags="-- b"), "a word that is no flag"),
        (Form("watch", command="a", flags="--call-graph none"), "always records callers"),
    ],
)
def test_a_wrong_form_says_what_is_wrong(form, problem):
    with pytest.raises(InputError, match=problem):
        plan_of(form, CAM)


@given(st.lists(st.text(" \t'\"\\|;>&$#-aé", max_size=6), max_size=5))
def test_quoted_words_reach_the_board_as_they_are(arguments):
    words = ["app", *arguments]

    plan = plan_of(Form(command=shlex.join(words)), CAM)

    assert shlex.split(plan.request.options.target.command) == words
    assert shlex.split(plan.command_line)[5:] == words
