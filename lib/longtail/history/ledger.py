"""The ledger: every delivery that the lake has received, and what became of it. It is lake format."""

from __future__ import annotations

import json
import logging
import math
from collections import Counter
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
from longtail.readers.reading import Reading, Surveyed
from longtail.readers.tally import Tally
from longtail.times import DAY, NO_TIME, end_of

State = Literal["waiting", "accepted", "held", "dropped"]
"""A delivery waits until a run's date reaches its rows and audits it."""

Meaning = Literal["merge", "append", "replace"]
"""A person settles a doubt: equal rows count once; or all rows are new; or the rows that it lacks leave."""

_RESOLUTIONS = (DAY, 3_600_000, 900_000, 60_000, 1000, 1)
_CHECKS_OF_REMOVALS = {"lost_rows", "lost_pairs", "lost_users"}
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
    is_outdated: bool = False
    """Whether it has left its table, or was read again."""


class Effect(BaseModel, frozen=True):
    """What a delivery did to the history as it stood when it came, or would do if it is not accepted."""

    added: int = 0
    repeated: int = 0
    removed: int = 0
    amended: int = 0
    """How many of the removed rows have an added one in their place."""
    left_out: int = 0
    """Its rows that stay out with the held or dropped deliveries that it `carries`."""
    restates: tuple[int, ...] = ()
    carries: tuple[int, ...] = ()


class Delivery(BaseModel):
    """One file, the part files in one folder, the new files of one table, or one query's result."""

    number: int
    name: str
    feed: str
    """The deliveries that continue each other share this."""
    folder: str
    night: date
    """The date of the run that audited it, or that received it while it still waits."""
    day: date | None
    """The date in its name or folders."""
    files: list[DeliveredFile]
    table_id: str | None = None
    """The id of the Delta or Iceberg table whose log listed its files. It is "" if it is not known."""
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
    claims_size: int | None = None
    revises: int | None = None
    """The delivery that this one is a later version of."""
    effect: Effect | None = None
    """This is None for a delivery from before format 3, whose removals may rest on a guess."""
    doubt: str = ""
    """Why it could not be told how it stands to earlier deliveries."""
    settled_as: Meaning = "merge"
    read_again: bool = False
    new_rows: int | None = None
    profile: Profile | None = None

    @property
    def is_timed(self) -> bool:
        return 2 * self.timed > self.rows

    @property
    def resolution(self) -> int:
        """This is the step of its times in milliseconds, as far as three of them show it."""
        common = math.gcd(self.first, self.middle, self.last) if self.timed else DAY
        return next(step for step in _RESOLUTIONS if common % step == 0)

    @property
    def shape(self) -> tuple[set[str], set[str]]:
        """These are its columns that tell events apart, and what its values mean."""
        return {"event", "order_id"} & set(self.columns), {file.meaning for file in self.files}

    @property
    def counts(self) -> bool:
        """Whether it is part of the history, or will be once it has passed its audit."""
        return self.state == "accepted" or (self.state == "waiting" and self.cause is not Cause.PREVIEW)

    @property
    def has_suspect_rows(self) -> bool:
        """Whether it is left out for rows that it has, and not for those that it lacks or for a successor."""
        failed = set(self.profile.failed if self.profile else ())
        if self.doubt or (failed and failed <= _CHECKS_OF_REMOVALS):
            return False
        return self.state in ("held", "dropped") and self.cause not in (Cause.REPLACED, Cause.CORRECTED)

    def has_day_of(self, other: Delivery) -> bool:
        """Return whether both are named for one day of one feed."""
        return bool(self.day) and (self.day, self.feed) == (other.day, other.feed)

    def is_of_table(self, name: str, table_id: str | None) -> bool:
        return table_id is not None and self.name == name and self.table_id in (table_id, "")

    def repeating_files(self) -> set[int]:
        """Return the positions of the files that have rows which it did not store itself."""
        stored: Counter[int] = Counter()
        for part in self.parts:
            stored[part.file] += part.rows
        rows = (sum(tally.rows for tally in file.tallies) for file in self.files)
        return {place for place, count in enumerate(rows) if count > stored[place]}

    @property
    def rejected(self) -> int:
        return sum(file.rejected for file in self.files)

    @property
    def claims_path(self) -> str:
        return f"{self.folder}/claims.arrow"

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

    def settle(self, meaning: Meaning) -> None:
        if not self.doubt:
            raise InputError(f"{self.label} was never in doubt; accept it without --as")
        self.settled_as = meaning

    def preview(self) -> None:
        self.state, self.cause, self.reason = "waiting", Cause.PREVIEW, "it was only previewed"

    def end_preview(self, night: date) -> None:
        self.night, self.cause, self.reason = night, Cause.RECEIVED, ""
        if self.doubt:
            self.hold(Cause.DOUBT, self.doubt)

    def outdate(self, places: Collection[int]) -> None:
        for place in places:
            self.files[place].is_outdated = True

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
    readings: list[Reading] = []
    """How each layout of file is read."""
    split_method: str | None = None
    erased: str = ""
    """The signature of the forgotten users who are gone from every part."""
    contents: dict[str, tuple[str, str]] = {}
    """For each file of the last night: the version that its storage reported, and its content's hash."""
    surveyed: dict[str, Surveyed] = {}
    """What the survey found about each of those files."""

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
