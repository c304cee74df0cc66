"""Where a launched command's elapsed time went, and its short-lived processes."""

import json
from dataclasses import replace

import pytest

from perfboard_analyzer.elapsed import critical_path
from perfboard_converters.select import Selection
from perfboard_core.manifest import Pass
from tests.analyzer.building import MS, answers, named, report
from tests.analyzer.families import Family, script
from tests.schemas import validated
from tests.support import run_cli

ASLEEP = "main;c:nanosleep;k:do_nanosleep"
READING = "main;c:read;k:pipe_read"


def path_ms(profile):
    """The parts of over 10 ms."""
    parts = answers(profile)["elapsed"]["critical_path"]
    return {
        (part["program"], part["state"]): round(part["total_us"] / 1000)
        for part in parts
        if part["total_us"] > 10_000
    }


def first_finding(profile):
    return answers(profile)["findings"][0]


def test_a_shell_waits_for_what_its_child_does():
    assert first_finding(script(3000)).startswith(
        "The command took 3.00 s, and mostly waited: 3.00 s in sleep, blocked."
    )
    assert "3.00 s 99.9 % 1 sleep blocked" in report(script(3000))


@pytest.mark.parametrize("long_start, short_start", [(1, 2), (2, 1)])
def test_of_parallel_jobs_the_last_to_end_has_all_the_time(long_start, short_start):
    family = Family().process("sh", 0, 3001, waits=[(3, 1000), (1000.1, 3000)])
    family.process("long", long_start, 3000, "sh", [(4, 2999)])
    family.process("short", short_start, 1000, "sh", [(4, 999)])
    assert path_ms(family.build()) == {("long", "blocked"): 2995}


@pytest.mark.parametrize("shutdown_ms", [1, 500])
def test_a_server_that_is_stopped_at_the_end_has_only_its_shutdown(shutdown_ms):
    end = 3002 + shutdown_ms
    family = Family().process("sh", 0, end + 1, waits=[(3, 3000), (3001, end)])
    family.process("server", 1, end, "sh", [(2, 3002)])
    family.process("client", 2, 3000, "sh", [(3, 3000)])
    expected = {("client", "blocked"): 2997, ("server", "running"): shutdown_ms}
    assert path_ms(family.build()) == {key: ms for key, ms in expected.items() if ms > 10}


def test_a_busy_background_job_is_not_blamed_for_a_sleep():
    family = Family().process("sh", 0, 1002, waits=[(3, 1000)])
    family.process("hog", 1, 1001, "sh", is_busy=True)
    family.process("sleep", 2, 1000, "sh", [(3, 1000)])
    assert "mostly waited: 997 ms in sleep, blocked. Record" in first_finding(family.build())


def test_a_child_that_ended_long_before_the_wait_did_not_end_it():
    family = Family().process("app", 0, 3001, waits=[(2, 3000)])
    family.process("helper", 1, 1000, "app", [(2, 999)])
    assert path_ms(family.build()) == {("app", "blocked"): 2998}


def test_a_pipeline_is_followed_to_its_source_as_a_guess():
    family = Family().process("sh", 0, 1003, waits=[(3, 1000), (1000.1, 1002)])
    family.process("fetch", 1, 1000, "sh", [(3, 999)])
    family.process("cat", 2, 1002, "sh", [(3, 1001)])
    assert path_ms(family.build()) == {("fetch", "blocked"): 996}
    family = Family().process("sh", 0, 1003, waits=[(3, 1002)])
    family.process("fetch", 1, 1000, "sh", [(3, 999)])
    family.process("cat", 2, 1002, "sh", [(3, 1001)])
    assert "996 ms probably in fetch" in first_finding(family.build())


def test_a_pipeline_with_a_busy_stage_does_not_mostly_wait():
    family = Family().process("sh", 0, 1003, waits=[(3, 998), (998.1, 1002)])
    family.process("cat", 1, 998, "sh", [(at, at + 9) for at in range(5, 990, 10)])
    family.process("gzip", 2, 1002, "sh", is_busy=True)
    assert path_ms(family.build()) == {("gzip", "running"): 999}
    assert first_finding(family.build()).startswith("work ")


def test_a_wait_beside_other_work_is_doubted_and_does_not_lead():
    family = Family().process("app", 0, 1000, waits=[(2, 900)])
    family.process("worker", 1, 1100, "app", is_busy=True)
    first, *rest = answers(family.build())["findings"]
    assert first.startswith("work ")
    assert "cannot tell whether app waited for worker" in " ".join(rest)


def test_polling_for_a_child_is_doubted():
    polls = [(at, at + 49) for at in range(2, 1000, 50)]
    family = Family().process("app", 0, 1002, waits=polls)
    family.process("job", 1, 995, "app", [(2, 994)])
    assert "cannot tell whether app waited for job" in first_finding(family.build())


def test_a_wake_up_is_followed_only_for_as_long_as_the_wait():
    family = Family().process("app", 0, 2000, waits=[(500, 1900, READING)])
    family.process("feeder", 1, 2500, "app", [(2, 1899, ASLEEP), (1901, 2499, ASLEEP)])
    profile = family.wake(1900, "feeder", "app").build()
    assert path_ms(profile) == {("feeder", "blocked"): 1399, ("app", "running"): 600}
    assert first_finding(profile).endswith(
        "1.40 s in feeder, asleep in nanosleep ← main; 600 ms in app, running."
    )


def test_a_run_that_was_cut_says_so():
    family = Family().process("sh", 0, 9000, waits=[(2, 9000)])
    profile = family.process("sleep", 1, 9000, "sh", [(3, 9000)]).build(ended_by="duration")
    profile = replace(profile, end_ns=profile.start_ns + 2000 * MS)
    assert "recorded for 2.00 s, and mostly waited: 2.00 s probably in sleep" in first_finding(
        profile
    )


def test_lost_switches_are_admitted():
    profile = script(3000)
    switches = replace(profile.switches, lost_ns=[(profile.start_ns, profile.end_ns)])
    assert first_finding(replace(profile, switches=switches)).endswith("so this may be wrong.")


def test_brief_waits_among_very_many_are_summed(monkeypatch):
    monkeypatch.setattr(critical_path, "_FEW_SWITCHES", 10)
    waits = [(at, at + 0.05) for at in range(1, 401)]
    profile = Family().process("app", 0, 1000, waits=[*waits, (500, 1000)]).build()
    expected = {("app", "blocked"): 500, ("app", "running"): 480, ("app", "brief_waits"): 20}
    assert path_ms(profile) == expected


def test_only_a_whole_launched_command_has_a_critical_path():
    assert answers(script(100, lists_pid=False))["elapsed"]["total_us"] == 104_000
    attached = script(100, lists_pid=False, exit_status=None)
    first = Pass("first", "", end_ns=MS, ended_by="duration")
    under_way = script(100, lists_pid=False, earlier_passes=[first])
    for profile in (attached, under_way, replace(script(100), run=None)):
        assert "elapsed" not in answers(profile)
    assert "elapsed" not in answers(script(100), selection=Selection(processes=("sleep",)))


def test_short_lived_processes_are_summed_by_program():
    starts = range(1, 2000, 4)
    family = Family().process("sh", 0, 2002, waits=[(at, at + 3) for at in starts])
    for at in starts:
        family.process(f"grep#{at}", at, at + 3, "sh", [(at + 1, at + 2)])
    profile = family.build()
    assert answers(profile)["programs"] == [
        {"name": "grep", "count": 500, "cpu_us": 1e6, "elapsed_us": 1.5e6, "longest_us": 3000}
    ]
    assert "500 1.00 s 1.50 s 3.00 ms grep" in report(profile)
    assert "grep ran 500 times, for 1.00 s of CPU time" in first_finding(profile)
    early = answers(profile, selection=Selection(end_ns=402 * MS))
    assert early["programs"][0]["count"] == 100


def test_any_family_has_each_moment_once(seeded_random):
    for seed in range(150):
        random, family, lives = seeded_random(seed), Family(), {}
        for number in range(random.randint(1, 7)):
            parent = random.choice([*lives]) if lives else None
            start = random.randint(*lives[parent]) if parent else 0
            end = start + random.choice([1, 20, 100, 300]) if parent else 300
            edges = sorted(random.sample(range(start * 4 + 1, end * 4), 2 * min(end - start, 3)))
            waits = [(a / 4, b / 4) for a, b in zip(edges[::2], edges[1::2], strict=True)]
            family.process(f"p{number}", start, end, parent, waits)
            for _, until in waits:
                if lives and random.random() < 0.3:
                    family.wake(until, random.choice([*lives]), f"p{number}")
            lives[f"p{number}"] = start, end
        elapsed = answers(family.build())["elapsed"]
        assert elapsed["total_us"] == 300_000
        assert sum(part["total_us"] for part in elapsed["critical_path"]) == 300_000


def test_a_real_script_and_its_gate(perf, tmp_path):
    work = "for i in 1 2 3 4 5 6 7 8 9 10 11 12; do grep -q root /etc/passwd; done"
    scripts = {"old": work, "new": f"tail -f /dev/null & {work}; sleep 1; kill $!"}
    for name, text in scripts.items():
        result = run_cli("record", "-o", tmp_path / name, "--", "sh", "-c", text)
        assert result.returncode == 0, result.stderr
    assert " in sleep, blocked" in " ".join(result.stdout.split())
    found = validated("analyze", json.loads(run_cli("analyze", "--json", tmp_path / "new").stdout))
    parts = found["elapsed"]["critical_path"]
    assert "tail" not in {part["program"] for part in parts}
    assert named(found["programs"])["grep"]["count"] == 12
    gate = run_cli(
        "compare", "--json", "--fail-over-elapsed", 0, tmp_path / "old", tmp_path / "new"
    )
    compared = validated("compare", json.loads(gate.stdout))
    assert compared["elapsed"]["after_us"] == found["elapsed"]["total_us"] >= 1e6
    assert gate.returncode == (compared["elapsed"]["verdict"] == "slower")
