"""The boards' latest states as Prometheus metrics. A scrape asks nothing of any board."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, start_http_server
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from perfboard.fleet.archive import Archive
from perfboard.fleet.board import Board
from perfboard.monitor import BoardState, UsageFrame
from perfboard_core.errors import InputError
from perfboard_proto import perfboard_pb2 as wire

# A name without its prefix, its labels beyond the board's, and a value, which None leaves out.
Sample = tuple[str, dict[str, str], float | None]

METRICS = {
    "up": ("gauge", "Whether the board's daemon answers."),
    "refused": ("gauge", "Whether connecting fails until a person acts, as by pairing."),
    "board_info": ("gauge", "The daemon's version and the board's host name."),
    "cpu_usage_ratio": ("gauge", "The share of the last second in which a CPU was busy."),
    "cpu_frequency_hertz": ("gauge", "A CPU's clock frequency."),
    "memory_usage_ratio": ("gauge", "The share of the memory that is not available."),
    "memory_used_bytes": ("gauge", "The memory that is not available."),
    "memory_size_bytes": ("gauge", "All of the board's memory."),
    "temperature_celsius": ("gauge", "A sensor's temperature."),
    "watch_state": ("gauge", "1 for the state that the flight recorder is in, and 0 for the rest."),
    "snapshots_total": ("counter", "Snapshots that the flight recorder took, by rule."),
    "late_spans_total": ("counter", "Spans over a rule's limit, with or without a snapshot."),
    "span_duration_seconds": ("histogram", "How long the spans took that the watch saw."),
    "other_spans_total": ("counter", "Spans with no histogram, as there were too many names."),
    "snapshot_fetches_total": ("counter", "Attempts to collect a snapshot, by outcome."),
    "profiles_total": ("counter", "Profiles that were due for Pyroscope, by outcome."),
    "pyroscope_requests_total": ("counter", "Requests to Pyroscope, with retries, by outcome."),
    "collected_bytes": ("gauge", "The size of the collected snapshots."),
    "collect_quota_bytes": ("gauge", "The quota of the collected snapshots."),
}
WATCH_STATES = ("off", "armed", "capturing", "cooling", "ending", "ended", "failed")

# Whatever a board sends, it gets no more series than this.
_MAX_CPUS = 256
_MAX_SENSORS = 32
_MAX_RULES = 33
_MAX_SPANS = 48
_MAX_BOUNDS = 32
_MAX_VALUE_LENGTH = 256

_ADDRESS = re.compile(r"(?:\[(.+)\]:|([^:]+):|:)?([0-9]{1,5})")
_HISTOGRAM_PART = re.compile("(?<=_seconds)_(bucket|count|sum)$")


class FleetCollector(Collector):
    def __init__(self, boards: Sequence[Board], archive: Archive | None) -> None:
        self._boards = boards
        self._archive = archive

    def collect(self) -> Iterable[Metric]:
        families = {
            name: Metric(f"perfboard_{name.removesuffix('_total')}", text, kind)
            for name, (kind, text) in METRICS.items()
        }

        def add(samples: Iterable[Sample], shared: dict[str, str]) -> None:
            for name, labels, value in samples:
                if value is not None:
                    family = families.get(name) or families[_HISTOGRAM_PART.sub("", name)]
                    family.add_sample(f"perfboard_{name}", shared | labels, value)

        for board in self._boards:
            add(board_samples(board), board.labels)
        if archive := self._archive:
            add([("collected_bytes", {}, archive.used_bytes)], {})
            add([("collect_quota_bytes", {}, archive.quota_bytes)], {})
        return [family for family in families.values() if family.samples]


def serve_metrics(address: str, collector: Collector) -> str:
    """From threads of its own. Returns the URL."""
    found = _ADDRESS.fullmatch(address)
    if not found or int(found[3]) > 65535:
        raise InputError(f"'{address}' is no address for the metrics: give PORT or HOST:PORT")
    host, registry = found[1] or found[2] or "127.0.0.1", CollectorRegistry()
    registry.register(collector)
    ProcessCollector(registry=registry)
    try:
        server, _ = start_http_server(int(found[3]), host, registry)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot serve metrics on {address} ({error}): change --metrics") from None
    return f"http://{f'[{host}]' if found[1] else host}:{server.server_port}/metrics"


def board_samples(board: Board) -> Iterator[Sample]:
    if (link := board.monitor.state.link) != "connecting":  # until then, it is not known
        yield "up", {}, link == "connected"
        yield "refused", {}, link == "refused"
    if (state := board.fresh_state) and state.frame:
        status = state.status
        names = {"version": status.Version, "hostname": status.Hostname}
        yield "board_info", {key: text[:_MAX_VALUE_LENGTH] for key, text in names.items()}, 1
        yield from _usage_samples(state.frame)
        yield from _watch_samples(state)
    for name, counts in (
        ("snapshot_fetches_total", board.fetches),
        ("profiles_total", board.profiles),
        ("pyroscope_requests_total", board.pushes),
    ):
        yield from ((name, {"outcome": outcome}, count) for outcome, count in counts.items())


def _bounded(names: Iterable[str], limit: int) -> Iterator[tuple[int, str]]:
    """The index and the label of the first few. A repeated one would spoil the whole scrape."""
    labels = {name[:_MAX_VALUE_LENGTH]: index for index, name in enumerate(islice(names, limit))}
    return ((index, label) for label, index in labels.items())


def _usage_samples(frame: UsageFrame) -> Iterator[Sample]:
    by_name = {each.name: each for each in frame.system}
    for series_name, name, label, limit, factor in (
        ("CPU", "cpu_usage_ratio", "cpu", _MAX_CPUS, 0.01),
        ("Frequency", "cpu_frequency_hertz", "cpu", _MAX_CPUS, 1e6),
        ("Temperature", "temperature_celsius", "sensor", _MAX_SENSORS, 1),
        ("Memory", "memory_usage_ratio", "", 1, 0.01),
    ):
        if series := by_name.get(series_name):
            parts = (x.removeprefix("CPU") if label == "cpu" else x for x in series.product)
            for index, part in _bounded(parts, min(limit, len(series.series))):
                if (value := series.series[index]) is not None:
                    yield name, {label: part} if label else {}, round(value * factor, 6)
    yield "memory_used_bytes", {}, frame.memory.get("used_bytes")
    yield "memory_size_bytes", {}, frame.memory.get("total_bytes")


def _watch_samples(state: BoardState) -> Iterator[Sample]:
    watch = state.status.Watch
    current = "failed" if watch.Failed else watch.State or "off"
    yield from (("watch_state", {"state": each}, each == current) for each in WATCH_STATES)
    if totals := state.totals:
        for index, rule in _bounded((each.Rule for each in totals.Rules), _MAX_RULES):
            counts = totals.Rules[index]
            yield "snapshots_total", {"rule": rule}, counts.Snapshots
            if counts.HasField("LateSpans"):
                yield "late_spans_total", {"rule": rule}, counts.LateSpans
        yield from _span_samples(totals)
    elif watch.State and state.is_outdated:  # it does not say which rule fired
        yield "snapshots_total", {"rule": "unknown"}, watch.Taken


def _span_samples(totals: wire.WatchTotalsR) -> Iterator[Sample]:
    bounds_s = list(totals.BoundsSeconds)
    if not totals.Spans or len(bounds_s) > _MAX_BOUNDS or bounds_s != sorted(set(bounds_s)):
        return
    bounds = [*map(floatToGoString, bounds_s), "+Inf"]
    for index, span in _bounded((each.Name for each in totals.Spans), _MAX_SPANS):
        histogram = totals.Spans[index]
        if len(histogram.Counts) == len(bounds):
            for bound, count in zip(bounds, accumulate(histogram.Counts), strict=True):
                yield "span_duration_seconds_bucket", {"span": span, "le": bound}, count
            yield "span_duration_seconds_count", {"span": span}, count
            yield "span_duration_seconds_sum", {"span": span}, histogram.SumSeconds
    yield "other_spans_total", {}, totals.OtherSpans
