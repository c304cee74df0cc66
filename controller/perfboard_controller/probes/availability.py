"""Whether this board may probe functions, and whether it can."""

import os

import msgspec

from perfboard_controller.config import Config
from perfboard_controller.errors import Code, Failure, Problem
from perfboard_controller.probes import uprobes
from perfboard_controller.probes.messages import ProbeLine, ProbeTask
from perfboard_controller.processes.child import Child, python_command
from perfboard_controller.processes.scratch import Scratch
from perfboard_core.spec import RecordingSpec

_TRIAL_FUNCTION = "getppid"  # every C library has it, and the daemon never calls it
_TRIAL_TIMEOUT_S = 60


def check_probes(config: Config, spec: RecordingSpec) -> None:
    """Raises the Failure with which to refuse the request."""
    if spec.probes and (problem := _why_forbidden(config)):
        raise Failure(Code.NOT_PERMITTED, *problem)
    if spec.probes and (problem := uprobes.why_unavailable()):
        cause = f"functions cannot be probed, as {problem.cause}"
        raise Failure(Code.UNSUPPORTED, cause, problem.fix)


async def why_no_probes(config: Config, scratch: Scratch) -> Problem | None:
    """Found by placing one, in the daemon itself."""
    if problem := _why_forbidden(config) or uprobes.why_unavailable():
        return problem
    path, lines = scratch.new_path(".json"), list[str]()
    task = ProbeTask(probes=(_TRIAL_FUNCTION,), max_hits_per_s=1, pids=[os.getpid()])
    path.write_bytes(msgspec.json.encode(task))
    helper = Child(python_command("probes.helper", str(path)), scratch, on_stdout=lines.append)
    helper.close_input()
    await helper.finish(_TRIAL_TIMEOUT_S)
    path.unlink()
    for line in lines:
        if refusal := msgspec.json.decode(line, type=ProbeLine).refusal:
            return Problem(*refusal[1:])
    return Problem(helper.problem, "check the installation") if helper.problem else None


def _why_forbidden(config: Config) -> Problem | None:
    if config.allows_probes:
        return None
    reason = "it restricts launching" if config.probes.enabled is None else "its settings say so"
    cause = f"this board does not probe functions, as {reason}"
    return Problem(cause, "set probes.enabled to true in its settings")
