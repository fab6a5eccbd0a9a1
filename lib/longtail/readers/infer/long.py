"""How a file with one row for each event is read."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import TypeVar

import numpy as np
import pyarrow as pa
from pydantic import ValidationError

from longtail.errors import InputError
from longtail.readers.formats.json_lines import JsonLines
from longtail.readers.formats.table import SAMPLE_ROWS, Row, Table
from longtail.readers.ids import refuse_float_ids
from longtail.readers.infer import names
from longtail.readers.infer.casting import Casting
from longtail.readers.infer.doubts import Choice, Doubt, Doubts, refuse_with_tried_advice
from longtail.readers.infer.item_lists import find_item_separator
from longtail.readers.infer.order_column import reuses_order_ids
from longtail.readers.infer.roles import ROLES, find_roles
from longtail.readers.infer.shapes import ENOUGH_ROWS, Sample
from longtail.readers.infer.times import UNREADABLE, clock_digits, find_patterns, parse_times, with_any_clock
from longtail.readers.infer.user_column import GUESTS
from longtail.readers.infer.values import ValueRule, find_rule
from longtail.readers.reading import Reading, layout_of
from longtail.readers.settings import InputSettings

FLOAT_ADVICE = "set input.float_ids=integer or keep"
_LONG_LOOK_CELLS = 300_000

Finding = TypeVar("Finding")


@dataclass(frozen=True)
class Long:
    """The file has one row for each event, or for each list of items."""

    table: Table
    rule: ValueRule
    drop_point: bool
    roles: dict[str, int]
    """This gives the column of each role that the file has. Without `user`, all rows are guests'."""
    time_patterns: tuple[str, ...]
    guests: tuple[str, ...]
    max_bad_share: float
    reuses_order_ids: bool = False
    item_separator: str | None = None
    clock_digits: int = 0
    reading: Reading | None = None
    """Only a file that names its own columns has one."""

    @classmethod
    def plain(cls, table: Table, roles: dict[str, int], settings: InputSettings) -> "Long":
        """Return the layout of a file in which each row counts once, and no cell needs a rule."""
        guests, drop_point = (*GUESTS, *(settings.guests or ())), settings.float_ids == "integer"
        return cls(table, ValueRule("presence"), drop_point, roles, (), guests, settings.max_bad_share)

    @property
    def time(self) -> int | None:
        return self.roles.get("time")

    def __repr__(self) -> str:
        # A lake knows a file by this text, so what a file does not use must leave no trace in it.
        always = ("table", "rule", "drop_point", "roles", "time_patterns", "guests")
        shown = {
            name: getattr(self, name)
            for name in (*always, "reuses_order_ids", "item_separator", "clock_digits")
        }
        shown["members"] = getattr(getattr(self.table, "file", None), "members", ())
        return f"Long({', '.join(f'{n}={value!r}' for n, value in shown.items() if value or n in always)})"


def find_long(table: Table, settings: InputSettings, readings: Sequence[Reading]) -> Long:
    """Shapes need a long look at the rows. A known layout gets one only if a short look leaves doubts."""
    header, omits_blanks = table.header, isinstance(table, JsonLines)
    kept = next((reading for reading in readings if reading.fits(header, omits_blanks)), None)
    kept = None if settings.columns or not any(header) else kept
    along = _item_column_by_name(header, settings)
    if kept and not kept.is_guess:
        layout, doubts = _attempt(table, Sample.of_rows(table.sample(along=along)), settings, kept)
        if layout and not doubts:
            return layout
    sample = Sample.of_rows(table.sample(max(_LONG_LOOK_CELLS // max(len(header), 6), SAMPLE_ROWS), along))
    if kept and kept.is_guess and sample.rows >= ENOUGH_ROWS and kept.fits(header):
        # One date can settle whether the day comes first. All else was decided by names alone.
        kept = Reading(layout=kept.layout, roles={}, ignored=(), time_patterns=kept.time_patterns)
    layout, doubts = _attempt(table, sample, settings, kept)
    lost_users = not kept and any(reading.fits(header, omits_blanks=True) for reading in readings)
    if lost_users and layout and "user" not in layout.roles and not settings.user_column:
        doubts.append(Doubt("lacks the user column that earlier such files had", [{"user_column": "none"}]))
    refuse_with_tried_advice(doubts, partial(_doubts_after, table, sample, settings, kept))
    assert layout
    return layout


def _item_column_by_name(header: Sequence[str], settings: InputSettings) -> int | None:
    """If this column holds lists, the sample gets a row for each of their elements."""
    if settings.item_column:
        with suppress(InputError):
            return names.position(header, settings.item_column, "")
    patterns = (*names.ITEM, *names.ITEM_NAME, *names.OTHER_ID)
    others = [index for index, name in enumerate(header) if not names.is_named(name, *names.USER)]
    nested = [index for index in others if "[]" in header[index]]
    found = names.candidates(header, names.SURE_ITEM, nested) or names.candidates(header, patterns, others)
    return next(iter(found), None)


def _doubts_after(
    table: Table, sample: Sample, settings: InputSettings, kept: Reading | None, choice: Choice
) -> Doubts | None:
    """Try some settings on the sample. Return None if they are refused, or leave most rows unreadable."""
    try:
        layout, doubts = _attempt(table, sample, settings.with_choice(choice), kept)
    except (InputError, ValidationError):
        return None
    if layout and not doubts:
        cells = {role: pa.array(sample.cells(column), pa.string()) for role, column in layout.roles.items()}
        faults = []
        if "time" in cells:
            faults.append(parse_times(cells["time"], layout.time_patterns) == UNREADABLE)
        if "value" in cells and layout.rule.meaning != "events":
            with doubts.noting():
                values, _, unrated = layout.rule.parse(cells["value"])
                faults.append(np.isnan(values) & ~unrated)
        if any(2 * fault.sum() > len(fault) for fault in faults):
            return None
    return doubts


def _attempt(
    table: Table, sample: Sample, settings: InputSettings, kept: Reading | None
) -> tuple[Long | None, Doubts]:
    """Return the layout that these settings give the sample, and what is in doubt about it."""
    try:
        cast = find_roles(table.header, sample, settings, kept)
    except Doubt as doubt:
        return None, Doubts([doubt])
    roles = {role: column for role in ROLES if (column := cast.roles.get(role)) is not None}

    def kept_for(role: str) -> Reading | None:
        """What is kept about a column holds only while that column has the role."""
        return kept if kept and role in roles and kept.roles.get(role) == table.header[roles[role]] else None

    layout = Long.plain(table, roles, settings)
    with cast.doubts.noting():
        layout = replace(layout, rule=_value_rule(cast, getattr(table, "separator", None), kept_for("value")))
    with cast.doubts.noting():
        layout = replace(layout, time_patterns=_time_patterns(cast, kept))
    with cast.doubts.noting():
        layout = replace(layout, item_separator=_item_separator(cast, kept_for("item")))
    for role in sorted({"user", "item"} & roles.keys()) if settings.float_ids is None else ():
        with cast.doubts.noting():
            refuse_float_ids(sample.columns[roles[role]][:SAMPLE_ROWS], FLOAT_ADVICE)
    if "clock" in roles:
        known = kept.clock_digits if kept else 0
        digits = settings.clock_digits or known or clock_digits(sample.cells(roles["clock"]))
        layout = replace(layout, clock_digits=digits)
    if "item" not in roles:
        return None, cast.doubts
    used = {role: c for role, c in roles.items() if role != "quantity" or layout.rule.meaning == "events"}
    layout = replace(layout, roles=used, reuses_order_ids=_reuses_order_ids(cast, kept_for("order")))
    return replace(layout, reading=_reading(layout, cast, kept)), cast.doubts


def _value_rule(cast: Casting, separator: str | None, kept: Reading | None) -> ValueRule:
    if (value := cast.roles.get("value")) is None:
        return ValueRule("presence")
    settings, columns, item = cast.settings, cast.sample.columns, cast.roles.get("item")
    meaning = kept.meaning if kept and not (settings.events or settings.worded_ratings) else None
    # A login or another event without an item needs no weight.
    cells = columns[value] if item is None else list(compress(columns[value], columns[item]))
    rule = _at_first_look(
        lambda some: find_rule(cast.header[value], some, separator, settings, meaning), cells
    )
    is_of_orders = cast.roles.get("order") is not None and rule.meaning == "numbers" and not meaning
    return (
        replace(rule, meaning="counts") if is_of_orders and cast.sample.share(value, "[12]") > 0.5 else rule
    )


def _time_patterns(cast: Casting, kept: Reading | None) -> tuple[str, ...]:
    if cast.settings.time_format:
        return with_any_clock(cast.settings.time_format)
    if (time := cast.roles.get("time")) is None:
        return ()
    find = partial(find_patterns, cast.header[time], known=kept.time_patterns if kept else ())
    return _at_first_look(find, cast.sample.columns[time])


def _item_separator(cast: Casting, kept: Reading | None) -> str | None:
    if stated := cast.settings.item_separator:
        return None if stated == "none" else stated
    if kept:
        return kept.item_separator
    item = cast.roles.get("item")
    return None if item is None else find_item_separator(cast.header[item], cast.sample.cells(item))


def _reuses_order_ids(cast: Casting, kept: Reading | None) -> bool:
    if (order := cast.roles.get("order")) is None:
        return False
    if cast.settings.order_ids:
        return cast.settings.order_ids == "reused"
    if kept and kept.reuses_order_ids is not None:
        return kept.reuses_order_ids
    return reuses_order_ids(cast, order)


def _at_first_look(find: Callable[[Row], Finding], cells: Row) -> Finding:
    """The first rows may all be of one day, or of one kind of event. More rows can settle such doubts."""
    with suppress(InputError):
        return find(cells[:SAMPLE_ROWS])
    return find(cells)


def _reading(layout: Long, cast: Casting, kept: Reading | None) -> Reading | None:
    header, settings, sample = layout.table.header, cast.settings, cast.sample
    if settings.columns or not any(header):
        return None
    if kept and not set(kept.roles.values()) <= set(header):
        return kept
    found = {r: c for r, c in layout.roles.items() if not getattr(settings, f"{r}_column")}
    # Once a setting is taken away, the columns that it displaced must be free again.
    is_stated = any(getattr(settings, f"{role}_column") for role in ROLES)
    displaced = layout_of(header) if is_stated else ()
    unused = [c for c in range(len(header)) if c not in layout.roles.values() and sample.filled(c)]
    has_orders = sample.filled(found.get("order")) > 0 or (kept and kept.reuses_order_ids is not None)
    has_values = sample.filled(found.get("value")) > 0 or (kept and kept.meaning)
    return Reading(
        layout=layout_of(header),
        roles={role: header[column] for role, column in found.items()},
        ignored=tuple(header[c] for c in sorted({*unused, *cast.ignored}) if header[c] not in displaced),
        meaning=layout.rule.meaning if has_values and not settings.worded_ratings else None,
        time_patterns=layout.time_patterns or (kept.time_patterns if kept else ()),
        clock_digits=layout.clock_digits,
        reuses_order_ids=layout.reuses_order_ids if has_orders and not settings.order_ids else None,
        item_separator=layout.item_separator,
        is_guess=sample.rows < ENOUGH_ROWS and (not kept or kept.is_guess),
    )
