"""A time is a count of milliseconds from 1970, in UTC."""

from datetime import date

NO_TIME = -(1 << 63)
"""An event without a time has the smallest int64, so it sorts before all others."""
DAY = 86_400_000


def end_of(day: date | None) -> int | None:
    return None if day is None else ((day - date(1970, 1, 1)).days + 1) * DAY - 1
