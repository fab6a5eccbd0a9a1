"""Reading the history of a format 1 lake: cleaned files in `sources/`, which each run listed by name."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import partial

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from longtail.compute.cluster import Cluster
from longtail.feedback import Feedback
from longtail.history.evidence import Circumstances
from longtail.history.forgotten import signature
from longtail.history.ledger import DeliveredFile, Delivery, Ledger
from longtail.history.naming import delivery_name
from longtail.history.reconciling import Staged, reconcile
from longtail.history.staging import Stretch, new_delivery, stage
from longtail.history.tasks import ROW_BYTES
from longtail.lake.location import DamagedFileError, Location
from longtail.readers.cleaning import REJECTS, Cleaned


class ListedFile(BaseModel, frozen=True):
    name: str
    day: date | None
    content: str
    key: str | None
    """The folder of its cleaned rows, or None if it had none."""


class Listing(BaseModel, frozen=True):
    """The history as a run's request recorded it."""

    feedback: Feedback
    has_time: bool
    until: date | None
    sources: tuple[ListedFile, ...]
    rows: int
    digest: str


class _Piece(BaseModel):
    parts: dict[str, object]
    rejects: dict[str, int]
    length: int


class _Marker(BaseModel):
    meaning: str = "numbers"
    pieces: list[_Piece]


@dataclass(frozen=True)
class Conversion:
    cluster: Cluster
    sources: Location
    folder: Location

    def deliveries(self, listing: Listing, night: date) -> list[Delivery]:
        """Return the deliveries that the listed files form. Their rows are not read yet."""
        distinct = {file.key: file for file in reversed(listing.sources) if file.key}
        groups: dict[tuple[str, date | None], list[DeliveredFile]] = {}
        for key, file in reversed(distinct.items()):
            if marker := self._marker(key):
                record = DeliveredFile(name=file.name, content=file.content, key=key, meaning=marker.meaning)
                groups.setdefault((delivery_name(file.name), file.day), []).append(record)
        return [
            new_delivery(number, name, day, night, files)
            for number, ((name, day), files) in enumerate(groups.items(), 1)
        ]

    def fill(self, ledger: Ledger, listing: Listing, night: date, forgotten: np.ndarray) -> None:
        """Store the listed files as deliveries.

        Events that format 1 counted twice now count once.
        """
        ledger.feedback, ledger.erased = listing.feedback, signature(forgotten)
        new, stretches = self.deliveries(listing, night), []
        for delivery in new:
            for place, file in enumerate(delivery.files):
                for piece in marker.pieces if (marker := self._marker(file.key)) else ():
                    batches = partial(_batches, self.sources / file.key, piece)
                    stretches.append(Stretch(delivery, place, ROW_BYTES * piece.length, batches))
        stage(self.cluster, self.folder, stretches, forgotten)
        # The listed files were the whole history, so none of them takes rows back from another.
        staged = [
            Staged(delivery, Circumstances("replace" if delivery.is_timed else "keep")) for delivery in new
        ]
        reconcile(self.cluster, self.folder, ledger, staged)
        for delivery in new:
            if delivery.doubt:
                delivery.settle("append")
            delivery.new_rows = sum(part.rows for part in delivery.parts)

    def _marker(self, key: str) -> _Marker | None:
        place = self.sources / key
        try:
            return _Marker.model_validate((place / "source.json").read_json())
        except (FileNotFoundError, DamagedFileError):
            # Each piece left a receipt of its own, which says all that is needed.
            receipts = [file for file in place.children() if file.name.removesuffix(".json").isdecimal()]
            receipts.sort(key=lambda file: int(file.name.removesuffix(".json")))
            pieces = [_Piece.model_validate(file.read_json()) for file in receipts]
            return _Marker(pieces=pieces) if pieces else None


def _batches(place: Location, piece: _Piece) -> Iterator[Cleaned]:
    ids = pa.dictionary(pa.int32(), pa.string())
    columns = {
        "user_id": ids,
        "item_id": ids,
        "value": pa.float32(),
        "timestamp": pa.int64(),
        "row": pa.int64(),
    }
    for name in piece.parts:
        events = (place / name).read_table(list(columns), ["user_id", "item_id"])
        yield Cleaned(events, REJECTS.empty_table(), piece.length)
    for name in piece.rejects:
        yield Cleaned(pa.schema(columns).empty_table(), (place / name).read_table(), piece.length)
