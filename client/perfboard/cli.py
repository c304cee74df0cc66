"""The `perfboard` command's entry: the one place that turns errors into exit codes.

Status 1 means that a gate found a regression, and it is also what Python exits with on an uncaught
exception. So nothing may escape from here, and every import that can fail happens inside `main`.
"""

import os
import sys

EXIT_ERROR = 2
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141


def main() -> None:
    try:
        status = _run_and_report()
    except KeyboardInterrupt:
        status = EXIT_INTERRUPTED
    except BaseException:  # even the report failed, so this one allocates nothing
        try:
            os.write(2, b"perfboard: failed, and could not say why: memory may have run out\n")
        finally:
            os._exit(EXIT_ERROR)
    sys.exit(status)


def _run_and_report() -> int:
    import threading

    from perfboard_core import faults, limits

    errors: list[BaseException] = []

    def note(error: BaseException | None) -> None:
        if error is not None and not isinstance(error, SystemExit):
            faults.print_traceback_if_asked(error)
            faults.release_frames(error)
            errors.append(error)

    def in_finalizer(failure: "sys.UnraisableHookArgs") -> None:
        if failure.exc_value:  # it changes no answer, and is common once memory is short
            faults.print_traceback_if_asked(failure.exc_value)

    # An answer for which a thread failed cannot be trusted.
    threading.excepthook = lambda failure: note(failure.exc_value)
    sys.unraisablehook = in_finalizer
    status = EXIT_ERROR
    try:
        limits.fit_address_space()
        status = _run()
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:  # the reader has gone, as with `| head`
        _discard_output()
        return EXIT_BROKEN_PIPE
    except BaseException as error:  # Rust's panics are no `Exception`
        note(error)
    if not errors:
        return status
    try:
        _flush_output()
    except OSError:
        _discard_output()
    print(f"perfboard: {_describe(errors[0])}", file=sys.stderr, flush=True)
    return EXIT_ERROR


def _run() -> int:
    import click

    from perfboard.command_group import Smuggled, perfboard

    try:
        status = perfboard.main(prog_name="perfboard", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        return EXIT_ERROR
    except click.Abort:
        return EXIT_INTERRUPTED
    except Smuggled as smuggled:
        raise smuggled.__cause__ or smuggled from None
    except SystemExit as ending:
        if not isinstance(ending.code, int | None):
            raise RuntimeError(ending.code) from ending
        status = ending.code
    _flush_output()
    return int(status or 0)


def _describe(error: BaseException) -> str:
    from perfboard_core import faults, limits
    from perfboard_core.errors import PerfboardError
    from perfboard_core.text import printable

    if isinstance(error, PerfboardError | OSError) and not limits.exhausted(error):
        return "\n".join(printable(line) for line in str(error).split("\n"))
    return faults.describe_fault(error)


def _flush_output() -> None:
    if sys.stdout:
        sys.stdout.flush()


def _discard_output() -> None:
    """So that Python's own last flush does not fail."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
