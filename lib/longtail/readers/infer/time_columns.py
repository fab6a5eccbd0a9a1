"""Which columns say when an event happened."""

import numpy as np
import pyarrow as pa

from longtail.readers.formats.table import SAMPLE_ROWS
from longtail.readers.infer import names
from longtail.readers.infer.casting import Casting
from longtail.readers.infer.doubts import Doubt
from longtail.readers.infer.shapes import ENOUGH_ROWS, distinct, paired
from longtail.readers.infer.times import (
    CLOCK,
    DATE,
    DAY_NUMBER,
    SERIAL_DAY,
    UNREADABLE,
    clock_digits,
    find_patterns,
    looks_like_times,
    parse_times,
)
from longtail.times import DAY

_DATE_ALONE = r"\d{1,5}|(?!\d{5}[.,]|\d{9})[^:]{6,18}|.*[ T]00:00(?::00(?:\.0+)?)?Z?"
_SECONDS_OF_THIS_CENTURY = r"1\d{9}(?:\d{3})?(?:\.\d+)?"
_WEEKDAYS = 7


def choose_time(cast: Casting) -> None:
    """Take the one column that its name proposes. A choice among several waits for `complete_time`."""
    if "time" not in cast.roles and len(columns := _named_times(cast)) == 1:
        cast.give("time", columns)


def complete_time(cast: Casting) -> None:
    """Once users and items are known, the events' times can be told from other dates."""
    if "time" not in cast.roles:
        columns = _named_times(cast) or _unnamed_dates(cast)
        cast.give("time", _earliest(cast, columns) or columns)
    if "time" not in cast.roles:
        _ask_about_times(cast)
    time = cast.roles.get("time")
    if time is None or "clock" in cast.roles or cast.sample.share(time, _DATE_ALONE) < 1:
        return
    clocks = [c for c in cast.free() if holds_clocks(cast, c) and not cast.describes(c, "item")]
    if named := [column for column in clocks if cast.is_named(column, names.CLOCK)]:
        cast.give("clock", named)
    elif unknown := [column for column in clocks if not cast.is_named(column, names.DURATION)]:
        cast.ask(f"the column {cast.label(unknown[0])} may hold the time of day", "clock", [*unknown, None])


def holds_clocks(cast: Casting, column: int) -> bool:
    """Bare digits such as 930 need a clock's name, and enough rows to show that no minute passes 59."""
    if cast.sample.share(column, CLOCK) > 0.9:
        return True
    if not cast.is_named(column, names.CLOCK) or cast.sample.rows < ENOUGH_ROWS:
        return False
    digits = clock_digits(cast.sample.cells(column))
    return digits > 2 or (digits == 2 and cast.is_named(column, r"\w*hour\w*"))


def _named_times(cast: Casting) -> list[int]:
    def holds_times(column: int) -> bool:
        return looks_like_times(cast.sample.cells(column)) or cast.sample.share(column, SERIAL_DAY) == 1

    def is_no_clock(column: int) -> bool:
        return cast.sample.share(column, CLOCK) <= 0.9

    return (
        cast.best_named(names.TIME, is_no_clock)
        or cast.best_named(names.LIKELY_TIME, holds_times)
        or cast.best_named(names.DATED, is_no_clock)
    )


def _is_attribute(cast: Casting, column: int) -> bool:
    """A date that each item or each user has one of, such as a release or a birthday, is no event's.

    A user who came only once has one date in either case, so users must come back for this to show.
    """
    sample, users = cast.sample, cast.sample.codes(cast.roles.get("user"))
    order = cast.roles.get("order")
    visits = np.cumsum(np.diff(users, prepend=-1) != 0) if order is None else sample.codes(order)
    come_back = distinct(paired(visits, users)[users >= 0]) >= 1.5 * distinct(users)
    return sample.rows >= ENOUGH_ROWS and cast.describes(column, "item", *["user"] * come_back)


def _unnamed_times(cast: Casting) -> list[int]:
    return [c for c in cast.free() if looks_like_times(cast.sample.cells(c)) and not _is_attribute(cast, c)]


def _unnamed_dates(cast: Casting) -> list[int]:
    """Return no column unless one of them surely belongs to the events."""
    columns = [column for column in _unnamed_times(cast) if not cast.is_named(column, names.OTHER_TIME)]
    columns = [column for column in columns if cast.sample.share(column, DATE) > 0.9]
    return [] if all(cast.describes(column, "user", "item") for column in columns) else columns


def _earliest(cast: Casting, columns: list[int]) -> list[int]:
    """An event comes before its approval, its upload or its due date. Return no column if none is first."""
    if len(columns) < 2 or cast.sample.rows < ENOUGH_ROWS:
        return []
    times = {}
    for column in (column for column in columns if not _is_attribute(cast, column)):
        try:
            patterns = find_patterns(cast.header[column], cast.sample.cells(column))
        except Doubt:
            return []
        found = parse_times(pa.array(cast.sample.columns[column][:SAMPLE_ROWS], pa.string()), patterns)
        known = found > UNREADABLE
        # A date alone counts as the end of its day, so that it gives way to an exact time on that day.
        times[column] = np.where(known, found + (0 if (found[known] % DAY).any() else DAY - 1), np.inf)
    return [
        column
        for column, own in times.items()
        if np.isfinite(own).all()
        and cast.varies_by_event(column)
        and all((own <= other).mean() >= 0.95 for other in times.values())
    ][:1]


def _ask_about_times(cast: Casting) -> None:
    def may_be_times(column: int) -> bool:
        if cast.is_named(column, names.OTHER_TIME):
            return cast.varies_by_event(column)
        if cast.sample.share(column, DATE) > 0.9:
            return True
        is_id = cast.is_named(column, names.ANY_ID) or cast.describes(column, "user", "item")
        return not is_id and cast.sample.share(column, _SECONDS_OF_THIS_CENTURY) > 0.9

    def counts_days(column: int) -> bool:
        are_numbers = cast.sample.share(column, DAY_NUMBER) == 1
        return are_numbers and cast.sample.distinct(column) > _WEEKDAYS and cast.varies_by_event(column)

    days = cast.named([names.DAY], counts_days)
    if days and cast.named(["month"]):
        cause = f"the date is split over several columns, such as {cast.label(days[0])}"
        cast.ask(cause, "time", [None], "input.time_column to a column that joins them")
    elif columns := [*filter(may_be_times, _unnamed_times(cast)), *days]:
        cast.ask(f"the column {cast.label(columns[0])} may hold the events' times", "time", [*columns, None])
