"""Work that a night can do without."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

_log = logging.getLogger(__name__)


@contextmanager
def tolerating(consequence: str) -> Iterator[None]:
    """Log any error with its `consequence`, and go on. Use it for reports and for reading earlier runs."""
    try:
        yield
    except Exception as error:
        _log.warning("%s: %s: %s", consequence, type(error).__name__, error)
        _log.debug("The error came from here:", exc_info=True)
