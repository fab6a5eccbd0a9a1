"""Which columns hold the ratings or the events' names, and the quantity, the price and the event id."""

import numpy as np
import pyarrow as pa

from longtail.readers.infer import names
from longtail.readers.infer.casting import Casting
from longtail.readers.infer.doubts import Choice, Doubt
from longtail.readers.infer.numbers import is_numeric, parse_amounts
from longtail.readers.infer.shapes import ENOUGH_ROWS, Codes, agreement, encoded
from longtail.readers.infer.time_columns import holds_clocks
from longtail.readers.infer.times import DATE, looks_like_times
from longtail.readers.infer.values import DEFAULT_EVENTS, LIKES, are_events, word

_FEW_WORDS = 30


def choose_value(cast: Casting) -> None:
    def holds_events(column: int) -> bool:
        return are_events(cast.sample.cells(column), cast.settings)

    def is_no_time(column: int) -> bool:
        """A `play_time` may be a duration, and an `order_time` is not."""
        holds_times = looks_like_times(cast.sample.cells(column)) or holds_clocks(cast, column)
        return not (
            holds_times and (cast.is_named(column, r"\w*time") or cast.sample.share(column, DATE) > 0.5)
        )

    named, vague = cast.best_named(names.VALUE, is_no_time), cast.best_named([names.KIND], holds_events)
    # Beside several names of events, a quantity is not the value itself.
    is_quantity = named and cast.is_named(named[0], names.QUANTITY)
    cast.give(
        "value", vague if is_quantity and vague and cast.sample.distinct(vague[0]) > 1 else named or vague
    )


def choose_rating_of_event(cast: Casting) -> None:
    """In a log of events that are all ratings, the event's value is the rating."""
    event, stars = cast.roles.get("value"), cast.best_named([names.VAGUE_VALUE])
    if event is None or not stars or cast.settings.value_column or not cast.is_named(event, names.EVENT):
        return
    if all(names.is_named(cell, names.RATING, "rated|review") for cell in cast.sample.columns[event]):
        cast.header = [*cast.header[: stars[0]], "rating", *cast.header[stars[0] + 1 :]]
        cast.roles["value"] = stars[0]


def choose_amounts(cast: Casting) -> None:
    """Find the quantity, the event id and the price. A unit price goes with its item; a total does not."""
    sample = cast.sample

    def seldom_repeats(column: int) -> bool:
        count = sample.distinct(column)
        return count > sample.filled(column) / 4 and (count > 1 or sample.rows == 1)

    cast.give("quantity", cast.named([names.QUANTITY])[:1])
    cast.give("event_id", cast.named([names.EVENT_ID], seldom_repeats)[:1])
    if cast.roles.keys() & {"price", "total"}:
        return
    counted = [c for c in (cast.roles.get("quantity"), cast.roles.get("value")) if c is not None]
    counted = [column for column in counted if cast.is_named(column, names.QUANTITY)]
    items = sample.codes(cast.roles.get("item"))

    def steadiness(column: int, per_unit: bool) -> float:
        amounts = parse_amounts(pa.array(sample.columns[column], pa.string()), cast.settings.decimal)
        if per_unit:
            quantities = sample.numbers(counted[0])
            amounts = amounts / np.where(quantities == 0, np.nan, quantities)
        return agreement(items, _cents(amounts)) or 0.0

    def holds_amounts(column: int) -> bool:
        cells = pa.array(sample.cells(column), pa.string())
        return not len(cells) or np.isfinite(parse_amounts(cells, cast.settings.decimal)).mean() > 0.5

    for column in cast.named((*names.PRICE, names.LINE_TOTAL), holds_amounts):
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
        words, what = set(map(word, cells)), ""
        choices = [cast.choice("value", column), cast.choice("value", value)]
        likes = words <= LIKES.keys() and len({LIKES[cell] for cell in words}) > 1
        if likes and (is_open or any(DEFAULT_EVENTS.get(cell, 0) < 0 for cell in words)):
            what = "likes and dislikes"
        elif not is_numeric(cells):
            is_known = are_events(cells, settings) and (is_open or (len(words) > 1 and not has_events))
            what = "events" if is_known or (is_open and _has_shape_of_events(cast, column)) else ""
        elif is_open and _has_shape_of_ratings(cast, column):
            what, choices = "ratings or counts", _ratings_or_counts(cast, column)
        if what:
            cast.doubts.append(Doubt(f"the column {cast.label(column)} may hold {what}", choices))


def _has_shape_of_ratings(cast: Casting, column: int) -> bool:
    """A number that each item or each user has one of describes that item or user."""
    sample = cast.sample
    is_count = cast.is_named(column, "amount") and sample.share(column, "1") > 0.3
    if cast.is_named(column, names.NOT_A_RATING, *names.ITEM, *names.USER) and not is_count:
        return False
    if looks_like_times(sample.cells(column)) or holds_clocks(cast, column):
        return False
    if sample.rows < ENOUGH_ROWS:
        return True
    # An order's line has a quantity or stars of its own. Its number, a flag and a sum of money are neither.
    has_orders = cast.roles.get("order") is not None
    if has_orders and (sample.share(column, r"[1-9]\d?(?:[.,]\d0*)?") < 0.8 or cast.counts_lines(column)):
        return False
    # Counts may be nearly all 1, so that any column seems to decide them.
    return sample.share(column, "[01]") >= 0.8 or not cast.describes(column, "user", "item", "order")


def _has_shape_of_events(cast: Casting, column: int) -> bool:
    """Events are a few words, of which one user and one item have several. So are devices: names count."""
    sample = cast.sample
    has_known_word = any(DEFAULT_EVENTS.get(word(cell), 0) > 1 for cell in sample.cells(column))
    return (
        1 < sample.distinct(column) <= _FEW_WORDS
        and (cast.is_named(column, names.EVENT_KIND) or has_known_word)
        and cast.varies_by_event(column)
    )


def _ratings_or_counts(cast: Casting, column: int) -> list[Choice]:
    """Put the likeliest first. Large numbers that are evenly spread are neither stars nor counts."""
    numbers, use = cast.sample.numbers(column), cast.choice("value", column)
    counts, ratings = ({**use, "feedback": kind} for kind in ("implicit", "explicit"))
    neither = cast.choice("value", None)
    if cast.settings.feedback or cast.settings.scale:
        return [use, neither]
    if 100 < np.nanmax(numbers) < 4 * np.nanmedian(numbers):
        return [neither, counts, ratings]
    if cast.sample.crowds_low(column) or cast.roles.get("order") is not None:
        return [counts, ratings, neither]
    return [ratings, counts, neither]
