"""What a watch's clients know of it."""

import os
from collections import deque

from perfboard_controller.adapter.reports import add_findings
from perfboard_controller.watch.state import Phase, State
from perfboard_core.actions import for_configured_watch
from perfboard_core.diagnostics import Diagnostic, merged
from perfboard_core.spec import WatchSpec
from perfboard_proto import perfboard_pb2 as wire
from perfboard_proto.envelope import wire_text

# To a client, a capture lasts until the recorder is armed again.
_WIRE_STATES = {
    **dict.fromkeys((Phase.CAPTURING, Phase.SAVING, Phase.ARMING), "capturing"),
    Phase.ARMED: "armed",
    Phase.ENDING: "ending",
    Phase.ENDED: "ended",
}


class WatchStatus:
    def __init__(self, spec: WatchSpec, target: str, *, is_configured: bool) -> None:
        self.diagnostics = list(spec.recording.ignored)  # each snapshot gets them too
        self.run_ids: deque[str] = deque(maxlen=100)
        self.reason = ""  # why it ended
        self._id = os.urandom(4).hex()
        self._spec = spec
        self._is_configured = is_configured
        self._target = target

    def add_diagnostic(self, diagnostic: Diagnostic) -> None:
        if self._is_configured:
            diagnostic = for_configured_watch(diagnostic)
        self.diagnostics = merged([*self.diagnostics, diagnostic])

    def withdraw(self, diagnostic: Diagnostic) -> None:
        self.diagnostics = [each for each in self.diagnostics if each.cause != diagnostic.cause]

    def describe(
        self, state: State, *, is_cooling: bool, others: list[Diagnostic]
    ) -> wire.WatchStateR:
        is_cooling &= state.phase is Phase.ARMED
        message = wire.WatchStateR(
            WatchId=self._id,
            State="cooling" if is_cooling else _WIRE_STATES[state.phase],
            Rules=[rule.text for rule in self._spec.rules],
            Target=wire_text(self._target, 200),
            Taken=state.taken,
            Count=self._spec.count,
            RunIds=self.run_ids,
            Reason=wire_text(self.reason) if state.phase is Phase.ENDED else None,
            Failed=state.has_failed,
        )
        add_findings(message, [*self.diagnostics, *others])
        return message
