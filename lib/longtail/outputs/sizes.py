"""Measuring an output from its files: how much it serves, and how it differs from that of another run."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import one_chunk, to_numpy
from longtail.compute.cluster import Cluster
from longtail.history.keys import combined
from longtail.history.tasks import ROW_BYTES, spread
from longtail.kernels.hashing import hash_ids
from longtail.lake.location import Location
from longtail.lake.results import OutputSize
from longtail.lake.runs import Run
from longtail.outputs.output import Output

_SAMPLE_PLACES = 200_000
_SAMPLE_STEPS = 1 << 20


@dataclass(frozen=True)
class _Scan:
    lists: int
    places: int
    non_finite: int
    entries: np.ndarray
    """The distinct hashes of what the lists hold."""
    owners: np.ndarray
    pairs: np.ndarray
    """For each place in a sample of whole lists: the hash of its list, and of its list and entry together."""


def measure_output(
    cluster: Cluster, output: Output, run: Run, live: Run | None
) -> tuple[OutputSize, OutputSize | None]:
    """Return the size of an output in a run, compared with the live run, and its size in that one."""
    share = _SAMPLE_PLACES / max(output.count_rows(live or run), 1)
    now = _scan(cluster, output, run, share)
    size = OutputSize(lists=now.lists, places=now.places, items=len(now.entries), non_finite=now.non_finite)
    if not live:
        return size, None
    then = _scan(cluster, output, live, share)
    owners, shared = pc.unique(then.owners), _are_in(now.owners, then.owners)
    comparison = {
        "compared": len(owners),
        "changed": float(1 - _are_in(now.pairs[shared], then.pairs).mean()) if shared.any() else None,
    }
    return size.model_copy(update=comparison), OutputSize(
        lists=then.lists, places=then.places, items=len(then.entries)
    )


def _are_in(hashes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Arrow does this several times as fast as NumPy."""
    return to_numpy(pc.is_in(hashes, pa.array(others)))


def _scan(cluster: Cluster, output: Output, run: Run, share: float) -> _Scan:
    files = {
        file: info.size for file, info in output.folder(run).files().items() if not file.name.startswith(".")
    }
    task, sizes = partial(_scan_file, output, share), [size // ROW_BYTES for size in files.values()]
    scans = spread(cluster, f"Checking {output.name}", task, list(files), sizes)

    def joined(field: str) -> np.ndarray:
        return np.concatenate([np.empty(0, np.uint64), *(getattr(scan, field) for scan in scans)])

    lists, places = sum(scan.lists for scan in scans), sum(scan.places for scan in scans)
    non_finite = sum(scan.non_finite for scan in scans)
    return _Scan(lists, places, non_finite, np.unique(joined("entries")), joined("owners"), joined("pairs"))


def _scan_file(output: Output, share: float, file: Location) -> _Scan:
    texts = [*output.key, output.entry]
    scores = [name for name, kind in output.columns if kind == "real"]
    table = file.read_table(["rank", *texts, *scores], texts)
    non_finite = sum(pc.sum(pc.invert(pc.is_finite(table[name]))).as_py() or 0 for name in scores)
    entries = column_hashes(table[output.entry])
    owners = combined(np.ones(len(table), np.uint64), *(column_hashes(table[name]) for name in output.key))
    sample = owners % np.uint64(_SAMPLE_STEPS) < share * _SAMPLE_STEPS
    lists = int(np.count_nonzero(table["rank"].to_numpy() == 1))
    return _Scan(
        lists,
        len(table),
        non_finite,
        pc.unique(entries).to_numpy(),
        owners[sample],
        combined(owners[sample], entries[sample]),
    )


def column_hashes(column: pa.ChunkedArray) -> np.ndarray:
    if not len(column):
        return np.empty(0, np.uint64)
    texts = one_chunk(column.dictionary_encode().unify_dictionaries())
    return np.asarray(hash_ids(texts.dictionary)[texts.indices.to_numpy()])
