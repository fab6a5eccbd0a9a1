"""The library's log and progress, shown on stderr."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from rich.console import Console
from rich.text import Text

from longtail import progress
from longtail.cli.text import printable

_SECONDS_BETWEEN_LOG_LINES = 15.0


class _Display(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._last_line_at = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        # Only a traceback, which is logged for debugging, may span lines.
        lines = self.format(record).splitlines() if record.levelno == logging.DEBUG else [self.format(record)]
        self._print("\n".join(map(printable, lines)))

    def _print(self, text: str) -> None:
        self._last_line_at = time.monotonic()
        # Whoever reads a log later needs to know when. On a terminal it is now.
        when = "" if self._console.is_terminal else f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} "
        self._console.print(when + text)

    @contextmanager
    def activity(self, label: str) -> Iterator[progress.Report]:
        """Show a spinner on a terminal, and an occasional line in a log."""
        if self._console.is_terminal:
            with self._console.status(Text(label)) as status:
                yield lambda done, total: status.update(Text(f"{label} {done}/{total}"))
            return

        def log(done: int, total: int) -> None:
            if time.monotonic() - self._last_line_at > _SECONDS_BETWEEN_LOG_LINES:
                self._print(f"  {label} {done}/{total}")

        yield log


@contextmanager
def showing_log() -> Iterator[None]:
    display, logger = _Display(), logging.getLogger("longtail")
    level, propagate = logger.level, logger.propagate
    logger.addHandler(display)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    progress.display_with(display.activity)
    try:
        yield
    finally:
        logger.removeHandler(display)
        logger.setLevel(level)
        logger.propagate = propagate
