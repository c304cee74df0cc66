"""How far a profile's figures can be trusted.

`assess` depends on nothing but the profile, and `load` calls it for every input. So a recording
has the same diagnostics on the board and on a host, in a run's folder and as a bare file.
"""

from collections import Counter
from collections.abc import Iterator

from perfboard_converters.assessment import coverage, cpu_time, cuts, stacks, waits
from perfboard_converters.model import FrameKind, Profile, Samples
from perfboard_converters.select import main_samples
from perfboard_core.diagnostics import Diagnostic, Origin, merged

_PERF_FORMATS = ("perf.data", "perf-script")
# Shares are estimated from an even selection of the samples, so a long recording costs no more.
_SELECTED_SAMPLES = 10_000
_ENOUGH_SELECTED = 1000


def assess(profile: Profile) -> list[Diagnostic]:
    """What the daemon saw as it recorded, what the reader reported, and what the samples show."""
    stored = profile.run.manifest.quality.findings if profile.run else []
    found = [each for each in stored if each.origin is Origin.RECORDING]
    found += profile.diagnostics
    if profile.source_format in _PERF_FORMATS:
        if reworded := coverage.report_of_quiet_target(profile):
            found.remove(reworded)
        found += _assess_samples(profile)
        found += waits.check_waits(profile, {each.code for each in found})
    if any(each.code == "no-samples" for each in found):
        found = [each for each in found if each.code != "few-samples"]
    if any(each.code == "missing-cpu-time" for each in found):  # which knows the cause
        found = [each for each in found if each.code != "no-samples"]
    return merged(map(profile.run.manifest.worded, found) if profile.run else found)


def _assess_samples(profile: Profile) -> Iterator[Diagnostic]:
    samples = main_samples(profile) or Samples("", "")
    work = _work_by_stack(profile, samples, len(samples) // _SELECTED_SAMPLES + 1)
    if work.total() < _ENOUGH_SELECTED:  # mostly idle
        work = _work_by_stack(profile, samples, 1)
    yield from coverage.check_losses(profile, samples)
    yield from coverage.check_sample_count(profile, samples, work.total())
    yield from cpu_time.check_shortfall(profile)
    yield from coverage.check_weights(profile)
    yield from coverage.check_kernel(samples)
    yield from coverage.check_ring(profile)
    yield from stacks.check_names(profile, work)
    yield from cuts.check_cuts(profile, work)
    yield from stacks.check_callers(profile, samples, work)


def _work_by_stack(profile: Profile, samples: Samples, step: int) -> Counter[int]:
    counts = Counter(samples.stack[::step])
    for stack in [s for s in counts if profile.stacks.leaf(s).kind is FrameKind.IDLE]:
        del counts[stack]
    return counts
