"""What is served, and the rules that it follows."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field, model_validator

from longtail.settings import Names, Section

MAX_LIST = 1000
MUCH_UNLISTED = 0.2
UNKNOWN_SUFFIX = "_unknown_user"


class ServeSettings(Section):
    """The table `recommendations`."""

    model: str | None = None
    """The model to serve. Unset: the best on the validation split."""
    n: int = Field(10, ge=1, le=MAX_LIST)
    """Items per user."""
    long_tail: float = Field(0, ge=0, le=1)
    """About this share of places goes to items that few lists would hold, for the users they suit best."""
    new_items: float = Field(0.01, ge=0, le=0.5)
    """The share of places for new items, matched by their features."""
    reasons: int = Field(3, ge=0, le=10)
    """How many of the user's own items `because` names."""
    max_candidates: int = Field(50_000, ge=1)
    """Factor and content models rank this many items, the most rated."""
    vectors: bool = False
    """Whether a run also writes the Parquet folders `item_vectors` and `user_vectors`."""


class RulesSettings(Section):
    """Rules bind every list and its fallbacks, before the cut to N."""

    available_column: str | None = None
    """A column of the items file. Only items marked true, or with a stock above 0, are served."""
    listed_only: bool | None = None
    """Whether only the items of the items file are served. Unset: they are, but the first run is refused if
    that leaves out items with over 20% of the recent events."""
    blocked: str | None = None
    """A file of item ids that are never served."""
    exclusions: str | None = None
    """A file of (user, item) pairs that are never served."""
    category_column: str | None = None
    """The items file's column that `max_per_category` counts. An item may have several: `Action|Comedy`."""
    max_per_category: int | None = Field(None, ge=1)
    """The most items of one category in a list."""
    repeats: bool = False
    """Whether items that the user has rated or bought may be served again. Disliked ones never are."""
    min_users: int = Field(3, ge=1)
    """An item that trends or is popular in a segment, or a pair of items, must rest on this many people."""

    @model_validator(mode="after")
    def _cap_has_column(self) -> "RulesSettings":
        if (self.category_column is None) != (self.max_per_category is None):
            raise ValueError("expected category_column and max_per_category together")
        return self


# Stores use these names for their own tables and fields.
_RESERVED = (
    "recommendations similar_items unknown_user live_run titles user item run version format written_by"
)
_NAME = r"[a-z][a-z0-9_]{0,39}"


def _list_name(name: str) -> str:
    if not re.fullmatch(_NAME, name) or name in _RESERVED.split():
        raise ValueError(
            f"expected a name of up to 40 lower-case letters, digits and _, but none of: {_RESERVED}"
        )
    if name.endswith(UNKNOWN_SUFFIX):
        raise ValueError(f"a name that ends in {UNKNOWN_SUFFIX} is kept for a list's rows for unknown users")
    return name


ListName = Annotated[str, AfterValidator(_list_name)]


class ListSettings(Section):
    """A named list. It is written to `lists/NAME` in the run, and under its name to every store."""

    kind: str
    """What the list holds, and for whom."""
    n: int = Field(10, ge=1, le=MAX_LIST)
    """The length of each list."""
    where: str | None = None
    """A SQL condition on `item.COLUMN` and `user.COLUMN` that every row meets."""


class ShapedSettings(ListSettings):
    """A list of items."""

    boost: str | None = None
    """A SQL expression on the same columns as `where`. It multiplies each item's odds, before the cut."""
    max_per: dict[str, Annotated[int, Field(ge=1)]] = Field(default_factory=dict)
    """The most items with one value in each of these columns, as in `{ aisle = 2 }`. In a list for an item,
    that item counts too."""
    distinct_from: Names = ()
    """The list holds nothing that these lists hold for the same user or item."""


class UserListSettings(ShapedSettings):
    """A list of items for each user."""

    pin: Annotated[Names, AfterValidator(lambda ids: tuple(dict.fromkeys(ids)))] = ()
    """These items come first, for each user whom the rules allow them. Their rows have the source `pin`."""


class ExcludingSettings(ListSettings):
    """A list in which users' own events rule items out."""

    exclude: Names | None = None
    """The events that rule an item out for their user. Unset: all of them, or none under `rules.repeats`."""
    exclude_days: float | None = Field(None, gt=0)
    """Those events rule an item out only for this many days."""
