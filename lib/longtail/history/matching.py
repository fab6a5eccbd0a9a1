"""Comparing new deliveries with the stored rows, across tasks.

Only parts that can share an event are read. A sample of their hashes comes to the driver, where each new
delivery is understood. Then all hashes are sent to buckets, each bucket is paired in one task, and the
findings return to the parts. A part of a new delivery keeps only the rows that are new.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.compute.exchange import Exchange, split_by
from longtail.history.claims import Selection
from longtail.history.keys import COMPARED, keys_of, pairs_of
from longtail.history.ledger import Part
from longtail.history.pairing import Finding, Understanding, pair_rows
from longtail.history.parts import is_blank, read_part, rewrite_part
from longtail.history.replay import vouchers_of
from longtail.history.rows import ASIDE, LIVE, REMOVED, UNSTORED, Newcomer, Rows, as_rows
from longtail.history.tasks import ROW_BYTES, in_groups, spread
from longtail.lake.arrays import Arrays, read_arrays, write_arrays
from longtail.lake.location import Location
from longtail.lake.parallel import in_parallel

SAMPLE_ROWS = 1_000_000
BUCKET_ROWS = 2_000_000
# Small parts travel together, or a thousand nights would make a thousand files for each bucket to fetch.
BATCH_ROWS = 1_000_000
# Up to this many new rows, a table of their hashes spares nearly all stored rows the trip to a bucket.
_FILTERED_ROWS = 4_000_000
_FILTER_BITS = 25

Result = TypeVar("Result")
Findings = dict[tuple[int, int], Selection]
"""The rows of each `Finding`, by the number of the new delivery and the finding."""


@dataclass(frozen=True)
class ComparedPart:
    """A part, with what is known about its rows before tonight's deliveries."""

    place: int
    """Its position among the parts that are compared."""
    part: Part
    owner: int
    is_new: bool
    counts: bool
    """Whether its owner is part of the history."""
    vouchers: bytes | None
    marks: Mapping[int, Selection]
    """The rows that get each value of `Rows.outdated_by`."""
    remaining: Selection

    def state(self) -> Arrays:
        last = vouchers_of(self.part, self.vouchers, self.owner if self.counts else 0)
        status = np.select([last > 0, last < 0], [LIVE, REMOVED], UNSTORED if self.is_new else ASIDE)
        outdated_by = np.zeros(self.part.rows, np.int32)
        for mark, rows in sorted(self.marks.items()):
            outdated_by[rows.mask(self.part)] = mark
        return {
            "voucher": np.where(last == 0, np.int32(self.owner), np.abs(last)),
            "status": status.astype(np.int8),
            "outdated_by": outdated_by,
            "remains": self.remaining.mask(self.part),
            "place": np.full(self.part.rows, self.place, np.int32),
            "position": np.arange(self.part.rows, dtype=np.int32),
        }


@dataclass(frozen=True)
class Outcome:
    parts: dict[str, Part | None]
    """What is left of each part of a new delivery, by its staged path."""
    findings: Findings
    counts: dict[int, np.ndarray]
    """Each new delivery's `Pairing.counts`."""


Batch = list[ComparedPart]


def _batched(parts: Sequence[ComparedPart]) -> list[Batch]:
    return in_groups(parts, (compared.part.rows for compared in parts), BATCH_ROWS)


def _on_batches(
    cluster: Cluster,
    label: str,
    task: Callable[[int, Batch], Result],
    batches: Sequence[Batch],
    first: int = 0,
) -> list[Result]:
    sizes = [ROW_BYTES * sum(compared.part.rows for compared in batch) for batch in batches]
    return spread(cluster, label, lambda job: task(*job), list(enumerate(batches, first)), sizes)


def _joined(pieces: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def _hashed(folder: Location, batch: Batch, share: float = 1) -> Arrays:
    """Return the keys and the state of a batch's rows, for this share of all pairs of user and item."""
    pieces = []
    tables = in_parallel(
        lambda compared: read_part(folder, compared.part, COMPARED), batch, folder.reads_at_once
    )
    for compared, events in zip(batch, tables, strict=True):
        state = compared.state()
        if share < 1 or compared.part.erased:
            chosen = ~is_blank(events["item_id"]) & (pairs_of(events) <= min(int(share * 2**64), 2**64 - 1))
            events, state = events.filter(chosen), {name: cells[chosen] for name, cells in state.items()}
        pieces.append(keys_of(events) | state)
    return _joined(pieces)


def sample_rows(
    cluster: Cluster, folder: Location, parts: Sequence[ComparedPart], newcomers: Sequence[Newcomer]
) -> Rows:
    """Return the rows of a share of all pairs of user and item, in the new deliveries' periods."""
    places = {int(place) for new in newcomers if len(new.reach) for place in (*new.parts, *new.reach)}
    share = SAMPLE_ROWS / sum(parts[place].part.rows for place in places) if places else 0
    batches = _batched([parts[place] for place in sorted(places) or [len(parts) - 1]])
    arrays = _joined(
        _on_batches(cluster, "Comparing deliveries", lambda _, own: _hashed(folder, own, share), batches)
    )
    return as_rows(arrays, len(parts), min(share, 1))


def match(
    cluster: Cluster,
    folder: Location,
    parts: Sequence[ComparedPart],
    understood: Sequence[tuple[Newcomer, Understanding]],
) -> Outcome:
    """Pair all rows as was understood, and cut the new parts down to the rows that they must store."""
    stored, new = (_batched([own for own in parts if own.is_new == is_new]) for is_new in (False, True))
    rows, new_rows = sum(own.part.rows for own in parts), sum(own.part.rows for own in parts if own.is_new)
    restated = {voucher for _, understanding in understood for voucher in understanding.restates}
    is_filtered = new_rows <= _FILTERED_ROWS < rows
    sent = min(rows, 3 * new_rows + rows // 8) if is_filtered and not restated else rows
    buckets, scratch, batches = -(-sent // BUCKET_ROWS), (folder / "matching").as_scratch(), stored + new
    job = _Match(
        folder,
        Exchange(scratch / "keys", len(batches), buckets),
        Exchange(scratch / "findings", buckets, len(batches)),
        batch_of=np.repeat(np.arange(len(batches), dtype=np.int32), list(map(len, batches))),
        by_item=any("event_id" in compared.part.columns for compared in parts),
        filter=scratch / "filter" if is_filtered else None,
        restated=tuple(restated),
    )
    try:
        _on_batches(cluster, "Hashing new events", job.send, new, len(stored))
        job.write_filter(range(len(stored), len(batches)))
        _on_batches(cluster, "Hashing stored events", job.send, stored)
        job.keys.relay(cluster, "Relaying events")
        sizes = [ROW_BYTES * rows // buckets] * buckets
        counts = spread(cluster, "Matching events", partial(job.pair, understood), range(buckets), sizes)
        job.findings.relay(cluster, "Relaying findings")
        results = [
            own for batch in _on_batches(cluster, "Storing new events", job.receive, batches) for own in batch
        ]
    finally:
        scratch.delete()
    bits: dict[tuple[int, int], dict[str, np.ndarray]] = defaultdict(dict)
    for _, found in results:
        for label, selection in found.items():
            bits[label] |= selection.bits
    return Outcome(
        {compared.part.path: results[compared.place][0] for compared in parts if compared.is_new},
        defaultdict(Selection, {label: Selection(own) for label, own in bits.items()}),
        dict(zip((newcomer.number for newcomer, _ in understood), np.sum(counts, axis=0), strict=True)),
    )


@dataclass(frozen=True)
class _Match:
    folder: Location
    keys: Exchange
    findings: Exchange
    batch_of: np.ndarray
    """The number of each part's batch."""
    by_item: bool
    """An event that is sent again under its id may have another time or user, but it keeps its item."""
    filter: Location | None
    restated: tuple[int, ...]

    def send(self, number: int, batch: Batch) -> None:
        keys = _hashed(self.folder, batch)
        if self.filter and not batch[0].is_new:
            table = np.unpackbits(read_arrays(self.filter)["wanted"]).view(bool)
            wanted = table[_filter_places(keys["pair"])]
            wanted |= table[_filter_places(keys["identity"])] & (keys["identity"] != 0)
            wanted |= np.isin(keys["voucher"], self.restated) | (keys["outdated_by"] != 0)
            keys = {name: cells[wanted] for name, cells in keys.items()}
        buckets = self.findings.senders
        receivers = keys["item" if self.by_item else "pair"] % buckets
        self.keys.send(number, split_by(receivers.astype(np.int32), buckets, **keys))

    def write_filter(self, new_batches: Sequence[int]) -> None:
        if self.filter:
            wanted = np.zeros(1 << _FILTER_BITS, bool)
            for bucket in range(self.findings.senders):
                for piece in self.keys.receive(bucket, new_batches):
                    wanted[_filter_places(piece["pair"])] = wanted[_filter_places(piece["identity"])] = True
            write_arrays(self.filter, wanted=np.packbits(wanted))

    def pair(self, understood: Sequence[tuple[Newcomer, Understanding]], bucket: int) -> np.ndarray:
        arrays = _joined(list(self.keys.receive(bucket)))
        rows, labels, found, counts = as_rows(arrays, len(self.batch_of)), [], [], []
        for newcomer, understanding in understood:
            pairing = pair_rows(rows, newcomer, understanding)
            counts.append(pairing.counts)
            for finding, chosen in pairing.findings.items():
                labels.append(np.full(len(chosen), newcomer.number * len(Finding) + finding, np.int32))
                found.append(chosen)
        chosen = np.concatenate(found)
        findings = {name: arrays[name][chosen] for name in ("place", "position")}
        receivers = self.batch_of[findings["place"]]
        self.findings.send(
            bucket, split_by(receivers, self.keys.senders, label=np.concatenate(labels), **findings)
        )
        return np.array(counts)

    def receive(self, number: int, batch: Batch) -> list[tuple[Part | None, Findings]]:
        findings = _joined(list(self.findings.receive(number)))
        pieces = split_by(findings.pop("place") - batch[0].place, len(batch), **findings)
        return [
            self._apply(own, piece["label"], piece["position"])
            for own, piece in zip(batch, pieces, strict=True)
        ]

    def _apply(
        self, compared: ComparedPart, labels: np.ndarray, positions: np.ndarray
    ) -> tuple[Part | None, Findings]:
        part, masks = compared.part, {}
        for label in np.flatnonzero(np.bincount(labels)).tolist():
            masks[divmod(label, len(Finding))] = mask = np.zeros(part.rows, bool)
            mask[positions[labels == label]] = True
        stored = masks.pop((compared.owner, Finding.STORES), np.zeros(part.rows, bool))
        stored |= masks.get((compared.owner, Finding.SPARE), False)
        if compared.is_new and not stored.all():
            if not stored.any():
                return None, {}
            events = read_part(self.folder, part).filter(stored)
            part = rewrite_part(self.folder, part, part.path.replace(".parquet", "-new.parquet"), events)
            masks = {label: mask[stored] for label, mask in masks.items()}
        return part, {label: Selection.of({part.path: mask}) for label, mask in masks.items()}


def _filter_places(keys: np.ndarray) -> np.ndarray:
    return np.asarray(keys >> np.uint64(64 - _FILTER_BITS))
