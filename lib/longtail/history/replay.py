"""Replaying claims, to learn which rows count and which delivery last vouched for each.

A checkpoint holds the outcome for the deliveries up to last night, so a night reads only the newest claims.
It is a cache: after an older delivery was dropped or accepted, or if it is lost, all claims are read once.
"""

from __future__ import annotations

import hashlib
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from longtail.history.claims import Claims, Selection, decompressed, packed, unpacked
from longtail.history.ledger import Delivery, Ledger, Part
from longtail.lake.arrays import read_arrays, write_pieces
from longtail.lake.location import DamagedFileError, Location
from longtail.lake.parallel import in_parallel

CHECKPOINT_FILE = "checkpoint.arrow"


@dataclass(frozen=True)
class Standing:
    """The outcome of replaying some deliveries."""

    deliveries: Sequence[Delivery] = ()
    live: Selection = field(default_factory=Selection)
    vouchers: Mapping[str, bytes] = field(default_factory=dict)
    """The compressed `vouchers_of` each part on which a later delivery has claims."""

    @classmethod
    def after(cls, folder: Location, ledger: Ledger, deliveries: Iterable[Delivery]) -> Standing:
        ordered = sorted(deliveries, key=lambda delivery: delivery.number)
        base, parts = _checkpoint(folder, ordered), ledger.parts
        layers, added, claimed = _last_claims(folder, ordered[len(base.deliveries) :])
        owners = {part.path: delivery.number for delivery in ordered for part in delivery.parts}
        vouchers = {path: blob for path, blob in base.vouchers.items() if path in parts}
        for path in layers.keys() & parts.keys():
            cells = vouchers_of(parts[path], vouchers.get(path), owners.get(path, 0))
            for voucher, blob in layers[path]:
                cells[np.unpackbits(decompressed(blob), count=len(cells)) > 0] = voucher
            vouchers[path] = pa.compress(cells.data, "zstd", asbytes=True)
        return cls(ordered, ((base.live - claimed) | added).in_parts(parts), vouchers)

    def save(self, folder: Location) -> None:
        """Make this the checkpoint. Without claims there is nothing to spare."""
        if self.vouchers:
            head = {"count": np.array([len(self.deliveries)]), "digest": _digest(self.deliveries)}
            pieces = [packed(self.live.blobs()) | head, packed(list(self.vouchers.items())) | head]
            write_pieces(folder / CHECKPOINT_FILE, pieces)


def vouchers_of(part: Part, compressed: bytes | None, owner: int) -> np.ndarray:
    """Return the last delivery that kept each row, or the negative of the one that removed it, or 0.

    `owner` is the delivery that stored the part, or 0 if that was not replayed.
    """
    if compressed is None:
        return np.full(part.rows, owner, np.int32)
    return np.frombuffer(pa.decompress(compressed, 4 * part.rows, "zstd"), np.int32).copy()


def replay(folder: Location, ledger: Ledger, deliveries: Iterable[Delivery]) -> Selection:
    """Return the rows that are left after these deliveries."""
    ordered = sorted(deliveries, key=lambda delivery: delivery.number)
    base = _checkpoint(folder, ordered)
    live = base.live
    for claims in in_parallel(
        lambda delivery: Claims.load(folder, delivery), ordered[len(base.deliveries) :]
    ):
        live = (live - claims.removes if claims.removes.bits else live) | claims.keeps
    return live.in_parts(ledger.parts)


def _last_claims(
    folder: Location, deliveries: Sequence[Delivery]
) -> tuple[dict[str, list[tuple[int, bytes]]], Selection, Selection]:
    """Return the last claim on each row: by part and voucher, then those that keep, then all of them."""
    layers: dict[str, list[tuple[int, bytes]]] = {}
    kept, claimed, newest_first = Selection(), Selection(), deliveries[::-1]
    loaded = in_parallel(lambda delivery: Claims.load(folder, delivery), newest_first)
    for delivery, claims in zip(newest_first, loaded, strict=True):
        keeps, removes = claims.keeps - claimed, claims.removes - claimed
        foreign = keeps - Selection.whole(delivery.parts)
        for voucher, rows in ((delivery.number, foreign), (-delivery.number, removes)):
            for path, blob in rows.blobs():
                layers.setdefault(path, []).append((voucher, blob))
        kept, claimed = kept | keeps, claimed | keeps | removes
    return layers, kept, claimed


def _digest(deliveries: Sequence[Delivery]) -> np.ndarray:
    names = [f"{delivery.folder} {delivery.settled_as} {delivery.has_claims}" for delivery in deliveries]
    return np.frombuffer(hashlib.sha256("\n".join(names).encode()).digest(), np.uint8)


def _checkpoint(folder: Location, deliveries: Sequence[Delivery]) -> Standing:
    """Return the checkpoint if it stands for the first of these deliveries, or else the empty standing."""
    try:
        live, vouchers = (read_arrays(folder / CHECKPOINT_FILE, piece) for piece in (0, 1))
        replayed = deliveries[: int(live["count"][0])]
        if not all(np.array_equal(piece["digest"], _digest(replayed)) for piece in (live, vouchers)):
            return Standing()
        return Standing(replayed, Selection.from_blobs(unpacked(live)), dict(unpacked(vouchers)))
    except (FileNotFoundError, DamagedFileError, zlib.error):
        return Standing()
