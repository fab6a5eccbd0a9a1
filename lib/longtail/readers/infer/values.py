"""The value column holds ratings, counts, likes or event names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import to_numpy
from longtail.errors import InputError
from longtail.readers.formats.table import as_text
from longtail.readers.ids import encode_ids
from longtail.readers.infer import names
from longtail.readers.infer.doubts import Doubt
from longtail.readers.infer.numbers import filled, is_missing, is_number, parse_numbers, two_way_number
from longtail.readers.settings import InputSettings

Meaning = Literal["ratings", "counts", "numbers", "likes", "events", "presence"]
"""`numbers` may be ratings or counts. `presence` is a file without values."""

_UP = "like liked true t yes y up thumbsup upvote positive love 👍"
_DOWN = "dislike disliked false f no n down thumbsdown downvote negative 👎"
LIKES = dict.fromkeys(_UP.split(), 1.0) | dict.fromkeys(_DOWN.split(), 0.0)
RETURNS: tuple[str, ...] = ("return", "returns", "returned", "refund", "refunds", "refunded", "orderrefunded")
RETURNS += ("cancel", "cancelled", "canceled")
_EVENTS_BY_WEIGHT = {
    -1.0: "dislike disliked thumbsdown downvote notinterested hide",
    0.0: "impression removefromcart productremoved viewitemlist productlistviewed viewcart cartviewed scroll "
    "viewpromotion selectpromotion addpaymentinfo addshippinginfo sessionstart firstvisit userengagement",
    1.0: "view viewed pageview viewitem selectitem productview productviewed productclicked pv detail click "
    "clicked play listen watch read open like liked thumbsup upvote",
    3.0: "cart addtocart addcart productadded basket addtobasket wishlist addtowishlist favorite favourite "
    "fav productaddedtowishlist save share begincheckout checkoutstarted",
    5.0: "purchase purchased buy bought order ordered ordercompleted transaction checkout payment sale",
}
DEFAULT_EVENTS = {
    name + plural: weight
    for weight, words in _EVENTS_BY_WEIGHT.items()
    for name in words.split()
    for plural in ("", "s")
}


def word(text: str) -> str:
    return re.sub(r"[\s_]|(?<=\w)-", "", text.casefold())


def event_weights(settings: InputSettings) -> dict[str, float]:
    """Return the weight of each known event name, and under `*` that of the others if one is stated."""
    told = {word(name): weight for name, weight in settings.events.items()}
    weights = told if told.keys() - {"*"} else DEFAULT_EVENTS | told
    # A return has a negative value and the weight of a purchase. A dislike is never just left out.
    purchase = max(
        (w for name, w in weights.items() if DEFAULT_EVENTS.get(name) == 5), default=max(weights.values())
    )
    dislikes = {name: weights.get(name) or w for name, w in DEFAULT_EVENTS.items() if w < 0}
    return weights | dislikes | {name: abs(weights.get(name, purchase)) for name in RETURNS}


def weight_of(name: str, settings: InputSettings) -> float:
    """Return an event's weight: negative for a dislike, 0 to ignore it, and 1 if it has no name."""
    weights = event_weights(settings)
    return weights.get(word(name), weights.get("*", 0.0)) if name else 1.0


def refuse_weightless(source: str, events: Sequence[str], settings: InputSettings) -> None:
    """Refuse a log in which no event speaks for an item. `events` holds its distinct names."""
    if not any(weight_of(name, settings) > 0 and name not in RETURNS for name in events):
        raise InputError(
            f"{source}: none of its events, {names.listed(events)}, has a weight above 0; "
            "give one in input.events"
        )


def are_events(cells: Sequence[str], settings: InputSettings) -> bool:
    known = event_weights(settings).keys() | {"like"}
    return sum(word(cell) in known for cell in cells) > len(cells) / 2


@dataclass(frozen=True)
class ValueRule:
    meaning: Meaning
    decimal: str | None = None
    doubtful_marks: str = ""
    """These marks, of `.` and `,`, may set off thousands in this file."""
    unrated: tuple[float, ...] = ()
    worded: bool = False
    weights: tuple[tuple[str, float], ...] = field(default=(), repr=False)
    """The weights only decide whether a file is refused, so they are no part of how it is read."""

    @property
    def complaint(self) -> str:
        return "neither a like nor a dislike" if self.meaning == "likes" else "value is not a finite number"

    def parse(self, column: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return float32 values, not finite where unreadable, and masks of blank and of unrated cells."""
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            numbers = to_numpy(column)
            return self._finish(numbers), np.isnan(numbers), np.isin(numbers, self.unrated)
        encoded = as_text(column).fill_null("").dictionary_encode()
        text, codes = encoded.dictionary, to_numpy(encoded.indices)
        blank = is_missing(text)
        if self.worded:
            text = pc.replace_substring_regex(text, r"(?s)^\D*?(-?\d+(?:[.,]\d+)?).*$", r"\1")
        if self.doubtful_marks and (number := two_way_number(text, self.doubtful_marks)):
            raise InputError(f"{number!r} may have decimals or thousands; set input.decimal=point or comma")
        numbers = parse_numbers(text, self.decimal)
        unrated = np.isin(numbers, self.unrated) | (self.worded & np.isnan(numbers) & ~blank)
        if self.meaning == "likes":
            numbers = np.where(
                np.isnan(numbers), [LIKES.get(word(c), np.nan) for c in text.to_pylist()], numbers
            )
        return self._finish(numbers)[codes], blank[codes], unrated[codes]

    def _finish(self, values: np.ndarray) -> np.ndarray:
        if self.meaning == "likes":
            values = np.select([values == 1, (values == 0) | (values == -1)], [1, 0], np.nan)
        with np.errstate(over="ignore"):
            return values.astype(np.float32) + np.float32(0)  # Adding zero turns -0 into 0.

    def refuse_unknown_events(self, column: pa.Array, most_share: float) -> None:
        """A few unknown events count for nothing. Many of them need weights."""
        known, counted = dict(self.weights), pc.value_counts(encode_ids(column).cast(pa.string())).to_pylist()
        unknown = {c["values"]: c["counts"] for c in counted if word(c["values"]) not in {"", *known}}
        if "*" not in known and sum(unknown.values()) > max(most_share * len(column), 1):
            # Advice must drop no event. Beside returns, and no known purchase, the commonest is the purchase.
            found = {count["values"]: word(count["values"]) for count in counted if count["values"]}
            weights = {name: known.get(plain, 1.0) for name, plain in found.items() if plain not in RETURNS}
            if len(weights) < len(found) and 5 not in map(DEFAULT_EVENTS.get, found.values()):
                weights[max(unknown, key=unknown.__getitem__)] = 5.0
            listed = [f"{name}:{weight:g}" for name, weight in weights.items() if not set(name) & set(",=")]
            listed = listed if len(listed) == len(weights) <= 25 else [*listed[:25], "*:1"]
            raise Doubt(
                f"the events {names.listed(sorted(unknown))} have no weight",
                [{"events": ",".join(listed)}],
                "other weights, where 0 leaves an event out",
            )


def find_rule(
    name: str,
    cells: Sequence[str],
    separator: str | None,
    settings: InputSettings,
    kept: Meaning | None = None,
) -> ValueRule:
    """Return how a column is read. Its meaning is the `kept` one of earlier files, if there is one."""
    cells, weights = filled(cells), event_weights(settings)
    words = [word(cell) for cell in cells if not is_number(cell)]
    numeric = len(words) <= len(cells) / 2 or settings.worded_ratings
    likes = sum(cell in LIKES for cell in words) > len(words) / 2 and not settings.events
    likes = likes and not numeric and not any(cell in weights and cell not in LIKES for cell in words)
    if kept == "likes" or (likes and not kept):
        return ValueRule("likes") if not numeric else _number_rule("likes", separator, settings)
    # A few words that recur are the names of events, whether or not they are known.
    are_few = len(set(words)) <= min(len(words) / 10, 20) and not any(map(str.isdigit, "".join(set(words))))
    has_events = not numeric and (settings.events or weights.keys() & words or are_few)
    if kept == "events" or (not kept and (names.is_named(name, names.EVENT) or has_events)):
        rule = ValueRule("events", weights=tuple(sorted(weights.items())))
        rule.refuse_unknown_events(pa.array(cells, pa.string()), settings.max_bad_share)
        return rule
    if not numeric and len(cells) > 2:
        cell = next(cell for cell in cells if not is_number(cell))
        is_worded = (
            sum(bool(re.match(r"\W*\d+(?:[.,]\d+)?(?:\W|$)|\w+ \d+ (?:of|out)", cell)) for cell in cells)
            > len(cells) / 4
        )
        raise Doubt(
            f"{f'the column {name!r}' if name else 'a cell'} holds {cell[:40]!r}, which is no number, "
            "like or known event",
            [{"worded_ratings": "true"}] * is_worded,
            "weights in input.events, or input.value_column",
        )
    meaning: Meaning = "ratings" if settings.worded_ratings else "numbers"
    votes = np.isin(parse_numbers(pa.array(cells, pa.string())), (-1, 0, 1))
    if names.is_named(name, names.LIKE) and votes.sum() >= 0.8 * len(cells):
        meaning = "likes"
    elif names.is_named(name, names.RATING):
        meaning = "ratings"
    elif names.is_named(name, names.COUNT):
        meaning = "counts"
    return _number_rule(kept or meaning, separator, settings)


def _number_rule(meaning: Meaning, separator: str | None, settings: InputSettings) -> ValueRule:
    marks = ",." if separator == ";" else ","
    if settings.decimal or (meaning == "ratings" and separator != ","):
        marks = ""
    unrated = (*settings.unrated, *[0.0] * bool(settings.zero_unrated and meaning != "counts"))
    return ValueRule(
        meaning, settings.decimal if separator else None, marks, unrated, settings.worded_ratings
    )
