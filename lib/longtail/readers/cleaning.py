"""A file's rows are sorted into events and rejects."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import one_chunk, to_numpy
from longtail.errors import InputError
from longtail.readers import limits
from longtail.readers.formats.delimited import Delimited
from longtail.readers.formats.table import Batch, Span, as_text
from longtail.readers.ids import check_length, encode_ids, ids_matching, without_point
from longtail.readers.infer.item_lists import split_items
from longtail.readers.infer.layout import Layout, Wide, blaming
from longtail.readers.infer.long import Long
from longtail.readers.infer.names import TOTALS
from longtail.readers.infer.numbers import parse_amounts, parse_numbers
from longtail.readers.infer.times import UNREADABLE, parse_times, with_clock
from longtail.readers.infer.values import DEFAULT_EVENTS, RETURNS, word
from longtail.times import DAY, NO_TIME

REJECTS = pa.schema({"row": pa.int64(), "reason": pa.string(), "text": pa.string(), "user_id": pa.string()})
_TEXT_CHARACTERS = 1000
# No time zone is a day ahead, and a slow clock on this machine gets a few hours more.
_FUTURE_MILLISECONDS = 30 * 3_600_000
_BLANK = r"^(\s*|NULL|\\N|__HIVE_DEFAULT_PARTITION__|\(not set\))$"
_DAMAGED = r"""\x00|^"[^"]*$|^\[?\{["'].*[\]}]$"""
_ABOUT_ITEMS = "|".join(
    name for name, weight in DEFAULT_EVENTS.items() if weight and not name.startswith("pageview")
)


@dataclass(frozen=True)
class Cleaned:
    ratings: pa.Table
    """The columns are user_id, item_id, value, timestamp, event, order_id, event_id, title and row.

    A file with prices also gives `price`: that of one unit, or NaN.

    A guest's id is "". A value is negative for a return and NaN if unrated, and has no event weight in it.
    """
    rejects: pa.Table
    end: int


def clean(layout: Layout, span: Span | None = None, ends_file: bool = True) -> Iterator[Cleaned]:
    """Yield the events and rejects of a file, or of one span of it, a batch at a time."""
    wanted = layout.columns if isinstance(layout, Wide) else list(layout.roles.values())
    good, bad, busiest = 0, 0, Counter[str]()
    with blaming(layout.table.location):
        for batch in layout.table.batches(wanted, span):
            part = (
                _clean_wide(layout, batch)
                if isinstance(layout, Wide)
                else _clean_long(layout, batch, ends_file)
            )
            good, bad = good + len(part.ratings), bad + len(part.rejects)
            if bad > max(limits.BAD_ROWS, good, layout.max_bad_share * (good + bad)):
                row, reason, *_ = part.rejects[:1].to_pylist()[0].values()
                raise InputError(
                    f"{bad:,} of {good + bad:,} rows are bad, more than input.max_bad_share allows; "
                    f"for example row {row}: {reason}"
                )
            users = one_chunk(part.ratings["user_id"])
            counts = np.bincount(to_numpy(users.indices))
            busiest.update({users.dictionary[n].as_py(): counts[n] for n in np.flatnonzero(counts > 5000)})
            for user in (user for user, rows in busiest.items() if user and rows > limits.USER_ROWS):
                raise InputError(
                    f"the user {user!r} is past the limit of {limits.USER_ROWS:,} rows; "
                    f"set input.guests={user!r}"
                )
            yield part


def _ids(layout: Layout, column: pa.Array, blank: Sequence[str] = ()) -> pa.DictionaryArray:
    def respell(ids: pa.Array) -> pa.Array:
        check_length(ids)
        ids = without_point(ids) if layout.drop_point else ids
        is_blank = pc.or_(pc.is_in(ids, pa.array(blank, pa.string())), pc.match_substring_regex(ids, _BLANK))
        return pc.if_else(is_blank, "", ids)

    return encode_ids(column, respell)


def _clean_long(layout: Long, batch: Batch, ends_file: bool) -> Cleaned:
    item = layout.roles["item"]
    if layout.item_separator:
        batch = replace(
            batch, columns=batch.columns | {item: split_items(batch.columns[item], layout.item_separator)}
        )
    batch = batch.along(item)
    count, rule = len(batch.rows), layout.rule
    raw = {"user": pa.repeat("", count)} | {role: batch.columns[i] for role, i in layout.roles.items()}
    users, items = _ids(layout, raw["user"], layout.guests), _ids(layout, raw["item"])
    if "session" in raw:
        sessions = pc.replace_substring_regex(
            as_text(_ids(layout, raw["session"])), "(?s)^(.)", r"session:\1"
        )
        users = encode_ids(pc.if_else(ids_matching(users, "^$"), sessions, as_text(users)))
    times = parse_times(raw["time"], layout.time_patterns) if "time" in raw else np.full(count, NO_TIME)
    if "clock" in raw:
        times = with_clock(times, raw["clock"], layout.clock_digits)
    events = {"user_id": users, "item_id": items, "value": np.ones(count, np.float32), "timestamp": times}
    no_item, no_value, faults = ids_matching(items, "^$"), np.ones(count, bool), _id_faults(users, items)
    ignored = np.zeros(count, bool)
    if rule.meaning == "events":
        rule.refuse_unknown_events(raw["value"].filter(~no_item), layout.max_bad_share)
        events["event"] = names = encode_ids(
            raw["value"], lambda cells: pa.array(map(word, cells.to_pylist()), pa.string())
        )
        faults["no value"] = no_value = ids_matching(names, "^$")
        # A site's log also holds logins and page views, which are about no item.
        ignored = no_item & ~no_value & ~ids_matching(names, f"^({_ABOUT_ITEMS})$")
        amounts = (
            parse_numbers(as_text(raw["quantity"]), rule.decimal) if "quantity" in raw else np.ones(count)
        )
        amounts = np.where(np.isfinite(amounts) & (amounts != 0), amounts, 1).astype(np.float32)
        events["value"] = np.where(ids_matching(names, f"^({'|'.join(RETURNS)})$"), -np.abs(amounts), amounts)
    elif "value" in raw:
        values, no_value, unrated = rule.parse(raw["value"])
        unreadable = ~np.isfinite(values) & ~unrated
        faults |= {"no value": no_value & unreadable, rule.complaint: unreadable}
        events["value"] = np.where(unrated, np.float32("nan"), values)
    faults["unreadable time (input.time_format)"] = times == UNREADABLE
    faults["the time is in the future"] = times > time.time() * 1000 + _FUTURE_MILLISECONDS
    guests_without_item = no_item & ids_matching(users, "^$")
    ignored |= guests_without_item & no_value & (times == NO_TIME)
    ignored[_repeated_headers(layout, batch, users, items)] = True
    if ends_file and batch.ends_text:
        faults |= _last_row_faults(layout, batch, ignored | guests_without_item)
    if "order" in raw:
        events["order_id"] = _ids(layout, raw["order"])
        if layout.reuses_order_ids:
            events["order_id"] = _own_order_ids(events["order_id"], users, times)
    if raw.keys() & {"price", "total"}:
        events["price"] = _unit_prices(layout, raw, events["value"])
    if "event_id" in raw:
        events["event_id"] = as_text(_ids(layout, raw["event_id"]))
    if "title" in raw:
        events["title"] = encode_ids(pc.utf8_slice_codeunits(as_text(raw["title"]), 0, _TEXT_CHARACTERS))
    shown = [raw[role] for role in ("user", "item", "value", "time") if role in raw]
    return _sort_out(batch, events, batch.rows, ignored, faults, lambda bad: [c.take(bad) for c in shown])


def _own_order_ids(orders: pa.Array, users: pa.Array, times: np.ndarray) -> pa.Array:
    """Tell apart the orders that share a number, by their user and their day."""
    days = pa.array(np.where(times > UNREADABLE, times // DAY, 0))
    return encode_ids(pc.if_else(ids_matching(orders, "^$"), "", joined([orders, days, users])))


def _unit_prices(layout: Long, raw: dict[str, pa.Array], values: np.ndarray) -> np.ndarray:
    """A price that cannot be read is NaN, and costs no event. A return has its purchase's price."""
    amounts = np.abs(parse_amounts(as_text(raw.get("price", raw.get("total"))), layout.rule.decimal))
    if "price" not in raw and layout.rule.meaning in ("counts", "events", "numbers"):
        amounts = amounts / np.where(values == 0, np.nan, np.abs(values))
    return np.where(amounts < 1e30, amounts, np.nan).astype(np.float32)


def _id_faults(users: pa.Array, items: pa.Array) -> dict[str, np.ndarray]:
    damaged = ids_matching(users, _DAMAGED) | ids_matching(items, _DAMAGED)
    return {
        "no item id": ids_matching(items, "^$"),
        "id is an object, or has a NUL or an open quote": damaged,
    }


def _repeated_headers(layout: Long, batch: Batch, users: pa.Array, items: pa.Array) -> np.ndarray:
    """Files joined end to end repeat their header. In another order, the rows below it would be misread."""
    header, found = layout.table.names, np.ones(len(batch.rows), bool)
    own = [
        ids
        for ids, role in ((users, "user"), (items, "item"))
        if layout.roles.get(role, len(header)) < len(header)
    ]
    if not isinstance(layout.table, Delimited) or not any(header) or not own:
        return np.empty(0, int)
    labels = pa.array([mark + name for name in header if name for mark in ("", "\ufeff")])
    for ids in own:
        if not (named := to_numpy(pc.is_in(ids.dictionary, labels))).any():
            return np.empty(0, int)
        found &= named[to_numpy(ids.indices)]
    for index, name in enumerate(header):
        if index in batch.columns and {
            c.lstrip("\ufeff") for c in batch.columns[index].filter(found).to_pylist()
        } - {name}:
            raise InputError(
                "has a second header with another column order; give its parts as separate files"
            )
    return np.flatnonzero(found)


def _last_row_faults(layout: Long, batch: Batch, blank: np.ndarray) -> dict[str, np.ndarray]:
    if blank.all():
        return {}
    last = int(np.flatnonzero(~blank)[-1])
    only, first = np.arange(len(blank)) == last, batch.columns.get(0)
    if (
        first is not None
        and first[last].as_py().lower() in TOTALS
        and first.index(first[last]).as_py() == last
    ):
        return {"a row of totals": only}
    ends_in_time = layout.time == len(layout.table.names) - 1 and not layout.time_patterns
    if ends_in_time and batch.lacks_line_break and batch.rows[last] == batch.end:
        *above, cell = batch.columns[layout.roles["time"]].filter(~blank)[-1000:].to_pylist()
        shortest = min(map(len, filter(None, above)), default=0)
        # Nine digits are seconds before 2001, unless they land in the 1970s.
        if shortest >= 9 and (cell < "3" if len(cell) == 9 and cell.isdigit() else len(cell) < shortest):
            return {"the file is cut off in this row": only}
    return {}


def _clean_wide(layout: Wide, batch: Batch) -> Cleaned:
    # Such a row holds many ratings, perhaps of many users, so it cannot be set aside as one reject.
    for short in batch.malformed:
        raise InputError(f"row {short.row}: {short.reason}; a matrix needs full rows")
    table, height, rated = layout.table, len(batch.rows), layout.columns[layout.row_labels :]
    labels = [table.names[index] if any(table.names) else str(n) for n, index in enumerate(rated, 1)]
    sides = (
        batch.columns[layout.columns[0]]
        if layout.row_labels
        else pa.array(batch.rows - getattr(table, "skip", 0))
    )
    cells = pa.concat_arrays([as_text(batch.columns[index]) for index in rated])
    values, blank, unrated = layout.rule.parse(cells)
    # A matrix must put something in every cell, so a code there does not mean that the item was seen.
    row, column = np.nonzero(~(blank | unrated).reshape(len(rated), height).T)
    filled = column * height + row
    users, items = _ids(layout, sides).take(row), _ids(layout, pa.array(labels, pa.string())).take(column)
    if not layout.users_in_rows:
        users, items = items, users
    faults = _id_faults(users, items) | {layout.rule.complaint: ~np.isfinite(values[filled])}
    events = {
        "user_id": users,
        "item_id": items,
        "value": values[filled],
        "timestamp": np.full(len(row), NO_TIME),
    }

    def text(bad: np.ndarray) -> Sequence[pa.Array]:
        return users.take(bad), items.take(bad), cells.take(filled[bad])

    return _sort_out(batch, events, batch.rows[row], np.zeros(len(row), bool), faults, text)


def joined(columns: Sequence[pa.Array | pa.ChunkedArray]) -> pa.Array:
    return pc.binary_join_element_wise(*(as_text(column).fill_null("") for column in columns), ",")


def _sort_out(
    batch: Batch,
    columns: dict[str, pa.Array | np.ndarray],
    rows: np.ndarray,
    ignored: np.ndarray,
    faults: dict[str, np.ndarray],
    text: Callable[[np.ndarray], Sequence[pa.Array]],
) -> Cleaned:
    """Each row is ignored, rejected for the first of its faults, or kept."""
    blank = pa.DictionaryArray.from_arrays(np.zeros(len(rows), np.int32), [""], safe=False)
    absent = {"event": blank, "order_id": blank, "event_id": pa.repeat("", len(rows)), "title": blank}
    ratings = pa.table(dict.fromkeys(list(columns)[:4]) | absent | columns | {"row": rows})
    rejects, dropped = [pa.Table.from_pylist(list(map(vars, batch.malformed)), REJECTS)], ignored.copy()
    for reason, fault in faults.items():
        if len(bad := np.flatnonzero(fault & ~dropped)):
            dropped[bad] = True
            fields = [
                rows[bad],
                pa.repeat(reason, len(bad)),
                joined(text(bad)),
                as_text(ratings[0].take(bad)),
            ]
            rejects.append(pa.table(fields, schema=REJECTS))
    found = pa.concat_tables(rejects).sort_by("row")
    found = found.set_column(2, "text", pc.utf8_slice_codeunits(found["text"], 0, _TEXT_CHARACTERS))
    return Cleaned(ratings.filter(~dropped) if dropped.any() else ratings, found, batch.end)
