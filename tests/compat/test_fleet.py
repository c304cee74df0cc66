"""`perfboard fleet` with a released daemon, which has no totals and no background runs."""

import contextlib

import pytest

from tests.compat.versions import CURRENT
from tests.daemon.harness import eventually
from tests.fleet.harness import SPANS_RULE, Fleet, summary_of
from tests.fleet.stand_in import StandIn

pytestmark = pytest.mark.compat


def test_a_released_board_gives_metrics_and_snapshots_and_is_not_profiled(release, paired):
    with (
        paired(client=CURRENT, daemon=release) as laptop,
        contextlib.closing(StandIn()) as server,
    ):
        folder = laptop.folder / "glitches"
        flags = ["--board", laptop.board.address, "--collect", folder, "--pyroscope", server.url]
        with contextlib.closing(
            Fleet(laptop.folder, *flags, environment=laptop.environment)
        ) as fleet:
            fleet.start().until("profiles_total", bool, outcome="unsupported")
            rule = ["--when", SPANS_RULE, "--after", 0.1, "-F", 499]
            laptop.run("watch", "--detach", *rule, "--", laptop.program, 0, 1, 0)

            eventually(lambda: summary_of(folder)["snapshots"])
            fleet.until("snapshots_total", lambda count: count == 1, rule="unknown")
            assert fleet.values("cpu_usage_ratio") and fleet.values("memory_usage_ratio")
            assert not fleet.values("memory_used_bytes")
            assert summary_of(folder)["causes"][0]["what"] == "'frame' was late"
            assert len(laptop.board.run_ids()) == 1 and not server.paths
            assert "it is not profiled" in fleet.log
