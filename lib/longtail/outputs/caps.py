"""Limits on how many items of one label a list may hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from longtail.kernels.picking import pick_lists
from longtail.kernels.sparse import Rows

_DEEPEST_PER_PLACE = 1000


def places_in_row(rows: Rows) -> np.ndarray:
    """Return the position of each entry within its row."""
    return np.arange(len(rows.indices)) - rows.spread(rows.indptr[:-1])


def numbered_labels(labels: pa.ListArray) -> tuple[Rows, pa.Array]:
    """Return each row's labels by number, and the name of each number."""
    encoded = labels.flatten().dictionary_encode()
    codes = encoded.indices.to_numpy()
    return Rows(
        labels.offsets.to_numpy().astype(np.int64), codes, np.ones(len(codes), np.float32)
    ), encoded.dictionary


@dataclass(frozen=True)
class Cap:
    """At most `limit` items for each label of one column. An item may have several, or none."""

    setting: str
    limit: int
    labels: Rows
    names: pa.Array
    counts_owner: bool = False
    """Whether, in a list for an item, that item takes up a place of its own labels."""


@dataclass(frozen=True)
class Caps:
    """Several caps at once, with the labels of all numbered through."""

    parts: tuple[Cap, ...]
    labels: Rows
    limits: np.ndarray
    counts_owner: np.ndarray

    @classmethod
    def of(cls, item_count: int, parts: Sequence[Cap] = ()) -> Caps:
        widths = np.array([int(cap.labels.indices.max(initial=-1)) + 1 for cap in parts], int)
        labels = Rows.beside(
            [Rows.empty(item_count), *(cap.labels for cap in parts)], np.cumsum([0, 0, *widths])
        )
        limits = np.repeat(np.array([cap.limit for cap in parts], np.int32), widths)
        return cls(
            tuple(parts), labels, limits, np.repeat(np.array([c.counts_owner for c in parts], bool), widths)
        )

    def __bool__(self) -> bool:
        return bool(self.parts)

    def with_more(self, parts: Sequence[Cap]) -> Caps:
        return Caps.of(self.labels.height, [*self.parts, *parts]) if parts else self

    def pick(self, candidates: np.ndarray, fallback: np.ndarray, banned: Rows, n: int) -> np.ndarray:
        """Return the places that `pick_lists` takes."""
        return pick_lists(
            candidates, fallback, banned, self.labels, self.limits, Rows.empty(len(candidates)), n
        )

    def first_fitting(self, ranked: Rows, n: int, owners: np.ndarray | None = None) -> np.ndarray:
        """Return which entries of ranked rows are the first n that fit. `owners` has each row's item."""
        places = places_in_row(ranked)
        if not self:
            return places < n
        depth, nothing = min(_DEEPEST_PER_PLACE * n, ranked.lengths.max(initial=0)), Rows.empty(ranked.height)
        table = np.full((ranked.height, depth), -1, np.int32)
        table[np.arange(depth) < ranked.lengths[:, None]] = ranked.indices[places < depth]
        held = nothing if owners is None else self.labels.take(owners)
        held = held.where(self.counts_owner[held.indices])
        picked = pick_lists(table, nothing.indices, nothing, self.labels, self.limits, held, n)
        kept = np.zeros(len(places), bool)
        kept[(picked + ranked.indptr[:-1, None])[picked >= 0]] = True
        return kept
