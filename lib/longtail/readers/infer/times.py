"""Times become UTC milliseconds. A time without a zone is UTC."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import matches, to_numpy
from longtail.readers.formats.table import as_text
from longtail.readers.infer import names
from longtail.readers.infer.doubts import Doubt
from longtail.readers.infer.numbers import filled, is_missing, parse_numbers
from longtail.times import DAY, NO_TIME

UNREADABLE = NO_TIME + 1
SPREADSHEET_DAYS = "spreadsheet days"
SERIAL_DAY = r"[345]\d{4}([.,]\d+)?"
DAY_NUMBERS = "day numbers"
DAY_NUMBER = r"\d{1,4}|[12]\d{4}"

CLOCK = (
    r"(?:1899-12-3[01][ T])?(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d(?:\.\d+)?))? ?(?P<half>[AaPp][Mm])?"
)
"""A time of day. Spreadsheets may put their day 0 in front of it."""

_YEAR_2200 = 7_258_118_400_000
_DAY_OF_1970 = {SPREADSHEET_DAYS: 25_569, DAY_NUMBERS: 0}
_CLOCKS = ("", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p")
_TWO_WAY = [(f"%d{mark}%m{mark}{year}", f"%m{mark}%d{mark}{year}") for mark in "/-" for year in ("%y", "%Y")]
_ONE_WAY = ("%d.%m.%y", "%d.%m.%Y", "%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d-%b-%y", "%d-%b-%Y", "%b %d, %Y")
_WORDED = ("%b %d %Y", "%a %b %d %Y", "%a, %d %b %Y")
_WHOLE = ("%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Y", "%a, %d %b %Y %H:%M:%S %z")
DATE = (
    r"(?:\d{4}|\d\d?)([-/. ])\w{1,9}\1(?:\d{4}|\d\d)(?:[ T].*)?"
    r"|(?i:(?:\w{3,9},? )?(?:\d\d? )?"
    r"(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]* \d.*(?:19|20)\d\d.*)"
)
"""A date with its year, in figures or with the month's name."""
_COMPACT = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d"


def looks_like_times(cells: Sequence[str]) -> bool:
    """Return whether most cells are dates, or counts from 1970 that land after 1980."""
    cells = filled(cells)
    pattern = rf"(?:[3-9]\d{{8}}|\d{{10,19}})(?:\.\d+)?$|{_COMPACT}$"
    pattern += r"|\d{1,4}([-/. ])\w{1,3}\3\d{1,4}|\w{3} \d+, "
    dated = sum(bool(re.match(pattern, cell) or re.fullmatch(DATE, cell)) for cell in cells)
    return bool(cells) and dated >= 0.6 * len(cells)


def with_any_clock(pattern: str) -> tuple[str, ...]:
    """Return a usual pattern of the day with each form of the clock, or any other pattern alone."""
    days = (*(day for both in _TWO_WAY for day in both), *_ONE_WAY, *_WORDED)
    families = (tuple(day + clock for clock in _CLOCKS) for day in days)
    return next((family for family in families if pattern in family), (pattern,))


def find_patterns(name: str, cells: Sequence[str], known: tuple[str, ...] = ()) -> tuple[str, ...]:
    """Return the strptime patterns that a column needs. ISO times and counts from 1970 need none.

    The `known` patterns of earlier files settle whether the day or the month is first.
    """
    cells = filled(cells)
    if not cells:
        return ()
    for digits, pattern in (("", "%Y%m%d"), (r"[0-2]\d([0-5]\d){2}", "%Y%m%d%H%M%S")):
        if sum(bool(re.fullmatch(_COMPACT + digits, cell)) for cell in cells) >= 0.9 * len(cells):
            return (pattern,)
    if all(re.fullmatch(SERIAL_DAY, cell) for cell in cells) and (
        re.search("date|(?:ed.?|_)(?:at|on)$", name.lower()) or not all(map(str.isdigit, cells))
    ):
        return (SPREADSHEET_DAYS,)
    if names.is_named(name, names.DAY, r"\w*date") and all(re.fullmatch(DAY_NUMBER, cell) for cell in cells):
        return (DAY_NUMBERS,)
    text = pa.array(cells, pa.string())

    def readable(patterns: tuple[str, ...]) -> int:
        return int((parse_times(text, patterns) > UNREADABLE).sum())

    if readable(()) >= len(cells) / 2:
        return ()
    for days in (*_TWO_WAY, *((day,) for day in (*_ONE_WAY, *_WORDED, *_WHOLE))):
        options = [with_any_clock(day) for day in days]
        counts = [readable(patterns) for patterns in options]
        if max(counts) < len(cells) / 2:
            continue
        if counts.count(max(counts)) > 1:
            if known in options:
                return known
            clock = max(_CLOCKS, key=lambda clock: readable((days[0] + clock,)))
            choices = [{"time_format": day + clock} for day in days]
            raise Doubt(f"the date {cells[0]!r} may have the day or the month first", choices)
        return options[counts.index(max(counts))]
    raise Doubt(
        f"the time {cells[0][:40]!r} in column {name!r} has no known form",
        otherwise="input.time_format, or input.time_column=none",
    )


def clock_digits(cells: Sequence[str]) -> int:
    """Return 2, 4 or 6 if the cells are times of day as HH, HHMM or HHMMSS, or else 0. `930` is `0930`."""
    longest = max(map(len, cells), default=0)
    digits = longest + longest % 2
    are_clocks = all(re.fullmatch(r"(?:[01]\d|2[0-3])(?:[0-5]\d){0,2}", cell.zfill(digits)) for cell in cells)
    return digits if are_clocks else 0


def with_clock(days: np.ndarray, column: pa.Array, digits: int) -> np.ndarray:
    """Add the times of day in `column` to parsed dates. Where that is blank, the date stands alone."""
    text = pc.utf8_trim_whitespace(as_text(column).fill_null(""))
    if digits:
        full = pc.utf8_rpad(pc.utf8_lpad(text, digits, "0"), 6, "0")
        with_colons = pc.replace_substring_regex(full, r"^(..)(..)(..)$", r"\1:\2:\3")
        text = pc.if_else(matches(text, rf"^\d{{1,{digits}}}$"), with_colons, text)
    parts = pc.extract_regex(text, f"^{CLOCK}$")
    hour, minute, second, half = (pc.struct_field(parts, [field]).fill_null("") for field in range(4))
    hours, minutes, seconds = (np.nan_to_num(parse_numbers(part)) for part in (hour, minute, second))
    hours = np.where(matches(half, "."), hours % 12 + 12 * matches(half, "(?i)p"), hours)
    elapsed = np.round((hours * 3600 + minutes * 60 + seconds) * 1000).astype(np.int64)
    is_unreadable = to_numpy(parts.is_null()) & ~is_missing(text)
    return np.select([days <= UNREADABLE, is_unreadable], [days, UNREADABLE], days + elapsed)


def parse_times(column: pa.Array, patterns: Sequence[str] = ()) -> np.ndarray:
    """Return int64, with `NO_TIME` where a cell is blank and `UNREADABLE` where it holds something else."""
    kind = column.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return _milliseconds(column)
    if pa.types.is_integer(kind) and not patterns and not column.null_count:
        return _from_1970(to_numpy(column))
    text = as_text(column)
    if not patterns:
        for target in (pa.int64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
            with suppress(pa.ArrowInvalid):
                text[:100].cast(target)  # A cast that fails is slow, so try a little first.
                if not text.null_count:
                    return parse_times(text.cast(target))
    text = pc.utf8_trim_whitespace(text)
    times = np.where(is_missing(text), NO_TIME, UNREADABLE)
    for pattern in (*patterns, "iso", *(() if patterns else ("count",))):
        if (left := times == UNREADABLE).any():
            found = _parse(text.filter(left), pattern)
            times[left] = np.where(found == NO_TIME, UNREADABLE, found)
    return times


def _parse(text: pa.Array, pattern: str) -> np.ndarray:
    if pattern == "count":
        return _from_1970(parse_numbers(text))
    if pattern in _DAY_OF_1970:
        return _from_1970(np.round((parse_numbers(text) - _DAY_OF_1970[pattern]) * (DAY / 1000)))
    if pattern == "iso":
        return _iso(text)
    if pattern.endswith(".%f"):
        text, pattern = pc.replace_substring_regex(text, r"\.\d+$", ""), pattern.removesuffix(".%f")
    times = pc.strptime(text, pattern, "ms", error_is_null=True)
    found, pattern = _milliseconds(times).copy(), pattern.replace("%F", "%Y-%m-%d").replace("%D", "%m/%d/%y")
    # Older Arrow rolls 30 February over into March. A pattern with the day spelt out finds such rows.
    early = np.flatnonzero(to_numpy(pc.less(pc.day(times), 5).fill_null(False)))
    for day in (29, 30, 31) if re.search("%[de]", pattern) else ():
        first = pc.strptime(text.take(early), re.sub("%[de]", str(day), pattern), "s", error_is_null=True)
        month = (to_numpy(first) + np.timedelta64(2, "D")).astype("M8[M]")
        found[early[(month + np.timedelta64(day - 1, "D")).astype("M8[M]") > month]] = NO_TIME
    return found


def _iso(text: pa.Array) -> np.ndarray:
    import pandas as pd

    times = np.full(len(text), NO_TIME)
    text = pc.replace_substring_regex(
        pc.replace_substring(pc.utf8_upper(text), ",", "."), " ?(UTC|GMT)$", "Z"
    )
    dated, zoned = matches(text, r"^\d{4}-\d\d-\d\d"), matches(text, r"^.{11}.*[Z+-]")
    # pandas may give a time without a zone the zone of the one before it.
    for rows in (dated & zoned, dated & ~zoned):
        parsed = pd.to_datetime(to_numpy(text.filter(rows)), format="ISO8601", utc=True, errors="coerce")
        times[rows] = _milliseconds(pa.array(parsed))
    return times


def _milliseconds(times: pa.Array) -> np.ndarray:
    zone = getattr(times.type, "tz", None)
    exact = to_numpy(times.cast(pa.timestamp("ms", zone), safe=False).cast(pa.int64()).fill_null(NO_TIME))
    return np.where(exact < _YEAR_2200, exact, UNREADABLE)


def _from_1970(counts: np.ndarray) -> np.ndarray:
    """Read seconds or their fractions down to nanoseconds: their ranges from 1973 to 2200 do not overlap."""
    if counts.dtype.kind == "i" and len(counts) and counts.min() >= 0 and counts.max() < _YEAR_2200 // 1000:
        return counts.astype(np.int64) * 1000
    per_unit = np.select([counts < 1e11, counts < 1e14, counts < 1e17], [1e3, 1.0, 1e-3], 1e-6)
    times = np.floor(counts * per_unit + 0.0009)
    sound = (counts >= 0) & (times < _YEAR_2200)
    return np.where(sound, np.where(sound, times, 0).astype(np.int64), UNREADABLE)
