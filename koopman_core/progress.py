"""Progress of long work. The library is silent unless a caller installs a display."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")
Display = Callable[[Iterable[Any], str, int | None], Iterable[Any]]

_display: ContextVar[Display | None] = ContextVar("progress_display", default=None)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """Iterate over `items`, telling the installed display how far the loop has come."""
    display = _display.get()
    if display is None:
        return items
    return display(items, description, len(items) if isinstance(items, Sized) else total)


@contextmanager
def showing_progress(display: Display) -> Iterator[None]:
    """Send every tracked loop in the block to `display(items, description, total)`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
