"""How the time from a launched command's start to its exit changed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean

from perfboard_analyzer.compare.change import Estimate, judge, with_units
from perfboard_analyzer.compare.conditions import warning
from perfboard_analyzer.compare.options import CompareOptions
from perfboard_analyzer.compare.sides import SIDES
from perfboard_analyzer.elapsed.critical_path import follow_critical_path
from perfboard_analyzer.elapsed.launch import Launch, NoLaunch, find_launch
from perfboard_analyzer.off_cpu.schedule import Schedule
from perfboard_analyzer.results.base import Time
from perfboard_analyzer.results.comparison import PathChange, WeightChange
from perfboard_analyzer.results.elapsed import Elapsed, PathState
from perfboard_converters.model import TIME_UNIT, Profile
from perfboard_converters.select import Selection
from perfboard_core.diagnostics import Diagnostic
from perfboard_core.errors import InputError

_RISK = 0.05
# A run's elapsed time is exact, and says nothing of the next run's. So with one run a side, it is
# allowed these shares of its time, and all of its waits for a CPU, which other programs may cause.
_BLOCKED_ALLOWANCE, _BUSY_ALLOWANCE = 0.02, 0.25
_LEAST_ALLOWANCE_NS = 2_000_000


def compare_elapsed(
    sides: Sequence[Sequence[Profile]], options: CompareOptions
) -> tuple[WeightChange | None, list[PathChange]]:
    """None unless every input is a launched command that ran to its end."""
    launches = _launches(sides, options)
    if isinstance(launches, str):
        if options.fail_over_elapsed_percent is not None:
            raise InputError(f"--fail-over-elapsed cannot judge elapsed time, since {launches}")
        return None, []
    before, after = (
        [_follow(launch, profile) for launch, profile in zip(*each, strict=True)]
        for each in zip(launches, sides, strict=True)
    )
    has_spread = max(len(before), len(after)) > 1
    change = judge(_estimate(before, has_spread), _estimate(after, has_spread), _RISK)
    return with_units(change, TIME_UNIT), _path_changes(before, after)


def _launches(
    sides: Sequence[Sequence[Profile]], options: CompareOptions
) -> list[list[Launch]] | str:
    """Or why there are none to compare, with the fix."""
    is_narrowed = options.selection != Selection(event=options.selection.event)
    if is_narrowed or options.parts != (None, None):
        return "that is of a whole command: drop the filters and parts"
    launches: list[list[Launch]] = [[], []]
    for name, side, found in zip(SIDES, sides, launches, strict=True):
        for number, profile in enumerate(side, 1):
            launch = find_launch(profile)
            if isinstance(launch, NoLaunch) or not launch.ran_to_end:
                which = f"{name} run {number}" if len(side) > 1 else f"the {name} input"
                return (
                    f"{which} has none, as {_reason(launch, profile)}: record the command to its "
                    "end, with `perfboard record -o FOLDER -- COMMAND` and no --duration"
                )
            found.append(launch)
    return launches


def _reason(launch: Launch | NoLaunch, profile: Profile) -> str:
    ended_by = profile.run.recorded.ended_by if profile.run else None
    if isinstance(launch, NoLaunch) and ended_by in (None, "exit"):
        return launch.reason
    return f"its recording was ended by '{ended_by}', and not by a command's exit"


def _follow(launch: Launch, profile: Profile) -> Elapsed:
    return follow_critical_path(launch, Schedule(profile.as_recorded))


def _estimate(runs: list[Elapsed], has_spread: bool) -> Estimate:
    by_run = [float(run.total_ns) for run in runs]
    mean_ns, margin_ns = fmean(by_run), float(_LEAST_ALLOWANCE_NS)
    if not has_spread:
        (run,) = runs
        idle_ns = run.blocked_ns - sum(part.others_busy_ns or 0 for part in run.critical_path)
        queued_ns = sum(p.total_ns for p in run.critical_path if p.state is PathState.RUNNABLE)
        busy_ns = run.total_ns - idle_ns - queued_ns
        margin_ns += _BLOCKED_ALLOWANCE * idle_ns + _BUSY_ALLOWANCE * busy_ns + queued_ns
    return Estimate(mean_ns, max(mean_ns - margin_ns, 0), mean_ns + margin_ns, by_run)


def _path_changes(*sides: list[Elapsed]) -> list[PathChange]:
    old, new = means = [Counter[tuple[str, PathState]]() for _ in sides]
    for runs, mean_ns in zip(sides, means, strict=True):
        for part in (part for run in runs for part in run.critical_path):
            mean_ns[part.program, part.state] += part.total_ns // len(runs)
    changes = [PathChange(*key, Time(old[key]), Time(new[key])) for key in old | new]
    return sorted(changes, key=lambda each: -abs(each.after_ns - each.before_ns))


def check_exits(sides: Sequence[Sequence[Profile]]) -> Iterator[Diagnostic]:
    """A command that fails early seems fast."""
    old, new = (
        {each.run.manifest.target.exit_status for each in side if each.run} - {None}
        for side in sides
    )
    if len(old | new) > 1:
        before, after = (" or ".join(sorted(map(str, each))) or "unknown" for each in (old, new))
        yield warning(
            "different-exits",
            f"The command's exit status is {before} before and {after} after, so the runs may not "
            "have done the same work",
            "see output.log in each run's folder",
        )
