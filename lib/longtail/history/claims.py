"""Which stored rows each delivery vouches for, and which it takes back.

An event is stored once, by the first delivery that brought it. A later delivery that has it too only keeps
it, with a bit in its claims. The history is what is left after replaying the claims of the accepted
deliveries, so any delivery can be held, dropped or accepted later without touching the rows of another.
"""

from __future__ import annotations

import zlib
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_args

import numpy as np

from longtail.history.ledger import Delivery, Meaning, Part
from longtail.lake.arrays import Arrays, read_arrays, text_array, write_pieces
from longtail.lake.location import Location


@dataclass(frozen=True)
class Selection:
    """A set of stored rows: a bit for each row of each part, by the part's path."""

    bits: Mapping[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def whole(cls, parts: Iterable[Part]) -> Selection:
        return cls({part.path: np.packbits(np.ones(part.rows, bool)) for part in parts})

    @classmethod
    def of(cls, masks: Mapping[str, np.ndarray]) -> Selection:
        return cls({path: np.packbits(mask) for path, mask in masks.items() if mask.any()})

    @classmethod
    def from_blobs(cls, blobs: Iterable[tuple[str, bytes]]) -> Selection:
        return cls({path: decompressed(blob) for path, blob in blobs})

    def blobs(self) -> list[tuple[str, bytes]]:
        """Return each part's path with its bits, compressed."""
        return [(path, zlib.compress(bits.tobytes(), 1)) for path, bits in self.bits.items()]

    def __or__(self, other: Selection) -> Selection:
        shared = {path: self.bits[path] | other.bits[path] for path in self.bits.keys() & other.bits.keys()}
        return Selection({**self.bits, **other.bits, **shared})

    def __sub__(self, other: Selection) -> Selection:
        left = {path: b & ~other.bits[path] if path in other.bits else b for path, b in self.bits.items()}
        return Selection({path: b for path, b in left.items() if path not in other.bits or b.any()})

    def __and__(self, other: Selection) -> Selection:
        return self - (self - other)

    def __iter__(self) -> Iterator[str]:
        return iter(self.bits)

    def __len__(self) -> int:
        return sum(int(np.bitwise_count(bits).sum()) for bits in self.bits.values())

    def only(self, part: Part) -> Selection:
        return Selection({part.path: self.bits[part.path]} if part.path in self.bits else {})

    def in_parts(self, paths: Container[str]) -> Selection:
        return Selection({path: bits for path, bits in self.bits.items() if path in paths})

    def mask(self, part: Part) -> np.ndarray:
        if part.path not in self.bits:
            return np.zeros(part.rows, bool)
        return np.unpackbits(self.bits[part.path], count=part.rows).view(bool)


@dataclass(frozen=True)
class Claims:
    keeps: Selection = Selection()
    removes: Selection = Selection()

    @classmethod
    def load(cls, folder: Location, delivery: Delivery) -> Claims:
        """Return a delivery's claims. It keeps all the rows of its own parts that it does not remove."""
        own = Selection.whole(delivery.parts)
        if not delivery.has_claims:
            return cls(own)
        piece = get_args(Meaning).index(delivery.settled_as) if delivery.doubt else 0
        stored = read_arrays(folder / delivery.claims_path, piece)
        blobs, kept = unpacked(stored), int(stored["kept"][0])
        keeps, removes = Selection.from_blobs(blobs[:kept]), Selection.from_blobs(blobs[kept:])
        return cls(keeps | (own - removes), removes)

    def _stored(self) -> Arrays:
        return packed(self.keeps.blobs() + self.removes.blobs()) | {"kept": np.array([len(self.keeps.bits)])}


def save_claims(folder: Location, delivery: Delivery, alternatives: Sequence[Claims]) -> None:
    """Store a delivery's claims. One that is in doubt has an alternative for each `Meaning`."""
    delivery.has_claims = any(claims.keeps.bits or claims.removes.bits for claims in alternatives)
    if delivery.has_claims:
        file = folder / delivery.claims_path
        write_pieces(file, [claims._stored() for claims in alternatives])
        delivery.claims_size = file.info().size


def decompressed(blob: bytes) -> np.ndarray:
    """Return the bits in one of a selection's `blobs`."""
    return np.frombuffer(zlib.decompress(blob), np.uint8)


def packed(blobs: Sequence[tuple[str, bytes]]) -> Arrays:
    """Return the arrays that store some bytes for each part."""
    return {
        "paths": text_array([path for path, _ in blobs]),
        "ends": np.cumsum([0, *(len(blob) for _, blob in blobs)]),
        "bits": np.frombuffer(b"".join(blob for _, blob in blobs), np.uint8),
    }


def unpacked(stored: Arrays) -> list[tuple[str, bytes]]:
    cuts = zip(stored["paths"].to_pylist(), stored["ends"], stored["ends"][1:], strict=False)
    return [(path, stored["bits"][start:stop].tobytes()) for path, start, stop in cuts]
