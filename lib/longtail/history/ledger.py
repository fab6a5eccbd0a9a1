"""The ledger: every delivery that the lake has received, and what became of it. It is lake format."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, JsonValue

from longtail.errors import InputError
from longtail.feedback import Feedback
from longtail.history.profile import Profile
from longtail.history.upgrade import from_format_2
from longtail.lake.location import DamagedFileError, Location
from longtail.readers.tally import Tally
from longtail.times import NO_TIME, end_of

State = Literal["waiting", "accepted", "held", "dropped"]
"""A delivery waits until a run's date reaches its rows and audits it."""

_COPIES = ("ledger.json", "ledger.copy.json")
_log = logging.getLogger(__name__)


class Cause(StrEnum):
    """What put a delivery into its state."""

    RECEIVED = "received"
    PREVIEW = "preview"
    AUDIT = "audit"
    DOUBT = "doubt"
    """It cannot be told whether its rows add to earlier ones or replace them."""
    GATE = "gate"
    ROLLBACK = "rollback"
    MADE_LIVE = "made live"
    BY_HAND = "by hand"
    FORCE = "force"
    REPLACED = "replaced"
    """`input.history=replace` made other deliveries the whole history."""
    CORRECTED = "corrected"
    """It was held, and a later version of it has come."""


class Part(BaseModel):
    """A Parquet file of events. Its rows never move, so that other deliveries can refer to them."""

    path: str
    """The path below the history's folder."""
    rows: int
    erased: int = 0
    """How many of the rows are blank, because their user was forgotten."""
    size: int
    timed: int
    first: int = NO_TIME
    middle: int = NO_TIME
    last: int = NO_TIME
    """The earliest, median and latest of the times."""
    low: float
    high: float
    columns: tuple[str, ...]
    """The optional columns that it has."""
    file: int = 0
    """The position of its input file in the delivery."""
    rows_above: int = 0
    """What to add to its row numbers to get those of the input file."""


class RejectsPart(BaseModel):
    path: str
    file: int = 0
    rows_above: int = 0


class DeliveredFile(BaseModel):
    name: str
    """The path or the table. The files that one query gave share its name."""
    content: str
    key: str
    """A hash of the content and of the way that it was read."""
    meaning: str = "presence"
    tallies: list[Tally] = []
    rejected: int = 0


class Delivery(BaseModel):
    """One file, the part files in one folder, or the result of one query."""

    number: int
    name: str
    slot: str
    """The name without its folders and compression. A correction has the slot of what it corrects."""
    feed: str
    """The deliveries that continue each other share this."""
    folder: str
    night: date
    """The date of the run that audited it, or that received it while it still waits."""
    day: date | None
    """The date in its name or folders."""
    files: list[DeliveredFile]
    is_table: bool = False
    """Whether the log of a Delta or Iceberg table listed its files."""
    state: State = "waiting"
    cause: Cause = Cause.RECEIVED
    reason: str = ""
    """The cause in words, for people to read."""
    retired: bool = False
    """Whether `cleanup` has since deleted its rows."""

    rows: int = 0
    timed: int = 0
    first: int = NO_TIME
    middle: int = NO_TIME
    last: int = NO_TIME
    columns: tuple[str, ...] = ()
    parts: list[Part] = []
    """The events that the history did not have yet. For the others it has claims on earlier parts."""
    rejects: list[RejectsPart] = []
    has_claims: bool = False
    revises: int | None = None
    """The delivery that this one is a later version of."""
    builds_on: tuple[int, ...] = ()
    """The deliveries without times that this one repeats in full."""
    appended: bool = False
    """Whether its rows without times were taken for new events, even where they equal earlier ones."""
    read_again: bool = False
    new_rows: int | None = None
    profile: Profile | None = None

    @property
    def is_timed(self) -> bool:
        return 2 * self.timed > self.rows

    @property
    def rejected(self) -> int:
        return sum(file.rejected for file in self.files)

    @property
    def label(self) -> str:
        return f"delivery {self.number} ({self.name})"

    def is_visible(self, until: date | None) -> bool:
        """Return whether a run of that date sees any of it. The rows' own times count before its name."""
        if until is None:
            return True
        if self.is_timed and not self._holds_late_rows:
            return self.first <= (end_of(until) or 0)
        return (self.day or until) <= until

    @property
    def _holds_late_rows(self) -> bool:
        """Whether it is named for a day soon after it was read, and its rows are too old to date it."""
        if not (self.day and 0 < (self.day - self.night).days <= 31):
            return False
        return self.last <= (end_of(self.day - timedelta(days=3)) or 0)

    @property
    def is_replaced(self) -> bool:
        return self.state == "dropped" and self.cause is Cause.REPLACED

    def accept(self, cause: Cause, reason: str = "") -> None:
        if self.retired:
            raise InputError(f"the rows of {self.label} were replaced and deleted; name its files again")
        self.state, self.cause, self.reason = "accepted", cause, reason

    def hold(self, cause: Cause, reason: str) -> None:
        self.state, self.cause, self.reason = "held", cause, reason

    def drop(self, cause: Cause, reason: str = "") -> None:
        self.state, self.cause, self.reason = "dropped", cause, reason


class Ledger(BaseModel):
    format: int = 3
    deliveries: list[Delivery] = []
    """In the order in which they came. Delivery n is at position n - 1."""
    feedback: Feedback | None = None
    feedback_settings: dict[str, JsonValue] | None = None
    """The settings under which `feedback` was settled. None while there are too few rows to settle it."""
    split_method: str | None = None
    erased: str = ""
    """The signature of the forgotten users who are gone from every part."""
    contents: dict[str, tuple[str, str]] = {}
    """For each file of the last night: the version that its storage reported, and its content's hash."""

    def __getitem__(self, number: int) -> Delivery:
        return self.deliveries[number - 1]

    def in_state(self, *states: State) -> list[Delivery]:
        return [delivery for delivery in self.deliveries if delivery.state in states]

    @property
    def parts(self) -> dict[str, Part]:
        return {part.path: part for delivery in self.deliveries for part in delivery.parts}

    def replace_with(self, numbers: Collection[int], night: date) -> None:
        """Make these deliveries the whole history, as `input.history=replace` asks."""
        for delivery in self.deliveries:
            if delivery.number in numbers and delivery.is_replaced:
                delivery.accept(Cause.REPLACED)
            elif delivery.number not in numbers and delivery.state == "accepted":
                delivery.drop(Cause.REPLACED, f"replaced on {night} (input.history)")

    def find(self, text: str) -> Delivery:
        """Return the delivery with this number, or the only one with this path or file name."""
        if text.isdecimal() and 0 < int(text) <= len(self.deliveries):
            return self[int(text)]
        found = [delivery for delivery in self.deliveries if f"/{delivery.name}".endswith(f"/{text}")]
        if len(found) == 1:
            return found[0]
        if found:
            numbers = ", ".join(str(delivery.number) for delivery in found)
            raise InputError(f"{text} names the deliveries {numbers}; give one of these numbers")
        raise InputError(f"there is no delivery {text!r}; `longtail history` lists them")

    @classmethod
    def load(cls, folder: Location) -> Ledger:
        """Return the stored ledger, from its copy if need be. A new history has an empty one."""
        damaged = False
        for name in _COPIES:
            try:
                stored = json.loads((folder / name).read_bytes())
                return cls.model_validate(stored if "format" in stored else from_format_2(stored))
            except (FileNotFoundError, NotADirectoryError):
                continue
            except (ValueError, LookupError, TypeError, AttributeError):
                _log.warning("%s is damaged", folder / name)
                damaged = True
        if damaged:
            raise DamagedFileError(
                f"{folder / _COPIES[0]}: is damaged, as is its copy; restore it from a backup"
            )
        return cls()

    @classmethod
    @contextmanager
    def edit(cls, folder: Location, confirm_lease: Callable[[], None]) -> Iterator[Ledger]:
        """Yield the ledger, and commit its changes if the block ends without an error and the lease holds."""
        ledger = cls.load(folder)
        yield ledger
        content = ledger.model_dump_json().encode()
        confirm_lease()
        for file in (folder / name for name in _COPIES):
            if not (file.exists() and file.read_bytes() == content):
                file.write_bytes(content)
