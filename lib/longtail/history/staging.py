"""Cleaning the files of new deliveries into parts. Nothing counts until the ledger lists them."""

from __future__ import annotations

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
from longtail.history.feeds import feed_of
from longtail.history.forgotten import rejects_without_users, without_users
from longtail.history.ledger import DeliveredFile, Delivery, Part, RejectsPart
from longtail.history.naming import SCAN_SPEEDUP, NamedFile
from longtail.history.parts import OPTIONAL, without_blank_columns, write_part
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


@dataclass(frozen=True)
class Stretch:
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
        feed=feed_of(name),
        folder=folder,
        night=night,
        day=day,
        files=files,
    )


def plan_stretches(cluster: Cluster, deliveries: Sequence[tuple[Delivery, list[NamedFile]]]) -> list[Stretch]:
    """Cut large files into stretches."""
    files = [
        (delivery, n, file) for delivery, own in deliveries for n, file in enumerate(own) if file.input.layout
    ]
    large = {place: file for place, (_, _, file) in enumerate(files) if _can_split(file)}
    sizes = [_work(file) // SCAN_SPEEDUP for file in large.values()]
    spans = dict(
        zip(large, spread(cluster, "Splitting files", _spans, list(large.values()), sizes), strict=True)
    )
    stretches = []
    for place, (delivery, number, file) in enumerate(files):
        own = spans.get(place, [None])
        for index, span in enumerate(own, 1):
            batches = partial(_batches, file, span, index == len(own))
            stretches.append(Stretch(delivery, number, _work(file) // len(own), batches))
    return stretches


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
    if file.version and file.input.found.location.version() != file.version:
        raise InputError(
            f"{file.record.name}: changed while it was being read; run again once it is complete"
        )


def stage(cluster: Cluster, folder: Location, stretches: Sequence[Stretch], forgotten: np.ndarray) -> None:
    """Write the parts and rejects of each stretch, and enter them in its delivery."""
    jobs = [
        (f"{stretch.delivery.folder}/{number}", stretch.batches) for number, stretch in enumerate(stretches)
    ]
    task = partial(_write, folder, forgotten)
    done = spread(cluster, "Reading ratings", task, jobs, [stretch.size for stretch in stretches])
    rows_above: dict[tuple[int, int], int] = {}
    for stretch, staged in zip(stretches, done, strict=True):
        delivery, key = stretch.delivery, (stretch.delivery.number, stretch.file)
        origin = {"file": stretch.file, "rows_above": rows_above.get(key, 0)}
        rows_above[key] = origin["rows_above"] + staged.length
        delivery.parts += [part.model_copy(update=origin) for part in staged.parts]
        delivery.rejects += [part.model_copy(update=origin) for part in staged.rejects]
        delivery.files[stretch.file].tallies += staged.tallies
        delivery.files[stretch.file].rejected += staged.rejected
    for delivery in {stretch.delivery.number: stretch.delivery for stretch in stretches}.values():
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
    folder: Location, forgotten: np.ndarray, job: tuple[str, Callable[[], Iterable[Cleaned]]]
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
        events.append(batch.ratings)
        rejects.append(batch.rejects)
        staged.length = batch.end
    flush_events()
    flush_rejects()
    return staged
