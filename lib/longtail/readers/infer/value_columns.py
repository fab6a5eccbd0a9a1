"""Which columns hold the ratings or the events' names, and the quantity, the price and the event id."""

import numpy as np
import pyarrow as pa

from longtail.readers.infer import names
from longtail.readers.infer.casting import Casting
from longtail.readers.infer.doubts import Choice, Doubt
from longtail.readers.infer.numbers import is_numeric, parse_amounts, parse_numbers
from longtail.readers.infer.shapes import ENOUGH_ROWS, Codes, agreement, counts_within, encoded
from longtail.readers.infer.times import CLOCK, DATE, looks_like_times
from longtail.readers.infer.values import DEFAULT_EVENTS, LIKES, are_events, word

_FEW_WORDS = 30


def choose_value(cast: Casting) -> None:
    def holds_events(column: int) -> bool:
        return are_events(cast.sample.cells(column), cast.settings)

    def is_no_time(column: int) -> bool:
        """A `play_time` may be a duration, and an `order_time` is not."""
        holds_times = looks_like_times(cast.sample.cells(column)) or cast.sample.share(column, CLOCK) > 0.9
        return not (
            holds_times and (cast.is_named(column, r"\w*time") or cast.sample.share(column, DATE) > 0.5)
        )

    # Beside names of events, a count is their quantity.
    named = cast.proposed(names.VALUE, is_no_time)
    vague = cast.proposed((names.KIND,), holds_events)
    has_quantity = named and cast.is_named(named[0][0], names.QUANTITY)
    if has_quantity:
        vague = [rank for rank in vague if cast.sample.distinct(rank[0]) > 1]
    for rank in (vague + named if has_quantity else named + vague)[:1]:
        cast.give("value", rank)


def choose_amounts(cast: Casting) -> None:
    """Find the quantity, the event id and the price. A unit price goes with its item; a total does not."""
    sample = cast.sample
    for rank in cast.proposed((names.QUANTITY,))[:1]:
        cast.give("quantity", rank[:1])
    for rank in cast.proposed((names.EVENT_ID,), lambda c: sample.distinct(c) > sample.filled(c) / 4 > 0)[:1]:
        cast.give("event_id", rank[:1] if sample.distinct(rank[0]) > 1 or sample.rows == 1 else [])
    if cast.roles.keys() & {"price", "total"}:
        return
    counted = [c for c in (cast.roles.get("quantity"), cast.roles.get("value")) if c is not None]
    counted = [column for column in counted if cast.is_named(column, names.QUANTITY)]
    items = sample.codes(cast.roles.get("item"))

    def steadiness(column: int, per_unit: bool) -> float:
        amounts = parse_amounts(pa.array(sample.columns[column], pa.string()), cast.settings.decimal)
        if per_unit:
            quantities = parse_numbers(pa.array(sample.columns[counted[0]], pa.string()))
            amounts = amounts / np.where(quantities == 0, np.nan, quantities)
        return agreement(items, _cents(amounts)) or 0.0

    def holds_amounts(column: int) -> bool:
        cells = pa.array(sample.cells(column), pa.string())
        return not len(cells) or np.isfinite(parse_amounts(cells, cast.settings.decimal)).mean() > 0.5

    for column in (rank[0] for rank in cast.proposed((*names.PRICE, names.LINE_TOTAL), holds_amounts)):
        if counted and steadiness(column, True) > max(steadiness(column, False), 0.5):
            return cast.give("total", [column])
        if cast.is_named(column, *names.PRICE):
            return cast.give("price", [column])


def _cents(amounts: np.ndarray) -> Codes:
    return encoded(np.round(np.abs(amounts), 2).astype(str).tolist())


def ask_about_values(cast: Casting) -> None:
    """Ask about each column that is left out though it may hold ratings, counts, likes or events."""
    value, sample, settings = cast.roles.get("value"), cast.sample, cast.settings
    if settings.value_column or (value is not None and cast.is_named(value, names.RATING)):
        return
    is_open = "value" not in cast.roles and settings.feedback != "implicit"
    has_events = value is not None and are_events(sample.cells(value), settings)
    # The first choice is the one that gets taken, so the column most like stars or quantities comes first.
    for column in sorted(cast.free(), key=lambda column: -sample.share(column, r"[1-5]|\D+")):
        if not (cells := sample.cells(column)):
            continue
        words, choices, what = set(map(word, cells)), [cast.choice("value", column)], ""
        likes = words <= LIKES.keys() and len({LIKES[cell] for cell in words}) > 1
        if likes and (is_open or any(DEFAULT_EVENTS.get(cell, 0) < 0 for cell in words)):
            what = "likes and dislikes"
        elif not is_numeric(cells):
            is_known = are_events(cells, settings) and (is_open or (len(words) > 1 and not has_events))
            what = "events" if is_known or (is_open and _has_shape_of_events(cast, column)) else ""
        elif is_open and _has_shape_of_ratings(cast, column):
            what, choices = "ratings or counts", _ratings_or_counts(cast, column)
        if what:
            cause = f"the column {cast.label(column)} may hold {what}"
            cast.doubts.append(Doubt(cause, [*choices, cast.choice("value", value)]))


def _has_shape_of_ratings(cast: Casting, column: int) -> bool:
    """A number that each item or each user has one of describes that item or user."""
    sample = cast.sample
    is_count = cast.is_named(column, "amount") and sample.share(column, "1") > 0.3
    if cast.is_named(column, names.NOT_A_RATING, *names.ITEM, *names.USER) and not is_count:
        return False
    if looks_like_times(sample.cells(column)):
        return False
    if (order := cast.roles.get("order")) is not None and sample.rows >= ENOUGH_ROWS:
        # An order's line has a quantity or stars of its own, and neither is its number or a flag.
        numbers = parse_numbers(pa.array(sample.columns[column], pa.string()))
        is_of_order = sample.determines(order, column) and sample.share(column, "1") < 0.8
        if (
            is_of_order
            or counts_within(numbers, cast.baskets())
            or sample.share(column, r"0(?:[.,]\d+)?") > 0.2
        ):
            return False
    is_attribute = any(sample.determines(cast.roles.get(role), column) for role in ("user", "item"))
    # Counts may be nearly all 1, so that any column seems to decide them.
    is_varied = sample.distinct(column) == 1 or sample.share(column, "[01]") < 0.8
    return not (is_attribute and is_varied and sample.rows >= ENOUGH_ROWS)


def _has_shape_of_events(cast: Casting, column: int) -> bool:
    """Events are a few words, of which one user and one item have several. So are devices: names count."""
    sample = cast.sample
    has_known_word = any(DEFAULT_EVENTS.get(word(cell), 0) > 1 for cell in sample.cells(column))
    return (
        1 < sample.distinct(column) <= _FEW_WORDS
        and (cast.is_named(column, names.EVENT_KIND) or has_known_word)
        and all(sample.varies_within(column, cast.roles.get(role)) for role in ("user", "item"))
    )


def _ratings_or_counts(cast: Casting, column: int) -> list[Choice]:
    """Put the likelier first: counts crowd at their low end, and an order's line has a quantity."""
    numbers = parse_numbers(pa.array(cast.sample.cells(column), pa.string()))
    is_low = np.nanmean(numbers) < (np.nanmin(numbers) + np.nanmax(numbers)) / 2
    kinds = (
        ["implicit", "explicit"]
        if is_low or cast.roles.get("order") is not None
        else ["explicit", "implicit"]
    )
    if cast.settings.feedback or cast.settings.scale:
        return [cast.choice("value", column)]
    return [{**cast.choice("value", column), "feedback": kind} for kind in kinds]
