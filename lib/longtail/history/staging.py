"""Cleaning the files of new deliveries into parts. Nothing counts until the ledger lists them."""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial

import numpy as np
import pyarrow as pa

from longtail.arrays import compacted
from longtail.compute.cluster import Cluster
from longtail.errors import InputError
from longtail.history.arrivals import SCAN_SPEEDUP, NamedFile, slot_of
from longtail.history.feeds import feed_of
from longtail.history.forgotten import rejects_without_users, without_users
from longtail.history.ledger import DeliveredFile, Delivery, Part, RejectsPart
from longtail.history.parts import OPTIONAL, column, without_blank_columns, write_part
from longtail.history.rejects import as_rejects
from longtail.history.tasks import spread
from longtail.lake.location import Location
from longtail.readers.cleaning import Cleaned, clean
from longtail.readers.formats import table
from longtail.readers.infer.layout import Wide
from longtail.readers.tally import Tally, tally

PART_ROWS = 4_000_000
_PART_BYTES = 160 << 20
_REJECT_ROWS = 200_000
_PACKED_RATIO = 4
# No time zone is a day ahead, and a slow clock on this machine gets a few hours more.
_FUTURE_MILLISECONDS = 30 * 3_600_000


@dataclass(frozen=True)
class Reading:
    """A stretch of an input file that one task can clean."""

    delivery: Delivery
    file: int
    size: int
    batches: Callable[[], Iterable[Cleaned]]


@dataclass
class _Staged:
    parts: list[Part] = field(default_factory=list)
    tallies: list[Tally] = field(default_factory=list)
    rejects: list[RejectsPart] = field(default_factory=list)
    rejected: int = 0
    length: int = 0
    """How many rows of the file the stretch spans."""


def new_delivery(
    number: int, name: str, day: date | None, night: date, files: list[DeliveredFile]
) -> Delivery:
    folder = f"deliveries/{number:06}-{uuid.uuid4().hex[:12]}"
    return Delivery(
        number=number,
        name=name,
        slot=slot_of(name),
        feed=feed_of(name),
        folder=folder,
        night=night,
        day=day,
        files=files,
    )


def plan_readings(cluster: Cluster, deliveries: Sequence[tuple[Delivery, list[NamedFile]]]) -> list[Reading]:
    """Cut large files into stretches."""
    files = [(one, n, file) for one, own in deliveries for n, file in enumerate(own) if file.input.layout]
    large = {place: file for place, (_, _, file) in enumerate(files) if _can_split(file)}
    sizes = [_work(file) // SCAN_SPEEDUP for file in large.values()]
    spans = dict(
        zip(large, spread(cluster, "Splitting files", _spans, list(large.values()), sizes), strict=True)
    )
    readings = []
    for place, (delivery, number, file) in enumerate(files):
        own = spans.get(place, [None])
        for index, span in enumerate(own, 1):
            batches = partial(_batches, file, span, index == len(own))
            readings.append(Reading(delivery, number, _work(file) // len(own), batches))
    return readings


def _work(file: NamedFile) -> int:
    assert file.input.found and file.input.layout
    text = getattr(file.input.layout.table, "file", None)
    return file.input.found.size * (1 if text and not text.compression else _PACKED_RATIO)


def _can_split(file: NamedFile) -> bool:
    layout = file.input.layout
    return _work(file) > table.PIECE_BYTES and not (isinstance(layout, Wide) and not layout.row_labels)


def _spans(file: NamedFile) -> Sequence[table.Span | None]:
    assert file.input.layout
    return file.input.layout.table.spans()


def _batches(file: NamedFile, span: table.Span | None, ends_file: bool) -> Iterator[Cleaned]:
    assert file.input.layout and file.input.found
    yield from clean(file.input.layout, span, ends_file)
    if file.input.found.location.version() != file.version:
        raise InputError(
            f"{file.record.name}: changed while it was being read; run again once it is complete"
        )


def stage(cluster: Cluster, folder: Location, readings: Sequence[Reading], forgotten: np.ndarray) -> None:
    """Write the parts and rejects of each reading, and enter them in its delivery."""
    latest = int(time.time() * 1000) + _FUTURE_MILLISECONDS
    jobs = [(f"{one.delivery.folder}/{number}", one.batches) for number, one in enumerate(readings)]
    task = partial(_write, folder, forgotten, latest)
    done = spread(cluster, "Reading ratings", task, jobs, [one.size for one in readings])
    rows_above: dict[tuple[int, int], int] = {}
    for reading, staged in zip(readings, done, strict=True):
        delivery, key = reading.delivery, (reading.delivery.number, reading.file)
        origin = {"file": reading.file, "rows_above": rows_above.get(key, 0)}
        rows_above[key] = origin["rows_above"] + staged.length
        delivery.parts += [part.model_copy(update=origin) for part in staged.parts]
        delivery.rejects += [part.model_copy(update=origin) for part in staged.rejects]
        delivery.files[reading.file].tallies += staged.tallies
        delivery.files[reading.file].rejected += staged.rejected
    for delivery in {reading.delivery.number: reading.delivery for reading in readings}.values():
        _add_up(delivery)


def _add_up(delivery: Delivery) -> None:
    parts = delivery.parts
    delivery.rows, delivery.timed = sum(part.rows for part in parts), sum(part.timed for part in parts)
    delivery.columns = tuple(name for name in OPTIONAL if any(name in part.columns for part in parts))
    if timed := sorted((part for part in parts if part.timed), key=lambda part: part.middle):
        delivery.first, delivery.last = min(part.first for part in timed), max(part.last for part in timed)
        halfway = np.searchsorted(np.cumsum([part.timed for part in timed]), delivery.timed / 2)
        delivery.middle = timed[halfway].middle


def _write(
    folder: Location, forgotten: np.ndarray, latest: int, job: tuple[str, Callable[[], Iterable[Cleaned]]]
) -> _Staged:
    prefix, batches = job
    staged = _Staged()
    events: list[pa.Table] = []
    rejects: list[pa.Table] = []

    def flush_events() -> None:
        if sum(map(len, events)) and len(kept := without_users(pa.concat_tables(events), forgotten)):
            kept = compacted(without_blank_columns(kept))
            staged.parts.append(write_part(folder, f"{prefix}-{len(staged.parts)}.parquet", kept))
            staged.tallies.append(tally(kept))
        events.clear()

    def flush_rejects() -> None:
        if sum(map(len, rejects)):
            kept = rejects_without_users(pa.concat_tables(rejects), forgotten).sort_by("row")
            staged.rejects.append(RejectsPart(path=f"{prefix}-rejects-{len(staged.rejects)}.parquet"))
            (folder / staged.rejects[-1].path).write_table(kept)
            staged.rejected += len(kept)
        rejects.clear()

    for batch in batches():
        rows = sum(map(len, events)) + len(batch.ratings)
        if rows > PART_ROWS or sum(some.nbytes for some in events) > _PART_BYTES:
            flush_events()
        if sum(map(len, rejects)) > _REJECT_ROWS:
            flush_rejects()
        is_future = column(batch.ratings, "timestamp") > latest
        if is_future.any():
            rejects.append(as_rejects(batch.ratings.filter(is_future), "the time is in the future"))
        events.append(batch.ratings.filter(~is_future) if is_future.any() else batch.ratings)
        rejects.append(batch.rejects)
        staged.length = batch.end
    flush_events()
    flush_rejects()
    return staged
