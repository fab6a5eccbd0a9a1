"""What a check is: an id, a subject, named limits and a level."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from longtail.checks.subjects import Subject
from longtail.lake.results import Level

FEWEST = 30
"""A share among fewer rows, users or lists than this is mostly chance."""
MIN_LIST_SHARE = 0.1
"""A list or a model that fills under this share of its former places has all but vanished."""


@dataclass(frozen=True)
class Limit:
    """A number that a check goes by. It becomes the setting `gate.NAME`."""

    name: str
    default: float
    meaning: str
    at_most: float | None = 1


class Outcome(NamedTuple):
    passed: bool | None
    figures: str
    """What was measured, and against what. It goes to logs, so it names no user and no item."""


def not_made(why: str) -> Outcome:
    return Outcome(None, why)


@dataclass(frozen=True)
class Check:
    id: str
    subject: type[Subject]
    limits: tuple[Limit, ...]
    level: Level
    """The level, unless `gate.levels` gives another."""
    test: Callable[..., Outcome | None]
    """It is given the subject and the value of each limit. It returns None where it does not apply."""
    is_essential: bool = False
    """Whether it is made even with `gate.enabled` off."""


def check(
    subject: type[Subject], level: Level, *limits: Limit, is_essential: bool = False
) -> Callable[[Callable[..., Any]], Check]:
    """Make a check of a function. The function's name is the check's id."""
    return lambda test: Check(test.__name__, subject, limits, level, test, is_essential)


STANDARD_ERRORS = Limit(
    "standard_errors", 3, "A drop in quality or predictability must also exceed this many of them.", None
)
MIN_USERS = Limit(
    "min_users", 0.8, "The least share of users that removals must leave, and of its size that a list keeps."
)
MIN_ITEMS = Limit(
    "min_items",
    0.5,
    "The least number of items listed, available or served, as a share of the last good one.",
)
