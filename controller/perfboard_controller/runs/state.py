"""A run's life as a table, with no socket, process or clock."""

import enum
from typing import NamedTuple


class Phase(str, enum.Enum):
    STARTING = "starting"
    FIRST = "first"
    SECOND = "second"
    RECORDING = "recording"  # of a run that has one stage
    CONVERTING = "converting"
    FINISHING = "finishing"
    DONE = "done"


class Outcome(str, enum.Enum):
    FINISHED = "finished"
    CANCELLED = "cancelled"
    FAILED = "failed"
    INTERRUPTED = "interrupted"


class Cause(str, enum.Enum):
    """Why a phase ends. The values are the manifest's `ended_by`."""

    DONE = "done"
    CANCEL = "cancel"
    FULL = "size"
    FAILURE = "failure"
    SHUTDOWN = "shutdown"


class State(NamedTuple):
    phase: Phase = Phase.STARTING
    outcome: Outcome = Outcome.FINISHED  # if nothing more goes wrong


_OUTCOMES = {
    Cause.CANCEL: Outcome.CANCELLED,
    Cause.FAILURE: Outcome.FAILED,
    Cause.SHUTDOWN: Outcome.INTERRUPTED,
}


def _row(done: Phase, cut_short: Phase, shutdown: Phase) -> dict[Cause, Phase]:
    return {**dict.fromkeys(Cause, cut_short), Cause.DONE: done, Cause.SHUTDOWN: shutdown}


_NEXT_PHASE = {
    Phase.STARTING: _row(Phase.RECORDING, Phase.FINISHING, Phase.FINISHING),
    Phase.FIRST: _row(Phase.SECOND, Phase.CONVERTING, Phase.FINISHING),
    Phase.SECOND: _row(Phase.CONVERTING, Phase.CONVERTING, Phase.FINISHING),
    Phase.RECORDING: _row(Phase.CONVERTING, Phase.CONVERTING, Phase.FINISHING),
    Phase.CONVERTING: _row(Phase.FINISHING, Phase.FINISHING, Phase.FINISHING),
    Phase.FINISHING: _row(Phase.DONE, Phase.DONE, Phase.DONE),
    Phase.DONE: _row(Phase.DONE, Phase.DONE, Phase.DONE),
}


def advance(state: State, cause: Cause, *, two_stages: bool = False) -> State:
    phase = _NEXT_PHASE[state.phase][cause]
    if phase is Phase.RECORDING and two_stages:
        phase = Phase.FIRST
    is_settled = phase is Phase.DONE or state.outcome is Outcome.FAILED
    return State(phase, state.outcome if is_settled else _OUTCOMES.get(cause, state.outcome))
