"""Keeping a real daemon connected."""

import contextlib
import signal

from perfboard import monitor
from perfboard.monitor import BoardMonitor
from tests.daemon.harness import eventually


def test_it_tells_an_unpaired_a_silent_and_a_restarted_board_apart(board, monkeypatch):
    with contextlib.closing(BoardMonitor(board.address)) as watcher:

        def state_once(condition):
            return eventually(lambda: condition(state := watcher.state) and state)

        watcher.start()
        assert "keys pair" in state_once(lambda state: state.link == "refused").problem

        board.pair(board.address)
        watcher.refresh()
        state = state_once(lambda state: state.frame and state.runs)
        assert (state.link, state.is_outdated, state.load) == ("connected", False, None)
        assert state.frame.values("CPU")
        watcher.attend()
        assert state_once(lambda state: watcher.attend() or state.load).load.Processes

        board.process.send_signal(signal.SIGSTOP)
        try:
            with monkeypatch.context() as patch:
                patch.setattr(monitor, "_ANSWER_S", 0.2)
                state = state_once(lambda state: state.link == "unreachable")
        finally:
            board.process.send_signal(signal.SIGCONT)
        assert "no answer" in state.problem and state.status.Version
        assert state_once(lambda state: state.link == "connected").restarted_s is None

        board.stop()
        board.start()
        assert state_once(lambda state: state.restarted_s).link == "connected"
