"""How often steady growth is found in simulated memory, with a leak and without one."""

import random
import statistics
from collections.abc import Callable

from measure import print_table

from perfboard_analyzer.memory.trend import MIN_GROWTH_BYTES, find_rise

TRIALS = 1000
MIB = 1 << 20
FRAME_S = 0.1
Shape = Callable[[float], float]  # MiB, at a time


def start_up(draw: random.Random, seconds: float) -> Shape:
    length_s = draw.uniform(0.01, seconds / 10)
    return lambda t: 200 * min(t / length_s, 1)


def sawtooth(draw: random.Random, seconds: float) -> Shape:
    period_s, phase_s = draw.uniform(0.5, max(0.5, seconds / 8)), draw.uniform(0, 9)
    return lambda t: 20 * ((t + phase_s) % period_s) / period_s


def noise(draw: random.Random, _seconds: float) -> Shape:
    return lambda _: draw.gauss(100, 3)


def line_finds(times_s: list[float], sizes: list[float]) -> bool:
    """The usual test: a least-squares line that fits well and rises by enough."""
    rise = statistics.linear_regression(times_s, sizes).slope * times_s[-1]
    return rise >= MIN_GROWTH_BYTES and statistics.correlation(times_s, sizes) > 0.8


def trials(make: Callable[[random.Random, float], Shape], leak_mib: int) -> tuple[str, ...]:
    draw, errors, by_line = random.Random(1), [], 0
    for _ in range(TRIALS):
        seconds = draw.uniform(3, 60)
        shape = make(draw, seconds)
        times_s = [frame * FRAME_S for frame in range(int(seconds / FRAME_S) + 1)]
        sizes = [(shape(t) + leak_mib * t / seconds) * MIB for t in times_s]
        by_line += line_finds(times_s, sizes)
        if rise := find_rise([round(t * 1e9) for t in times_s], sizes, may_exit=True):
            mib_per_s = rise.size_bytes / MIB / (rise.end_ns - rise.start_ns) * 1e9
            errors.append(abs(mib_per_s * seconds / (leak_mib or 1) - 1))
    error = f"{statistics.median(errors):.1%}" if errors and leak_mib else ""
    name = f"{make.__name__.replace('_', '-')}, {f'{leak_mib} MiB' if leak_mib else 'no'} leak"
    return name, f"{len(errors) / TRIALS:.1%}", error, f"{by_line / TRIALS:.1%}"


def main() -> None:
    rows = [trials(make, mib) for make in (start_up, sawtooth, noise) for mib in (0, 60)]
    print_table(["", "Found", "Median error of the rate", "Found by a fitted line"], rows)


if __name__ == "__main__":
    main()
