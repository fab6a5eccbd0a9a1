"""How the lists of two runs differ. It reads their files one at a time, and needs no Spark."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from longtail.compute.cluster import Cluster
from longtail.lake.results import OutputSize
from longtail.lake.runs import Run
from longtail.outputs.output import Output, outputs_of
from longtail.outputs.sizes import measure_output

_SAMPLED_LISTS = 1000


def changed_settings(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """Yield the dotted key and both values of each setting that differs. One that is absent is None."""
    for key in {**old, **new}:
        before, after = old.get(key), new.get(key)
        if isinstance(before or after, dict) and isinstance(after or before, dict):
            inner = changed_settings(before or {}, after or {})
            yield from ((f"{key}.{name}", *values) for name, *values in inner)  # type: ignore[misc]
        elif before != after:
            yield key, before, after


@dataclass(frozen=True)
class Difference:
    live: Run
    run: Run

    def sizes(self) -> Iterator[tuple[str, OutputSize | None, OutputSize | None]]:
        """Yield the name of each output of either run, with its size in the live run and in the other."""
        old, new = outputs_of(self.live), outputs_of(self.run)
        for output in new:
            size, before = self._as_checked(output) or measure_output(
                Cluster(), output, self.run, self.live if output in old else None
            )
            yield output.name, before, size
        for output in (output for output in old if output not in new):
            yield output.name, measure_output(Cluster(), output, self.live, None)[0], None

    def _as_checked(self, output: Output) -> tuple[OutputSize, OutputSize] | None:
        """Return both sizes as the gate measured them, if it compared these runs and neither has changed."""
        runs = self.run, self.live
        size, before = (run.decision.sizes.get(output.name) for run in runs)
        are_as_made = all(run.request.identity and not run.erased.users for run in runs)
        if not (are_as_made and self.run.decision.compared_with == self.live.name):
            return None
        return (size, before) if size and before and size.changed is not None else None

    def places_by_item(self, output: Output) -> list[tuple[str, int, int]]:
        """Return each item whose number of places differs, with both numbers, the largest gain first."""
        before, after = (count_places(output, run) for run in (self.live, self.run))
        moved = [(item, before[item], after[item]) for item in before | after if before[item] != after[item]]
        return sorted(moved, key=lambda row: (row[1] - row[2], row[0]))

    def sample_lists(self, output: Output, count: int) -> list[tuple[str, list[str], list[str]]]:
        """Return the owner and both versions of some lists that differ, from the first file of each run."""
        before, after = (_first_lists(output, run) for run in (self.live, self.run))
        # Beyond its first lists a run is not read, so only an owner in both samples can be compared.
        differing = [owner for owner in after if before.get(owner, after[owner]) != after[owner]]
        return [(owner, before[owner], after[owner]) for owner in differing[:count]]


def count_places(output: Output, run: Run) -> Counter[str]:
    column, places = "item_id" if output.entry == "user_id" else output.entry, Counter[str]()
    for file in output.files(run):
        counted = pc.value_counts(file.read_table([column], [column]).unify_dictionaries()[column])
        places.update(
            dict(zip(*(counted.field(name).to_pylist() for name in ("values", "counts")), strict=True))
        )
    return places


def _first_lists(output: Output, run: Run) -> dict[str, list[str]]:
    lists: dict[str, list[str]] = {}
    for file in output.files(run)[:1]:
        with file.open() as source:
            parquet, entry = pq.ParquetFile(source), output.entry
            table = parquet.read_row_groups(range(parquet.num_row_groups)[:1], ["rank", *output.key, entry])
        starts = np.append(np.flatnonzero(table["rank"].to_numpy() == 1), len(table))
        # The row group may end within its last list.
        whole = starts[:-1] if parquet.num_row_groups > 1 else starts
        for row in table[: whole[: _SAMPLED_LISTS + 1][-1]].to_pylist():
            lists.setdefault(", ".join(str(row[name]) for name in output.key), []).append(row[entry])
    return lists
