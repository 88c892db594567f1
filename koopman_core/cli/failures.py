"""The one place where a failure becomes a line or two and an exit status: 2 for usage, 1 for the rest."""

import errno
import os
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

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
        # Whatever matters to a user is said in our own words.
        shown: Any = None if os.environ.get("KOOPMAN_DEBUG") else "ignore"
        with _termination_as_interrupt(), warnings.catch_warnings(action=shown):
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
    """Let `kill` or a closed terminal unwind the stack as Ctrl-C does, so that scratch files are removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    stops = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    previous = {
        stop: signal.signal(stop, signal.default_int_handler)
        for stop in stops
        if signal.getsignal(stop) != signal.SIG_IGN  # as under nohup
    }
    try:
        yield
    finally:
        for stop, handler in previous.items():
            signal.signal(stop, handler)
