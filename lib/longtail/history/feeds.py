"""Telling which deliveries continue each other. A feed guides the audit, and never removes an event."""

import re

from longtail.readers.files import RANDOM_ID
from longtail.readers.survey import is_query

_FORMAT = re.compile(r"(\.[a-z][a-z0-9]{1,6}){1,2}$", re.I)
# Dates, clock times and the random ids that writers put into names.
_CHANGING = re.compile(
    RANDOM_ID.pattern
    + r"|(?<!\d)(19|20)\d\d([-_./]?W?\d\d){1,2}([-_T ]\d\d([-_:.]?\d\d){0,2}Z?)?(?!\d)|\d{9,}"
    r"|(?<=year=)\d+|(?<=month=)\d+|(?<=day=)\d+|(?<=hour=)\d+"
    r"|(?:(?<=day)|(?<=night)|(?<=week)|(?<=month)|(?<=batch))[-_]?\d+",
    re.I,
)


def feed_of(name: str) -> str:
    """Return a name without what changes from night to night.

    in/store5_2024-01-31.csv.gz  ->  in/store5_*
    """
    return name if is_query(name) else _CHANGING.sub("*", _FORMAT.sub("", name))


def look_alike(name: str, other: str) -> bool:
    """Return whether two names differ only in their dates and numbers."""
    return re.sub(r"\d+", "", feed_of(name)) == re.sub(r"\d+", "", feed_of(other))
