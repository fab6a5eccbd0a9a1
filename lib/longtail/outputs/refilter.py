"""Taking what is forbidden today out of lists that were made earlier. It needs no model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import one_chunk, to_numpy
from longtail.compute.cluster import Cluster
from longtail.dataset.ratings import blocks_of_keys
from longtail.kernels.hashing import hash_ids
from longtail.kernels.sparse import pointers
from longtail.lake.location import Location
from longtail.lake.runs import Run
from longtail.outputs.cut import item_numbers
from longtail.outputs.output import Output
from longtail.outputs.rules import GivenRules, is_outside
from longtail.outputs.scope import UNKNOWN, Scope
from longtail.outputs.tables import ROW_GROUP


def refilter(
    cluster: Cluster,
    source: Run,
    target: Run,
    outputs: Sequence[Output],
    given: GivenRules,
    conditions: Mapping[Output, Scope],
) -> int:
    """Write these outputs of `source` into `target`, without the forbidden rows. Return how many went.

    A row is forbidden by `given`, or by its list's `where` in `conditions`. The two runs may be the same.
    Lists get shorter, as nothing takes the places that fall free.
    """
    jobs = []
    for output in outputs:
        if source != target:
            output.folder(target).delete()
        jobs += [(output, file, output.folder(target) / file.name) for file in output.files(source)]
    rules_file = target.work.as_scratch() / "forbidden"
    _Forbidden.store(given, rules_file)
    dropped = cluster.map("Applying today's rules", partial(_refilter_file, rules_file, conditions), jobs)
    rules_file.delete()
    return sum(dropped)


def without_rows(table: pa.Table, gone: np.ndarray) -> pa.Table:
    """Drop rows of whole lists, and close the gaps in their ranks: 1 2 3 1 2 less the second is 1 2 1 2."""
    ranks, gone_so_far = table["rank"].to_numpy(), np.cumsum(gone, dtype=np.int32)
    gone_before_list = (gone_so_far - gone)[np.arange(len(ranks)) - ranks + 1]
    closed_up = pa.array(ranks - (gone_so_far - gone_before_list))
    return table.set_column(table.column_names.index("rank"), "rank", closed_up).filter(~gone)


@dataclass(frozen=True)
class _Forbidden:
    """The rules by id. They reach tasks as files, since exclusions may be many."""

    blocked: pa.Array
    exclusions: pa.Table
    listed: pa.Array | None
    available: pa.Array | None

    @staticmethod
    def store(given: GivenRules, folder: Location) -> None:
        folder.delete()
        (folder / "exclusions.parquet").write_table(given.exclusions)
        for name in ("blocked", "listed", "available"):
            if (ids := getattr(given, name)) is not None:
                (folder / f"{name}.parquet").write_table(pa.table({"item_id": ids}))

    @classmethod
    def load(cls, folder: Location) -> _Forbidden:
        def ids(name: str) -> pa.Array | None:
            file = folder / f"{name}.parquet"
            return one_chunk(file.read_table()["item_id"]) if file.exists() else None

        return cls(
            ids("blocked"), (folder / "exclusions.parquet").read_table(), ids("listed"), ids("available")
        )

    def is_withdrawn(self, items: pa.Array) -> np.ndarray:
        return np.asarray(to_numpy(pc.is_in(items, self.blocked)) | is_outside(items, self.listed))

    def rows(self, table: pa.Table, item_column: str) -> np.ndarray:
        items = one_chunk(table[item_column])
        gone = self.is_withdrawn(items) | is_outside(items, self.available)
        if "user_id" in table.column_names and len(self.exclusions):
            pairs = pa.table({"user_id": table["user_id"], "item_id": items, "row": np.arange(len(table))})
            gone[
                pairs.join(self.exclusions, ["user_id", "item_id"], join_type="left semi")["row"].to_numpy()
            ] = True
        return gone


def _fail_condition(scope: Scope, output: Output, table: pa.Table, item_column: str) -> np.ndarray:
    """Return a flag for each row whose item does not meet the list's `where` for the row's user."""
    items = item_numbers(scope.ratings, table[item_column])
    if "user_id" not in table.column_names:
        return ~(scope.allowed(UNKNOWN) if output.stands_in_for else scope.allowed_for_anyone())[items]
    segments = np.full(len(table), UNKNOWN)
    for block in np.unique(blocks_of_keys(hash_ids(one_chunk(table["user_id"])), len(scope.ratings.blocks))):
        places = pc.index_in(table["user_id"], scope.ratings.user_ids.read(int(block))["ids"])
        places = to_numpy(places.fill_null(-1))
        segments[places >= 0] = scope.by_user.read(int(block), ["segments"])["segments"][places[places >= 0]]
    fails, order = np.zeros(len(table), bool), np.argsort(segments)
    found, starts = np.unique(segments[order], return_index=True)
    for segment, rows in zip(found, np.split(order, starts[1:]), strict=False):
        fails[rows] = ~scope.allowed(segment)[items[rows]]
    return fails


def _refilter_file(
    rules_folder: Location, conditions: Mapping[Output, Scope], job: tuple[Output, Location, Location]
) -> int:
    output, source, target = job
    forbidden, table = _Forbidden.load(rules_folder), source.read_table()
    item_column = "neighbor_id" if "neighbor_id" in table.column_names else "item_id"
    gone = forbidden.rows(table, item_column)
    if output in conditions:
        gone |= _fail_condition(conditions[output], output, table, item_column)
    kept = without_rows(table, gone)
    has_changed = bool(gone.any())
    if "because" in output.column_names:
        reasons = one_chunk(kept["because"])
        stays = ~forbidden.is_withdrawn(reasons.flatten())
        counts = np.bincount(to_numpy(pc.list_parent_indices(reasons))[stays], minlength=len(kept))
        reasons = pa.ListArray.from_arrays(pointers(counts).astype(np.int32), reasons.flatten().filter(stays))
        kept = kept.set_column(kept.column_names.index("because"), "because", reasons)
        has_changed |= not stays.all()
    if has_changed or source != target:
        target.write_table(kept, ROW_GROUP)
    return int(gone.sum())
