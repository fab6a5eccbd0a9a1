"""Which columns say when an event happened."""

from longtail.readers.infer import names
from longtail.readers.infer.casting import Casting
from longtail.readers.infer.times import CLOCK, DATE, SERIAL_DAY, looks_like_times

_DATE_ALONE = r"\d{5}|(?!\d{5}[.,])[^:]{6,18}|.*[ T]00:00(?::00(?:\.0+)?)?Z?"
_SECONDS_OF_THIS_CENTURY = r"1\d{9}(?:\d{3})?(?:\.\d+)?"


def choose_time(cast: Casting) -> None:
    def holds_times(column: int) -> bool:
        return looks_like_times(cast.sample.cells(column)) or cast.sample.share(column, SERIAL_DAY) == 1

    def is_no_clock(column: int) -> bool:
        return not _holds_clocks(cast, column)

    proposals = ((names.TIME, is_no_clock), (names.LIKELY_TIME, holds_times), (names.DATED, is_no_clock))
    for patterns, fits in proposals:
        for rank in cast.proposed(patterns, fits)[:1] if "time" not in cast.roles else ():
            cast.give("time", rank)


def complete_time(cast: Casting) -> None:
    """Once users and items are known, find a time that no name proposes, and the clock time beside a date."""
    if "time" not in cast.roles:
        _choose_unnamed_time(cast)
    time = cast.roles.get("time")
    if time is None or "clock" in cast.roles or cast.sample.share(time, _DATE_ALONE) < 1:
        return
    if cast.sample.share(time, r"\d{9,}(?:\.\d+)?") > 0.5:
        return
    clocks = [c for c in cast.free() if _holds_clocks(cast, c) and not _describes(cast, c, "item")]
    named = [column for column in clocks if cast.is_named(column, names.CLOCK)]
    if named:
        cast.give("clock", named)
    elif unknown := [column for column in clocks if not cast.is_named(column, names.DURATION)]:
        cast.ask(f"the column {cast.label(unknown[0])} may hold the time of day", "clock", [*unknown, None])


def _choose_unnamed_time(cast: Casting) -> None:
    """A date that each user or each item has one of, such as a birthday or a release, is no event's."""
    sample, dates, others = cast.sample, [], []
    for column in cast.free():
        if not looks_like_times(sample.cells(column)) or any(
            _describes(cast, column, r) for r in ("user", "item")
        ):
            continue
        if cast.is_named(column, names.OTHER_TIME):
            if all(sample.varies_within(column, cast.roles.get(role)) for role in ("user", "item")):
                others.append(column)
        elif sample.share(column, DATE) > 0.9:
            dates.append(column)
        elif sample.share(column, _SECONDS_OF_THIS_CENTURY) > 0.9 and not cast.is_named(column, names.ANY_ID):
            others.append(column)
    if dates:
        cast.give("time", dates)
    elif others:
        cast.ask(f"the column {cast.label(others[0])} may hold the events' times", "time", [*others, None])


def _describes(cast: Casting, column: int, role: str) -> bool:
    return cast.sample.distinct(column) > 1 and cast.sample.determines(cast.roles.get(role), column)


def _holds_clocks(cast: Casting, column: int) -> bool:
    return cast.sample.share(column, CLOCK) > 0.9
