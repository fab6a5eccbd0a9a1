"""The nearest rows of every row are found without a self-join: groups of blocks meet each other in turn."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.dataset.ratings import OTHER_SIDE, Ratings, Side
from longtail.dataset.shards import Shards
from longtail.kernels.best import VACANT, decode, new_heaps
from longtail.kernels.hashing import uniforms
from longtail.kernels.similarity import FORMULAS, Measure, offer_neighbors, prepared
from longtail.kernels.sparse import Rows, pointers
from longtail.lake.arrays import Arrays, read_arrays, write_arrays
from longtail.lake.location import Location

_HEAP_PLACES = 16_000_000
_GROUP_ENTRIES = 32_000_000


@dataclass(frozen=True)
class Matrix:
    """A matrix is given as blocks of sparse rows over shared columns."""

    bounds: tuple[int, ...]
    width: int
    entries: int
    rows: Callable[[int], Rows]
    keys: Callable[[int], np.ndarray]
    column_lengths: Callable[[], np.ndarray]

    @classmethod
    def of_ratings(cls, ratings: Ratings, side: Side) -> "Matrix":
        def rows(number: int) -> Rows:
            block = ratings.block(side, number)
            return block.with_global_indices(block.levels)

        return cls(
            ratings.bounds(side),
            ratings.bounds(OTHER_SIDE[side])[-1],
            ratings.count,
            rows,
            lambda number: ratings.keys(side, number),
            lambda: ratings.stored(OTHER_SIDE[side]).gather("counts"),
        )


@dataclass(frozen=True)
class Search:
    measure: Measure | Literal["product"]
    count: int
    shrinkage: float = 0.0
    min_support: int = 1
    max_column: int = 10_000
    """A longer column, such as a bot, links each row to a sample of this many others, not to all."""
    above: float = 0.0
    max_row: int = 2**31
    """Of a longer row, such as a bestseller, only the first this many entries are followed.

    Users lie in hash order, so an item's first ones are a fair sample. A user's first items are not.
    """


def find_neighbors(
    cluster: Cluster,
    matrix: Matrix,
    search: Search,
    folder: Location,
    allowed: Callable[[], np.ndarray] | None = None,
    wanted: Callable[[int], np.ndarray] | None = None,
) -> Shards:
    """Store rows of neighbours, nearest first, with their `supports`, in two stages.

    Only `allowed` rows are neighbours, and only the rows that `wanted` marks in each block get any.
    """
    found, scratch = Shards(folder, matrix.bounds), (folder / "columns").as_scratch()
    groups = _groups(cluster, matrix)

    def transpose(blocks: range) -> None:
        write_arrays(scratch / f"{blocks.start}.arrow", **_by_column(matrix, search, blocks, allowed))

    def meet(blocks: range) -> None:
        rows = Rows.stack([prepared(matrix.rows(block), search.measure) for block in blocks])
        if wanted:
            rows = rows.where(rows.spread(np.concatenate([wanted(block) for block in blocks])))
        count, first = min(search.count, matrix.bounds[-1]), matrix.bounds[blocks.start]
        parts = []
        for start, stop in pairwise(
            [*range(0, max(rows.height, 1), max(_HEAP_PLACES // count, 1)), rows.height]
        ):
            others = (read_arrays(scratch / f"{group.start}.arrow") for group in groups)
            parts.append(
                _nearest(rows.between(start, stop), first + start, others, matrix.width, search, count)
            )
        neighbors, supports = (
            Rows.stack([part[0] for part in parts]),
            np.concatenate([part[1] for part in parts]),
        )
        for block in blocks:
            start, stop = (bound - first for bound in matrix.bounds[block : block + 2])
            entries = slice(neighbors.indptr[start], neighbors.indptr[stop])
            found.write(block, **neighbors.between(start, stop)._asdict(), supports=supports[entries])

    cluster.map("Preparing similarities", transpose, groups)
    cluster.map("Finding neighbours", meet, groups)
    scratch.delete_folder()
    return found


def neighbors_of(rows: Rows, matrix: Matrix, search: Search) -> Rows:
    """Return the nearest rows of the matrix for a few rows that are not in it, without a Spark stage."""
    blocks = range(len(matrix.bounds) - 1)
    others = (_by_column(matrix, search, range(block, block + 1), None) for block in blocks)
    count = min(search.count, matrix.bounds[-1])
    return _nearest(prepared(rows, search.measure), matrix.bounds[-1], others, matrix.width, search, count)[0]


def _groups(cluster: Cluster, matrix: Matrix) -> list[range]:
    """Return as few runs of blocks as memory allows and as keep all cores busy, since every two must meet."""
    blocks = len(matrix.bounds) - 1
    slots = cluster.slots if blocks > 1 else 1
    count = min(max(-(-matrix.entries // (_GROUP_ENTRIES * slots)), 1) * slots, blocks)
    return [range(blocks * number // count, blocks * (number + 1) // count) for number in range(count)]


def _by_column(
    matrix: Matrix, search: Search, blocks: range, allowed: Callable[[], np.ndarray] | None
) -> Arrays:
    """Return some blocks transposed. Empty columns take no room, so the size follows the entries alone."""
    column_lengths, parts, lengths = matrix.column_lengths(), [], []
    for block in blocks:
        rows = prepared(matrix.rows(block), search.measure)
        lengths.append(rows.lengths)
        if column_lengths.max(initial=0) > search.max_column:
            draws = rows.spread(uniforms(matrix.keys(block), 0))
            rows = rows.where(draws * column_lengths[rows.indices] < search.max_column)
        parts.append(rows)
    columns = Rows.stack(parts).transposed(matrix.width)
    first, stop = matrix.bounds[blocks.start], matrix.bounds[blocks.stop]
    filled = np.flatnonzero(columns.lengths).astype(np.int32)
    return {
        "first": np.array([first]),
        "filled_columns": filled,
        "column_lengths": columns.lengths[filled].astype(np.int32),
        "indices": columns.indices,
        "values": columns.values,
        "lengths": np.concatenate(lengths),
        "allowed": allowed()[first:stop] if allowed else np.ones(stop - first, bool),
    }


def _nearest(
    rows: Rows, first: int, groups: Iterable[Arrays], width: int, search: Search, count: int
) -> tuple[Rows, np.ndarray]:
    heaps = new_heaps(rows.height, count)
    supports = np.zeros(heaps.shape, np.int32)
    for others in groups:
        column_lengths = np.zeros(width, np.int32)
        column_lengths[others["filled_columns"]] = others["column_lengths"]
        offer_neighbors(
            rows,
            first,
            Rows(pointers(column_lengths), others["indices"], others["values"]),
            int(others["first"][0]),
            others["lengths"],
            others["allowed"],
            FORMULAS[search.measure],
            float(search.shrinkage),
            search.min_support,
            float(search.above),
            np.inf if search.measure == "product" else 1.0,
            search.max_row,
            heaps,
            supports,
        )
    # Lists are mostly far shorter than their room, so rows are sorted in groups of like length.
    filled = heaps != VACANT
    lengths = filled.sum(axis=1)
    keys, supports, indptr = heaps[filled], supports[filled], pointers(lengths)
    sizes = np.ceil(np.log2(np.maximum(lengths, 1)))
    for size in np.unique(sizes[lengths > 1]):
        group = np.flatnonzero(sizes == size)
        places = np.arange(lengths[group].max())
        real = places < lengths[group, None]
        entries = np.where(real, indptr[group, None] + places, 0)
        order = np.argsort(np.where(real, keys[entries], VACANT), axis=1)[:, ::-1]
        sources, targets = np.take_along_axis(entries, order, 1)[real], entries[real]
        keys[targets], supports[targets] = keys[sources], supports[sources]
    return Rows(indptr, *decode(keys)), supports
