"""Progress on standard error: bars on a terminal, occasional lines in a log, and nothing for quick work."""

import sys
from collections.abc import Iterable, Iterator
from time import monotonic
from typing import Any

import click

QUIET_START = 2.0  # seconds of a command before anything is shown
QUIET_LOOP = 0.3  # seconds of a loop before it is shown
LOG_INTERVAL = 5.0


class ProgressDisplay:
    """A display for `progress.showing_progress`."""

    def __enter__(self) -> "ProgressDisplay":
        self.quiet_until = monotonic() + QUIET_START
        self.bars: Any = None
        return self

    def __exit__(self, *failure: object) -> None:
        if self.bars is not None:
            self.bars.stop()

    def __call__(self, items: Iterable[Any], description: str, total: int | None) -> Iterator[Any]:
        show = self._with_bar if sys.stderr.isatty() else self._with_lines
        return show(items, description, total)

    def _with_lines(self, items: Iterable[Any], description: str, total: int | None) -> Iterator[Any]:
        show_after = monotonic() + QUIET_LOOP
        for done, item in enumerate(items):
            if monotonic() > max(self.quiet_until, show_after):
                click.echo(f"{description}: {done}" + (f" of {total}" if total else ""), err=True)
                self.quiet_until = monotonic() + LOG_INTERVAL
            yield item

    def _with_bar(self, items: Iterable[Any], description: str, total: int | None) -> Iterator[Any]:
        show_after = max(self.quiet_until, monotonic() + QUIET_LOOP)
        task = None
        try:
            for done, item in enumerate(items):
                if task is not None:
                    self.bars.update(task, completed=done)
                elif monotonic() > show_after:
                    task = self._started_bars().add_task(description, total=total, completed=done)
                yield item
        finally:
            if task is not None:
                self.bars.remove_task(task)
                if not self.bars.tasks:
                    self.bars.stop()

    def _started_bars(self) -> Any:
        from rich.console import Console
        from rich.progress import Progress

        if self.bars is None:
            self.bars = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
        self.bars.start()
        return self.bars
