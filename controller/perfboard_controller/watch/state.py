"""A watch's life as a table, with no socket, process or clock."""

import enum
from typing import NamedTuple


class Phase(enum.Enum):
    ARMING = enum.auto()  # perf is starting, at first and again after each snapshot
    ARMED = enum.auto()  # waiting for a trigger
    CAPTURING = enum.auto()  # recording the seconds after it
    SAVING = enum.auto()  # perf writes its ring, which becomes a run
    ENDING = enum.auto()
    ENDED = enum.auto()


class Cause(enum.Enum):
    """Why a phase ends."""

    DONE = enum.auto()  # its work is; for ARMED, that is a trigger
    STOP = enum.auto()  # someone asked for that, or the target has exited
    FAILURE = enum.auto()


class State(NamedTuple):
    phase: Phase = Phase.ARMING
    taken: int = 0  # snapshots
    has_failed: bool = False


def _row(done: Phase, stop: Phase, failure: Phase) -> dict[Cause, Phase]:
    return {Cause.DONE: done, Cause.STOP: stop, Cause.FAILURE: failure}


_NEXT_PHASE = {
    Phase.ARMING: _row(Phase.ARMED, Phase.ENDING, Phase.ENDING),
    Phase.ARMED: _row(Phase.CAPTURING, Phase.ENDING, Phase.ENDING),
    Phase.CAPTURING: _row(Phase.SAVING, Phase.SAVING, Phase.ENDING),  # a stop loses no trigger
    Phase.SAVING: _row(Phase.ARMING, Phase.ENDING, Phase.ENDING),
    Phase.ENDING: _row(Phase.ENDED, Phase.ENDED, Phase.ENDED),
    Phase.ENDED: _row(Phase.ENDED, Phase.ENDED, Phase.ENDED),
}


def advance(state: State, cause: Cause) -> State:
    if state.phase is Phase.ENDED:
        return state
    has_failed = cause is Cause.FAILURE
    has_saved = state.phase is Phase.SAVING and not has_failed
    return State(
        _NEXT_PHASE[state.phase][cause], state.taken + has_saved, state.has_failed or has_failed
    )
