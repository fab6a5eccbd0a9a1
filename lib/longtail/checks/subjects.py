"""The things that are checked. A check's subject decides what its failure costs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from longtail.history.profile import Profile
from longtail.lake.results import ModelDetails, OutputSize, SubjectKind


class Subject:
    kind: ClassVar[SubjectKind]

    @property
    def label(self) -> str:
        """This tells it from the other subjects of its kind, where a finding would otherwise not."""
        return ""


@dataclass(frozen=True)
class Removal(Subject):
    """What a delivery would take out of the history. If that fails, the delivery is held."""

    kind = "delivery"
    rows_before: int
    removed: int
    rows_after: int
    users_left: float = 1
    pairs_left: float = 1
    """The shares of its users, and of its pairs of a user and an item, that still have an event."""
    past: Sequence[Profile] = ()
    """The recent accepted deliveries of the same feed, oldest first."""


@dataclass(frozen=True)
class NewDelivery(Subject):
    """A delivery that has not joined the history yet. If it fails, it is held."""

    kind = "delivery"
    profile: Profile
    past: Sequence[Profile] = ()
    """The recent accepted deliveries of its feed, oldest first."""
    other_feeds: Sequence[Profile] = ()
    is_correction: bool = False
    """Whether it also takes rows out of the history."""

    @property
    def nearest_past(self) -> Sequence[Profile]:
        """A feed's first delivery is compared with the other feeds, in what all feeds have in common."""
        return self.past or self.other_feeds


@dataclass(frozen=True)
class RuleFile(Subject):
    """A file that says what may be served. If it fails, the last good one stands in."""

    kind = "file"
    role: Literal["items file", "block list", "exclusions"]
    entries: int
    last_entries: int | None
    available: int | None = None
    last_available: int | None = None
    """The items that `rules.available_column` allows, in this file and in the last good one."""


@dataclass(frozen=True)
class ServedModel(Subject):
    """The model that made tonight's lists. If it fails, the next best is served."""

    kind = "model"
    name: str
    details: ModelDetails | None
    """Its results on the test split, beside those of `popular` for the same events and users."""
    is_pinned: bool
    non_finite: int
    places: int
    own_places: int
    """The places of `recommendations` that it filled itself, and did not leave to `popular`."""
    earlier_own_places: int | None = None
    """The same in the previous run, if that is comparable."""
    earlier_details: ModelDetails | None = None
    """Its results in the previous run, if that served it."""
    was_replaced: bool = False
    """Whether the previous run had to serve another model in its place."""

    @property
    def label(self) -> str:
        return self.name


@dataclass(frozen=True)
class MadeList(Subject):
    """One output of tonight's run. If it fails, it keeps its last good rows."""

    kind = "list"
    name: str
    size: OutputSize
    error: str | None
    """Why it could not be made."""
    earlier: OutputSize | None
    """Its size in the previous run, unless the user has since changed what it rests on."""
    share_left: float = 1
    """The share of the servable items or of the ratings left since the previous run, and at most 1."""
    is_conditional: bool = False
    """Whether a condition picks its entries, so that it may rightly be empty, as when a sale has ended."""
    is_restless: bool = False
    """Whether it is meant to change from night to night."""
    unlisted_share: float | None = None
    """For the main list: the share of recent events on items that it leaves out for being unlisted."""

    @property
    def label(self) -> str:
        return self.name
