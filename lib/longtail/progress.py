"""Progress and notes, on stderr."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

_console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
_SECONDS_BETWEEN_LOG_LINES = 15.0
_last_line_at = time.monotonic()


def note(message: str) -> None:
    global _last_line_at
    _last_line_at = time.monotonic()
    _console.print(message)


@contextmanager
def activity(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function that takes (done, total): a spinner on a terminal, an occasional line in a log."""
    if _console.is_terminal:
        with _console.status(Text(label)) as status:
            yield lambda done, total: status.update(Text(f"{label} {done}/{total}"))
        return

    def log(done: int, total: int) -> None:
        if time.monotonic() - _last_line_at > _SECONDS_BETWEEN_LOG_LINES:
            note(f"  {label} {done}/{total}")

    yield log
