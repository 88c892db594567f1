"""The one place where a failure becomes a line or two and an exit status: 2 for usage, 1 for the rest."""

import errno
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import click

from koopman_core.errors import KoopmanError

FIXES = {
    errno.ENOSPC: "Free some space, or write to another disk.",
    errno.EDQUOT: "Free some space, or write to another disk.",
    errno.EFBIG: "Write to a disk that takes larger files.",
    errno.EACCES: "Check the permissions, or choose another folder.",
    errno.EROFS: "Choose a folder that can be written to.",
    errno.ENOENT: "Check the path.",
}


class UsageFailure(click.ClickException):
    exit_code = 2


@contextmanager
def plain_failures() -> Iterator[None]:
    try:
        with _termination_as_interrupt():
            yield
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        hint = f"\nSee '{error.ctx.command_path} --help'." if error.ctx else ""
        raise UsageFailure(" ".join(error.format_message().split()) + hint) from None
    except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
        raise
    except KeyboardInterrupt:
        raise click.ClickException("Interrupted. No file was left half-written.") from None
    except Exception as error:
        if os.environ.get("KOOPMAN_DEBUG"):
            raise
        raise click.ClickException(_describe(error)) from error


def _describe(error: Exception) -> str:
    if isinstance(error, KoopmanError):
        return str(error)
    if isinstance(error, MemoryError):
        return "Out of memory. Ask for fewer variables, times or steps, or keep the record in NetCDF or HDF5."
    if isinstance(error, OSError) and error.errno in FIXES:
        return f"{error.filename or 'The output'}: {error.strerror}. {FIXES[error.errno]}"
    cause = " ".join(str(error).split())
    return f"Unexpected {type(error).__name__}: {cause}\nSet KOOPMAN_DEBUG=1 for a traceback to report."


@contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """Let `kill` unwind the stack as Ctrl-C does, so that scratch files are removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
