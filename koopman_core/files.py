"""Output that is written whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(target: str | Path) -> Iterator[Path]:
    """Yield a scratch path beside `target`, with its suffix, that replaces it when the block succeeds.

    It may be made a file or a folder. An existing target's mode is kept, and a link still leads to it.
    """
    suffix, target = Path(target).suffix, Path(target).resolve()
    scratch, old = (
        target.with_name(f".{target.stem}.{os.getpid()}.{state}{suffix}") for state in ("partial", "old")
    )
    try:
        if target.is_file():  # what is private is so while it is written, too
            scratch.touch(target.stat().st_mode & 0o777 | 0o600)
        yield scratch
        if target.exists():
            shutil.copymode(target, scratch)
        if target.is_dir() and scratch.is_dir():  # a rename cannot replace a folder that has contents
            target.replace(old)
        scratch.replace(target)
    finally:
        if old.exists() and not target.exists():
            old.replace(target)
        for folder in filter(Path.is_dir, (scratch, old)):
            shutil.rmtree(folder)
        scratch.unlink(missing_ok=True)
