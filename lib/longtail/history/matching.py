"""Comparing new deliveries with the stored rows, across tasks.

Only parts that can share an event are read. A sample of their hashes comes to the driver, where each new
delivery is understood. Then all hashes are sent to buckets, each bucket is paired in one task, and the
findings return to the parts. A part of a new delivery keeps only the rows that are new.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa

from longtail.compute.cluster import Cluster
from longtail.compute.exchange import Exchange, split_by
from longtail.history.claims import Selection
from longtail.history.keys import COMPARED, keys_of, pairs_of
from longtail.history.ledger import Part
from longtail.history.pairing import Finding, Understanding, pair_rows
from longtail.history.parts import is_blank, read_part, rewrite_part
from longtail.history.replay import vouchers_of
from longtail.history.rows import ASIDE, LIVE, REMOVED, UNSTORED, Newcomer, Rows, concatenated
from longtail.history.tasks import ROW_BYTES, spread
from longtail.lake.arrays import Arrays, read_arrays, write_arrays
from longtail.lake.location import Location

SAMPLE_ROWS = 1_000_000
BUCKET_ROWS = 2_000_000
# Up to this many new rows, a table of their hashes spares nearly all stored rows the trip to a bucket.
_FILTERED_ROWS = 4_000_000
_FILTER_BITS = 25

Result = TypeVar("Result")
Findings = dict[tuple[int, int], Selection]
"""The rows of each `Finding`, by the number of the new delivery and the finding."""


@dataclass(frozen=True)
class ComparedPart:
    """A part, with what is known about its rows before tonight's deliveries."""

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
            "position": np.arange(self.part.rows, dtype=np.int32),
        }


@dataclass(frozen=True)
class Outcome:
    parts: dict[str, Part | None]
    """What is left of each part of a new delivery, by its staged path."""
    findings: Findings
    counts: dict[int, np.ndarray]
    """Each new delivery's `Pairing.counts`."""


def sample_rows(
    cluster: Cluster, folder: Location, parts: Sequence[ComparedPart], newcomers: Sequence[Newcomer]
) -> Rows:
    """Return the rows of a share of all pairs of user and item, in the new deliveries' periods."""
    wanted = {int(p) for new in newcomers if len(new.reach) for p in (*new.parts, *new.reach)}
    share = SAMPLE_ROWS / max(sum(parts[place].part.rows for place in wanted), 1)
    chosen = sorted(wanted) or [0]
    found = _on_parts(cluster, "Comparing deliveries", partial(_sample, folder, share), parts, chosen)
    pieces, nothing = (
        dict(zip(chosen, found, strict=True)),
        {name: cells[:0] for name, cells in found[0].items()},
    )
    return concatenated([pieces.get(place, nothing) for place in range(len(parts))])[0]


def _sample(folder: Location, share: float, _: int, compared: ComparedPart) -> Arrays:
    events = read_part(folder, compared.part, COMPARED)
    chosen = ~is_blank(events["item_id"])
    if share < 1:
        chosen &= pairs_of(events) < np.uint64(int(share * 2**64))
    keys = keys_of(events.filter(pa.array(chosen)) if not chosen.all() else events)
    del keys["item"]
    return keys | {name: cells[chosen] for name, cells in compared.state().items()}


def _on_parts(
    cluster: Cluster,
    label: str,
    task: Callable[[int, ComparedPart], Result],
    parts: Sequence[ComparedPart],
    places: Collection[int],
) -> list[Result]:
    jobs = [(place, parts[place]) for place in places]
    return spread(
        cluster, label, lambda job: task(*job), jobs, [ROW_BYTES * job[1].part.rows for job in jobs]
    )


def match(
    cluster: Cluster,
    folder: Location,
    parts: Sequence[ComparedPart],
    understood: Sequence[tuple[Newcomer, Understanding]],
) -> Outcome:
    """Pair all rows as was understood, and cut the new parts down to the rows that they must store."""
    new = [place for place, compared in enumerate(parts) if compared.is_new]
    stored = [place for place, compared in enumerate(parts) if not compared.is_new]
    rows, new_rows = (sum(parts[place].part.rows for place in places) for places in (new + stored, new))
    restated = [voucher for _, understanding in understood for voucher in understanding.restates]
    is_filtered = new_rows <= _FILTERED_ROWS < rows
    sent = min(rows, 3 * new_rows + rows // 8) if is_filtered and not restated else rows
    buckets, scratch = -(-sent // BUCKET_ROWS), (folder / "matching").as_scratch()
    job = _Match(
        folder,
        Exchange(scratch / "keys", len(parts)),
        Exchange(scratch / "findings", buckets),
        by_item=any("event_id" in compared.part.columns for compared in parts),
        filter=scratch / "filter" if is_filtered else None,
        restated=tuple(set(restated)),
    )
    try:
        _on_parts(cluster, "Hashing new events", job.send, parts, new)
        job.write_filter(new)
        _on_parts(cluster, "Hashing stored events", job.send, parts, stored)
        sizes = [ROW_BYTES * rows // buckets] * buckets
        counts = spread(cluster, "Matching events", partial(job.pair, understood), range(buckets), sizes)
        results = _on_parts(cluster, "Storing new events", job.receive, parts, range(len(parts)))
    finally:
        scratch.delete()
    bits: dict[tuple[int, int], dict[str, np.ndarray]] = defaultdict(dict)
    for _, found in results:
        for label, selection in found.items():
            bits[label] |= selection.bits
    return Outcome(
        {parts[place].part.path: results[place][0] for place in new},
        defaultdict(Selection, {label: Selection(own) for label, own in bits.items()}),
        dict(zip((newcomer.number for newcomer, _ in understood), np.sum(counts, axis=0), strict=True)),
    )


@dataclass(frozen=True)
class _Match:
    folder: Location
    keys: Exchange
    findings: Exchange
    by_item: bool
    """An event that is sent again under its id may have another time or user, but it keeps its item."""
    filter: Location | None
    restated: tuple[int, ...]

    def send(self, place: int, compared: ComparedPart) -> None:
        events = read_part(self.folder, compared.part, COMPARED)
        keys, wanted = keys_of(events) | compared.state(), ~is_blank(events["item_id"])
        items = keys.pop("item")
        if self.filter and not compared.is_new:
            table = np.unpackbits(read_arrays(self.filter)["wanted"]).view(bool)
            may_match = table[_filter_places(keys["pair"])]
            may_match |= table[_filter_places(keys["identity"])] & (keys["identity"] != 0)
            wanted &= may_match | np.isin(keys["voucher"], self.restated) | (keys["outdated_by"] != 0)
        buckets = self.findings.senders
        receivers = ((items if self.by_item else keys["pair"]) >> np.uint64(8)) % np.uint64(buckets)
        # The rows that are not wanted go to one more receiver, whose piece is not written.
        self.keys.send(
            place, split_by(np.where(wanted, receivers, buckets).astype(np.int32), buckets + 1, **keys)[:-1]
        )

    def write_filter(self, new: Sequence[int]) -> None:
        if self.filter:
            wanted = np.zeros(1 << _FILTER_BITS, bool)
            for bucket in range(self.findings.senders):
                for piece in self.keys.receive(bucket, new):
                    wanted[_filter_places(piece["pair"])] = wanted[_filter_places(piece["identity"])] = True
            write_arrays(self.filter, wanted=np.packbits(wanted))

    def pair(self, understood: Sequence[tuple[Newcomer, Understanding]], bucket: int) -> np.ndarray:
        rows, positions = concatenated(list(self.keys.receive(bucket)))
        labels, found, counts = [], [], []
        for newcomer, understanding in understood:
            pairing = pair_rows(rows, newcomer, understanding)
            counts.append(pairing.counts)
            for finding, chosen in pairing.findings.items():
                labels.append(np.full(len(chosen), newcomer.number * len(Finding) + finding, np.int32))
                found.append(chosen)
        chosen = np.concatenate(found)
        places = np.repeat(np.arange(self.keys.senders, dtype=np.int32), np.diff(rows.cuts))[chosen]
        pieces = split_by(
            places, self.keys.senders, labels=np.concatenate(labels), positions=positions[chosen]
        )
        self.findings.send(bucket, pieces)
        return np.array(counts)

    def receive(self, place: int, compared: ComparedPart) -> tuple[Part | None, Findings]:
        part, pieces = compared.part, list(self.findings.receive(place))
        labels, positions = (np.concatenate([piece[name] for piece in pieces]) for name in pieces[0])
        masks = {}
        for label in np.flatnonzero(np.bincount(labels)).tolist():
            masks[divmod(label, len(Finding))] = mask = np.zeros(part.rows, bool)
            mask[positions[labels == label]] = True
        nothing = np.zeros(part.rows, bool)
        stored = masks.pop((compared.owner, Finding.STORES), nothing)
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
