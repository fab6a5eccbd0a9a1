"""A layout says how one ratings file will be read. Two files with the same `repr` are read alike."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import pyarrow as pa
from pydantic import ValidationError

from longtail.errors import InputError
from longtail.readers.files import Found
from longtail.readers.formats.delimited import Blocks, Delimited
from longtail.readers.formats.detect import differs_from_data, open_table
from longtail.readers.formats.json_cells import with_json_cells
from longtail.readers.formats.json_lines import JsonLines
from longtail.readers.formats.listing import Listing, evident_listing
from longtail.readers.formats.table import SAMPLE_ROWS, Row, Table
from longtail.readers.ids import refuse_float_ids
from longtail.readers.infer import id_columns, matrix, names
from longtail.readers.infer.casting import Casting
from longtail.readers.infer.doubts import Choice, Doubt, Doubts, refuse_with_tried_advice
from longtail.readers.infer.item_lists import find_item_separator
from longtail.readers.infer.roles import ROLES, find_roles, is_ratings_header
from longtail.readers.infer.shapes import Sample
from longtail.readers.infer.times import (
    UNREADABLE,
    find_patterns,
    looks_like_times,
    parse_times,
    with_any_clock,
)
from longtail.readers.infer.values import ValueRule, find_rule
from longtail.readers.reading import Reading, layout_of
from longtail.readers.settings import InputSettings

_FLOAT_ADVICE = "set input.float_ids=integer or keep"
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
    reading: Reading | None = None
    """Only a file that names its own columns has one."""

    @property
    def time(self) -> int | None:
        return self.roles.get("time")

    def __repr__(self) -> str:
        # A lake knows a file by this text, so what a file does not use must leave no trace in it.
        always = ("table", "rule", "drop_point", "roles", "time_patterns", "guests")
        shown = {name: getattr(self, name) for name in (*always, "reuses_order_ids", "item_separator")}
        shown["members"] = getattr(getattr(self.table, "file", None), "members", ())
        return f"Long({', '.join(f'{n}={value!r}' for n, value in shown.items() if value or n in always)})"


@dataclass(frozen=True)
class Wide:
    """The file is a matrix. Rows or columns without labels are numbered from 1."""

    table: Table
    rule: ValueRule
    drop_point: bool
    users_in_rows: bool
    row_labels: bool
    columns: tuple[int, ...]
    """The column of row labels, if there is one, is followed by the columns of ratings."""
    max_bad_share: float = field(repr=False)


Layout = Long | Wide


@contextmanager
def blaming(name: object) -> Iterator[None]:
    """Put a file's name in front of the complaints about it."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error) if str(error).startswith(f"{name}: ") else f"{name}: {error}") from None


def find_layout(found: Found, settings: InputSettings, kept: Sequence[Reading] = ()) -> Layout | None:
    """Return None if the file has no rows. A file whose layout has a `kept` reading is read that way."""
    with blaming(found.location):
        if (table := _open(found, settings)) is None:
            return None
        shape: str | None = settings.layout
        if isinstance(table, Delimited) and not isinstance(table, Blocks):
            if not (shape or settings.columns or is_ratings_header(list(table.names), settings)):
                shape = evident_listing(table)
            if shape in ("baskets", "user_lists"):
                return _listed(table, shape == "baskets", settings)
        elif shape in ("baskets", "user_lists"):
            raise InputError(f"input.layout={shape} is for delimited text")
        if not (rows := table.sample()):
            for row in (row for batch in table.batches([0]) for row in batch.malformed):
                raise InputError(f"row {row.row}: {row.reason}; check input.separator and input.header")
            return None
        shape = shape or (None if settings.columns else matrix.evident_layout(table.names, rows))
        if shape not in (None, "long"):
            return _wide(replace(table, constants=()), rows, shape == "users_by_items", settings)
        return _long(table if settings.columns else with_json_cells(table, rows), settings, kept)


def _open(found: Found, settings: InputSettings) -> Table | None:
    if not found.table:
        roles = (*names.USER, *names.ITEM, *names.VALUE)
        found = replace(found, partitions=tuple(p for p in found.partitions if names.is_named(p[0], *roles)))
    if settings.layout not in (None, "long"):
        return open_table(found, settings, "input", lambda row: False, matrix.has_column_labels)

    def is_other_header(first: Row, below: list[Row]) -> bool:
        return differs_from_data(first, below) or bool(matrix.evident_layout(first, below))

    return open_table(found, settings, "input", lambda row: is_ratings_header(row, settings), is_other_header)


def _listed(table: Delimited, are_baskets: bool, settings: InputSettings) -> Long:
    listing = Listing.of(table, are_baskets, settings.header)
    roles = {"item": 1, "order": 0} if are_baskets else {"user": 0, "item": 1}
    guests, drop_point = (*id_columns.GUESTS, *(settings.guests or ())), settings.float_ids == "integer"
    return Long(listing, ValueRule("presence"), drop_point, roles, (), guests, settings.max_bad_share)


def _long(table: Table, settings: InputSettings, readings: Sequence[Reading]) -> Long:
    """Shapes need a long look at the rows. A known layout gets one only if a short look leaves doubts."""
    header, omits_blanks = table.header, isinstance(table, JsonLines)
    kept = next((reading for reading in readings if reading.fits(header, omits_blanks)), None)
    kept = None if settings.columns or not any(header) else kept
    along = _item_column_by_name(header, settings)
    if kept:
        layout, doubts = _attempt(table, Sample.of_rows(table.sample(along=along)), settings, kept)
        if layout and not doubts:
            return layout
    sample = Sample.of_rows(table.sample(max(_LONG_LOOK_CELLS // max(len(header), 6), SAMPLE_ROWS), along))
    layout, doubts = _attempt(table, sample, settings, kept)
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
    return next(
        iter(names.candidates(header, names.SURE_ITEM, nested) or names.candidates(header, patterns, others)),
        None,
    )


def _doubts_after(
    table: Table, sample: Sample, settings: InputSettings, kept: Reading | None, choice: Choice
) -> Doubts | None:
    """Try some settings on the sample. Return None if they are refused, or leave most rows unreadable."""
    try:
        told = InputSettings.model_validate(settings.model_dump() | dict(choice))
        layout, doubts = _attempt(table, sample, told, kept)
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
                faults.append((values != values) & ~unrated)
        if any(2 * fault.sum() > len(fault) for fault in faults):
            return None
    return doubts


def _attempt(
    table: Table, sample: Sample, settings: InputSettings, kept: Reading | None
) -> tuple[Long | None, Doubts]:
    try:
        cast = find_roles(table.header, sample, settings, kept)
    except Doubt as doubt:
        return None, Doubts([doubt])
    roles = {role: column for role in ROLES if (column := cast.roles.get(role)) is not None}
    header, cells, doubts = cast.header, sample.columns, cast.doubts

    def is_kept(role: str) -> bool:
        return kept is not None and role in roles and kept.roles.get(role) == table.header[roles[role]]

    rule, separator = ValueRule("presence"), None
    patterns = with_any_clock(settings.time_format) if settings.time_format else ()
    if "value" in roles:
        with doubts.noting():
            is_stated = settings.events or settings.worded_ratings
            meaning = kept.meaning if kept and is_kept("value") and not is_stated else None
            items = cells[roles.get("item", roles["value"])]
            values = [cell for cell, item in zip(cells[roles["value"]], items, strict=True) if item]
            name, mark = header[roles["value"]], getattr(table, "separator", None)
            rule = _at_first_look(lambda some: find_rule(name, some, mark, settings, meaning), values)
            if rule.meaning == "numbers" and "order" in roles and sample.share(roles["value"], "[12]") > 0.5:
                rule = replace(rule, meaning="counts")
    if "time" in roles and not patterns:
        with doubts.noting():
            find = partial(find_patterns, header[roles["time"]], known=kept.time_patterns if kept else ())
            patterns = _at_first_look(find, cells[roles["time"]])
    if settings.item_separator:
        separator = None if settings.item_separator == "none" else settings.item_separator
    elif kept and is_kept("item"):
        separator = kept.item_separator
    elif "item" in roles:
        with doubts.noting():
            separator = find_item_separator(header[roles["item"]], sample.cells(roles["item"]))
    for role in sorted({"user", "item"} & roles.keys()) if settings.float_ids is None else ():
        with doubts.noting():
            refuse_float_ids(cells[roles[role]][:SAMPLE_ROWS], _FLOAT_ADVICE)
    if "item" not in roles:
        return None, doubts
    if settings.order_ids:
        reused = settings.order_ids == "reused"
    elif kept and is_kept("order") and kept.reuses_order_ids is not None:
        reused = kept.reuses_order_ids
    else:
        reused = id_columns.reuses_order_ids(cast)
    used = {role: column for role, column in roles.items() if role != "quantity" or rule.meaning == "events"}
    guests, drop_point = (*id_columns.GUESTS, *(settings.guests or ())), settings.float_ids == "integer"
    layout = Long(
        table,
        rule,
        drop_point,
        used,
        patterns,
        guests,
        settings.max_bad_share,
        reused and "order" in used,
        separator,
    )
    return replace(layout, reading=_reading(layout, cast, kept)), doubts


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
    unused = [
        c
        for c in range(len(header))
        if c in cast.ignored or (c not in layout.roles.values() and sample.filled(c))
    ]
    has_orders = sample.filled(found.get("order")) > 0 or (kept and kept.reuses_order_ids is not None)
    has_values = sample.filled(found.get("value")) > 0 or (kept and kept.meaning)
    return Reading(
        layout=layout_of(header),
        roles={role: header[column] for role, column in found.items()},
        ignored=tuple(header[column] for column in unused if header[column] not in displaced),
        meaning=layout.rule.meaning if has_values and not settings.worded_ratings else None,
        time_patterns=layout.time_patterns or (kept.time_patterns if kept else ()),
        reuses_order_ids=layout.reuses_order_ids if has_orders and not settings.order_ids else None,
        item_separator=layout.item_separator,
    )


def _wide(table: Table, rows: list[Row], users_in_rows: bool, settings: InputSettings) -> Wide:
    header, setting = table.names, "user_column" if users_in_rows else "item_column"
    # A form's export starts with the time of each answer, and may have both a name and an address.
    times = [i for i, name in enumerate(header) if names.is_named(name, names.TIME[0], "date|time")]
    columns = [i for i in range(len(header)) if i not in times or not looks_like_times([r[i] for r in rows])]
    if told := getattr(settings, setting):
        columns = list(dict.fromkeys([names.position(header, told, f"input.{setting}"), *columns]))
    columns[1:] = [index for index in columns[1:] if not names.is_named(header[index], names.RESPONDENT)]
    rows = [[row[index] for index in columns] for row in rows]
    codes = matrix.unrated_codes([cell for row in rows for cell in row[1:]][:20_000], settings)
    if not told and settings.row_labels is not True and matrix.starts_with_counts(rows, codes):
        columns, rows = columns[1:], [row[1:] for row in rows]
    header = tuple(header[index] for index in columns)
    row_labels = bool(told) or matrix.has_row_labels(header, rows, settings)
    if repeated := [name for name, count in Counter(header[row_labels:]).items() if name and count > 1]:
        raise InputError(f"two columns are labelled {repeated[0]!r}; rename one, or set input.header=false")
    cells = [cell for row in rows for cell in row[row_labels:]][:20_000]
    if not cells:
        raise InputError("has labels but no ratings; check input.separator")
    if settings.zero_unrated is None and settings.feedback != "implicit" and 0 not in codes:
        matrix.refuse_doubtful_zeros(cells)
    if row_labels and settings.float_ids is None:
        refuse_float_ids((row[0] for row in rows), _FLOAT_ADVICE)
    rule = replace(find_rule("", cells, getattr(table, "separator", None), settings), unrated=codes)
    drop_point = settings.float_ids == "integer"
    return Wide(table, rule, drop_point, users_in_rows, row_labels, tuple(columns), settings.max_bad_share)
