"""Keeping `distinct_from` true where a list has the rows of an earlier run."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from functools import partial

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.history.keys import combined
from longtail.lake.location import Location
from longtail.lake.runs import Run
from longtail.outputs.named import named_lists
from longtail.outputs.output import Output, outputs_of
from longtail.outputs.refilter import without_rows
from longtail.outputs.settings import ListSettings
from longtail.outputs.sizes import column_hashes
from longtail.outputs.tables import ROW_GROUP


def remove_overlaps(
    cluster: Cluster, run: Run, lists: Mapping[str, ListSettings], kept: Collection[str]
) -> list[Output]:
    """Take out of each list what those in its `distinct_from` hold, if either is among the `kept` outputs.

    Return the outputs that were looked through.
    """
    outputs = []
    for output, other in _pairs(run, lists) if kept else ():
        if output.name in kept or other.name in kept:
            task = partial(_remove_from_file, output, other, other.files(run))
            cluster.map(f"Keeping {output.name} distinct", task, output.files(run))
            outputs.append(output)
    return list(dict.fromkeys(outputs))


def _pairs(run: Run, lists: Mapping[str, ListSettings]) -> Iterator[tuple[Output, Output]]:
    """Yield each output with each that it must be distinct from. Unknown users have a page of their own."""
    outputs = {output.name: output for output in outputs_of(run)}
    for_unknown = {output.stands_in_for: output for output in outputs.values()}
    for named in named_lists(lists):
        for other in (outputs[name] for name in named.distinct_from):
            yield named.output, other
            theirs = for_unknown.get(other.name) if other.key else other
            if theirs and named.name in for_unknown:
                yield for_unknown[named.name], theirs


def _remove_from_file(output: Output, other: Output, other_files: list[Location], file: Location) -> None:
    # Two runs may cut their blocks in other places, so any file of the other list may hold the same owners.
    own = _entries(file, [*other.key, output.entry])
    gone = np.zeros(len(own), bool)
    for other_file in other_files:
        gone |= np.isin(own, _entries(other_file, [*other.key, other.entry]))
    if gone.any():
        file.write_table(without_rows(file.read_table(), gone), ROW_GROUP)


def _entries(file: Location, columns: list[str]) -> np.ndarray:
    """Return a hash of these columns for each row."""
    table = file.read_table(columns, columns)
    return combined(np.ones(len(table), np.uint64), *(column_hashes(table[name]) for name in columns))
