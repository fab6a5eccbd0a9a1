"""The nearest rows of every row are found without a self-join: groups of blocks meet each other in turn."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.dataset.ratings import OTHER_SIDE, Ratings, Side
from longtail.dataset.shards import Shards
from longtail.kernels.hashing import uniforms
from longtail.kernels.similarity import FORMULAS, Measure, Nearest, offer_neighbors, prepared
from longtail.kernels.sparse import Rows, pointers
from longtail.lake.arrays import Arrays, read_arrays, write_arrays
from longtail.lake.location import Location

# A task holds this many entries of its own rows, half as many of the others', and half as many neighbours.
_TASK_ENTRIES = 64_000_000
# As a neighbour, a long row is sampled this many times as deeply, since short rows meet few of its entries.
_DEEPER_AS_NEIGHBOR = 5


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
    per_entry: int = 2**20
    """A row gets at most this many neighbours for each of its entries."""


def find_neighbors(
    cluster: Cluster,
    matrix: Matrix,
    search: Search,
    folder: Location,
    allowed: Callable[[], np.ndarray] | None = None,
    wanted: Callable[[int], np.ndarray] | None = None,
) -> Shards:
    """Store rows of neighbours, nearest first, with their `supports`, in two stages.

    Only `allowed` rows are neighbours, and only the rows that `wanted` marks in each block get any. With the
    measure "product", `squares` has each row's product with itself.
    """
    found, scratch = Shards(folder, matrix.bounds), (folder / "columns").as_scratch()
    count, height = min(search.count, matrix.bounds[-1]), matrix.bounds[-1]
    # Every task reads every group, so both are as few as memory allows, and as keep all cores busy.
    groups = _runs_of_blocks(
        matrix, 2 * min(matrix.entries, height * search.max_row * _DEEPER_AS_NEIGHBOR), 1
    )
    slots = cluster.slots if len(found.blocks) > 1 else 1
    tasks = _runs_of_blocks(
        matrix, max(min(matrix.entries, height * search.max_row), 2 * height * count), slots
    )

    def transpose(blocks: range) -> None:
        write_arrays(scratch / f"{blocks.start}.arrow", **_by_column(matrix, search, blocks, allowed))

    def followed(block: int) -> tuple[Rows, np.ndarray, Arrays]:
        rows, by_row = prepared(matrix.rows(block), search.measure), {}
        if search.measure == "product":
            by_row["squares"] = rows.sums(np.square(rows.values)).astype(np.float32)
        rows = rows.where(rows.spread(wanted(block))) if wanted else rows
        return _first(rows, search.max_row), rows.lengths, by_row

    def meet(blocks: range) -> None:
        parts, lengths, by_rows = zip(*map(followed, blocks), strict=True)
        rows, first = Rows.stack(list(parts)), matrix.bounds[blocks.start]
        del parts
        others = (read_arrays(scratch / f"{group.start}.arrow") for group in groups)
        neighbors, supports = _nearest(rows, first, np.concatenate(lengths), others, matrix, search)
        for block, by_row in zip(blocks, by_rows, strict=True):
            start, stop = (bound - first for bound in matrix.bounds[block : block + 2])
            entries = slice(neighbors.indptr[start], neighbors.indptr[stop])
            own = neighbors.between(start, stop)._asdict()
            found.write(block, **own, supports=supports[entries], **by_row)

    cluster.map("Preparing similarities", transpose, groups)
    cluster.map("Finding neighbours", meet, tasks)
    scratch.delete_folder()
    return found


def neighbors_of(rows: Rows, matrix: Matrix, search: Search) -> Rows:
    """Return the nearest rows of the matrix for a few rows that are not in it, without a Spark stage."""
    blocks = range(len(matrix.bounds) - 1)
    others = (_by_column(matrix, search, range(block, block + 1), None) for block in blocks)
    return _nearest(prepared(rows, search.measure), matrix.bounds[-1], rows.lengths, others, matrix, search)[
        0
    ]


def _runs_of_blocks(matrix: Matrix, entries: int, slots: int) -> list[range]:
    """Cut the blocks into a multiple of `slots` runs, none of which has more entries than a task holds."""
    blocks = len(matrix.bounds) - 1
    count = min(max(-(-entries // (_TASK_ENTRIES * slots)), 1) * slots, blocks)
    return [range(blocks * number // count, blocks * (number + 1) // count) for number in range(count)]


def _first(rows: Rows, most: int) -> Rows:
    return rows.first(most) if rows.lengths.max(initial=0) > most else rows


def _by_column(
    matrix: Matrix, search: Search, blocks: range, allowed: Callable[[], np.ndarray] | None
) -> Arrays:
    """Return some blocks transposed. Empty columns take no room, so the size follows the entries alone."""
    column_lengths, parts, lengths = matrix.column_lengths(), [], []
    for block in blocks:
        rows = prepared(matrix.rows(block), search.measure)
        lengths.append(rows.lengths)
        rows = _first(rows, _DEEPER_AS_NEIGHBOR * search.max_row)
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
    rows: Rows, first: int, lengths: np.ndarray, groups: Iterable[Arrays], matrix: Matrix, search: Search
) -> tuple[Rows, np.ndarray]:
    """`lengths` are those of the whole rows, of which `rows` may hold just the first entries."""
    room = np.minimum(lengths * search.per_entry, min(search.count, matrix.bounds[-1]))
    nearest = Nearest.with_room(room, search.above)
    for others in groups:
        column_lengths = np.zeros(matrix.width, np.int32)
        column_lengths[others["filled_columns"]] = others["column_lengths"]
        # A copy lies in large pages, in which jumping about costs a tenth less than in a mapped file.
        columns = Rows(pointers(column_lengths), others["indices"].copy(), others["values"].copy())
        offer_neighbors(
            rows,
            first,
            lengths,
            columns,
            int(others["first"][0]),
            others["lengths"],
            np.maximum(others["lengths"] / (_DEEPER_AS_NEIGHBOR * search.max_row), 1),
            others["allowed"],
            FORMULAS[search.measure],
            float(search.shrinkage),
            search.min_support,
            float(search.above),
            np.inf if search.measure == "product" else 1.0,
            nearest,
        )
    return nearest.in_order()
