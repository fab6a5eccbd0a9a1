"""The figures by which a delivery is compared with the others of its feed. They are kept in the ledger."""

from __future__ import annotations

from pydantic import Field

from longtail.lake.results import Estimate, Stored


class EventValues(Stored):
    """The ratings or quantities of the rows that have one event name."""

    rows: int
    users: int
    commonest: float
    commonest_share: float


class Copies(Stored):
    """How often the same row occurs in a delivery."""

    distinct_rows: int
    times: int
    """The commonest number of occurrences."""
    share: float
    """The share of distinct rows that occur that many times, or a multiple of it."""


class Newcomers(Stored):
    """What the users did whom the live run does not know."""

    popularity_fit: Estimate | None
    evenness: float
    """This is about 1 if they touch each of their items equally often, and near 0 if a few stand out."""
    lone: int
    """The largest number of them that touch one and the same item, and nothing else."""
    others_on_lone_item: int
    """How many other users, known or new, touch that item."""


class Profile(Stored):
    """What the new rows of a delivery look like. It holds no id. A figure that was not measured is None."""

    new_rows: int | None = None
    rows: int
    """The size of the sample of new rows that the other figures describe."""
    users: int
    timed: float
    guests: float
    events: dict[str, EventValues] = Field(default_factory=dict)
    """The values by event name. Rows without a name are under ""."""
    copies: Copies | None = None
    top_item_rows: int = 0
    top_item_users: int
    top_user_rows: int

    new_users: int | None = None
    known_items: float | None = None
    """The share of rows whose item the live run knows."""
    known_pairs: float | None = None
    swapped_pairs: float | None = None
    """The share of pairs whose user and item are both known, as given and with the two ids exchanged."""
    swapped_by_chance: float = 0
    """The share of the live run's ratings whose item has the id of a user, as when both are numbered."""
    newcomers: Newcomers | None = None
    popularity_fit: Estimate | None = None
    """This is 1 where items are as popular as those of the history, and 0 where they are drawn evenly."""
    predictability: Estimate | None = None
    """How often the live model scores a user's own item above another user's, less one half."""
    predicted: tuple[str, str] | None = None
    """The model and the event name on which that was measured."""

    users_left: float = 1
    """The share of the history's users who still had an event after this delivery."""
    failed: tuple[str, ...] = ()
    """The checks that it failed. If it is accepted all the same, it sets a new normal for those."""

    @property
    def scale(self) -> float:
        """A count in the sample, times this, estimates the count in the delivery."""
        return self.new_rows / self.rows if self.new_rows and self.rows else 1
