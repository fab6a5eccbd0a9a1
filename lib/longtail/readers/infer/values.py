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
from longtail.readers.infer.numbers import filled, is_missing, is_number, parse_numbers, two_way_number
from longtail.readers.settings import InputSettings

Meaning = Literal["ratings", "counts", "numbers", "likes", "events", "presence"]
"""`numbers` may be ratings or counts. `presence` is a file without values."""

_UP = "like liked true t yes y up thumbsup upvote positive love 👍"
_DOWN = "dislike disliked false f no n down thumbsdown downvote negative 👎"
LIKES = dict.fromkeys(_UP.split(), 1.0) | dict.fromkeys(_DOWN.split(), 0.0)
RETURNS = ("return", "returned", "refund", "refunded", "orderrefunded", "cancel", "cancelled", "canceled")
_EVENTS_BY_WEIGHT = {
    -1.0: "dislike disliked thumbsdown downvote notinterested hide",
    0.0: "impression removefromcart productremoved viewitemlist productlistviewed viewcart cartviewed scroll "
    "viewpromotion selectpromotion addpaymentinfo addshippinginfo sessionstart firstvisit userengagement",
    1.0: "view viewed pageview viewitem selectitem productview productviewed productclicked pv detail click "
    "clicked play listen watch read open like liked thumbsup upvote",
    3.0: "cart addtocart addcart productadded basket addtobasket wishlist addtowishlist favorite favourite "
    "fav productaddedtowishlist save share begincheckout checkoutstarted",
    5.0: "purchase purchased buy bought order ordered ordercompleted transaction checkout",
}
DEFAULT_EVENTS = {name: weight for weight, words in _EVENTS_BY_WEIGHT.items() for name in words.split()}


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
            weights = [
                f"{c['values']}:{known.get(word(c['values']), 0):g}" for c in counted[:25] if c["values"]
            ]
            raise InputError(
                f"the events {names.listed(sorted(unknown))} have no weight; "
                f"set input.events={','.join(weights)!r} with weights of your choice, or input.value_column"
            )


def find_rule(name: str, cells: Sequence[str], separator: str | None, settings: InputSettings) -> ValueRule:
    cells, weights = filled(cells), event_weights(settings)
    words = [word(cell) for cell in cells if not is_number(cell)]
    numeric = len(words) <= len(cells) / 2 or settings.worded_ratings
    likes = sum(cell in LIKES for cell in words) > len(words) / 2 and not settings.events
    if not numeric and likes and not any(cell in weights and cell not in LIKES for cell in words):
        return ValueRule("likes")
    if names.is_named(name, names.EVENT) or (not numeric and (settings.events or weights.keys() & words)):
        rule = ValueRule("events", weights=tuple(sorted(weights.items())))
        rule.refuse_unknown_events(pa.array(cells, pa.string()), settings.max_bad_share)
        return rule
    if not numeric and len(cells) > 2:
        cell = next(cell for cell in cells if not is_number(cell))
        advice = "set input.worded_ratings=true" if re.search(r"\d", cell) else "give weights in input.events"
        raise InputError(
            f"{f'the column {name!r}' if name else 'a cell'} holds {cell[:40]!r}, which is no number, "
            f"like or known event; {advice}, or set input.value_column"
        )
    meaning: Meaning = "ratings" if settings.worded_ratings else "numbers"
    votes = np.isin(parse_numbers(pa.array(cells, pa.string())), (-1, 0, 1))
    if names.is_named(name, names.LIKE) and votes.sum() >= 0.8 * len(cells):
        meaning = "likes"
    elif names.is_named(name, names.RATING):
        meaning = "ratings"
    elif names.is_named(name, names.COUNT):
        meaning = "counts"
    marks = ",." if separator == ";" else ","
    if settings.decimal or (meaning == "ratings" and separator != ","):
        marks = ""
    unrated = (*settings.unrated, *[0.0] * bool(settings.zero_unrated and meaning != "counts"))
    return ValueRule(
        meaning, settings.decimal if separator else None, marks, unrated, settings.worded_ratings
    )
