"""Describing the rows of a delivery from a bounded sample of them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import one_chunk, to_numpy
from longtail.compute.cluster import Cluster
from longtail.history.claims import Selection
from longtail.history.keys import combined
from longtail.history.ledger import Part
from longtail.history.parts import column, is_blank, read_part
from longtail.history.profile import Copies, EventValues, Profile
from longtail.history.tasks import ROW_BYTES, spread
from longtail.lake.location import Location
from longtail.outputs.sizes import column_hashes
from longtail.times import NO_TIME

_SAMPLE_ROWS = 300_000
_SAMPLE_PARTS = 8
_SAMPLE_STEPS = 1 << 20
_MOST_EVENT_NAMES = 50
_SAMPLE = pa.schema(
    {
        "user_id": pa.string(),
        "item_id": pa.string(),
        "value": pa.float32(),
        "timestamp": pa.int64(),
        "event": pa.string(),
        "order_id": pa.string(),
        "event_id": pa.string(),
    }
)


def sample_events(folder: Location, parts: Sequence[Part], rows: Selection) -> pa.Table:
    """Return a bounded sample of these rows. It has all the rows of a user in a part, or none."""
    parts = [part for part in parts if len(rows.only(part))]
    if len(rows) > _SAMPLE_ROWS:
        parts = parts[:: len(parts) // _SAMPLE_PARTS + 1]
    share = _SAMPLE_ROWS / max(sum(len(rows.only(part)) for part in parts), 1)
    tables = [_SAMPLE.empty_table()]
    for part in parts:
        events = read_part(folder, part, _SAMPLE.names).unify_dictionaries()
        # Guests share one blank id, so they are drawn by their time and item.
        keys = column_hashes(events["user_id"])
        if share < 1 and (is_guest := is_blank(events["user_id"])).any():
            moments = combined(column(events, "timestamp").view(np.uint64), column_hashes(events["item_id"]))
            keys = np.where(is_guest, moments, keys)
        events = events.filter(rows.mask(part) & _is_drawn(keys, share))
        for name in set(_SAMPLE.names) - set(events.column_names):
            events = events.append_column(name, pa.repeat("", len(events)))
        tables.append(events.select(_SAMPLE.names).cast(_SAMPLE))
    sample = pa.concat_tables(tables)
    # The rows of forgotten users are blank.
    return sample.filter(pc.not_equal(sample["item_id"], "")).combine_chunks()


def _is_drawn(keys: np.ndarray, share: float) -> np.ndarray:
    return np.asarray(keys % np.uint64(_SAMPLE_STEPS) < share * _SAMPLE_STEPS)


def describe(events: pa.Table, new_rows: int) -> Profile:
    """Return the figures that need no live run, from a sample of a delivery's `new_rows`."""
    of_users = events.filter(pc.not_equal(events["user_id"], ""))
    pairs = _counted(of_users, "user_id", "item_id")
    rows_by_user = _counted(of_users, "user_id")["count_all"]
    rows = max(len(events), 1)
    return Profile(
        new_rows=new_rows,
        rows=len(events),
        users=len(rows_by_user),
        timed=np.count_nonzero(column(events, "timestamp") != NO_TIME) / rows,
        guests=(len(events) - len(of_users)) / rows,
        events=_values_by_event(events),
        top_item_rows=_largest(_counted(events, "item_id")["count_all"]),
        top_item_users=_largest(_counted(pairs, "item_id")["count_all"]),
        top_user_rows=_largest(rows_by_user),
    )


def count_copies(events: pa.Table) -> Copies | None:
    """Rows that come 10, 10, 20 and 10 times give `times` 10 and `share` 1."""
    counts = to_numpy(one_chunk(_counted(events, *events.column_names)["count_all"]))
    if not len(counts):
        return None
    times = int(np.bincount(counts).argmax())
    return Copies(distinct_rows=len(counts), times=times, share=float(np.mean(counts % times == 0)))


def _counted(table: pa.Table, *keys: str) -> pa.Table:
    return table.group_by(list(keys), use_threads=False).aggregate([([], "count_all")])


def _largest(counts: pa.ChunkedArray) -> int:
    return int(pc.max(counts).as_py() or 0)


def _values_by_event(events: pa.Table) -> dict[str, EventValues]:
    names = _counted(events, "event").sort_by([("count_all", "descending")])["event"][:_MOST_EVENT_NAMES]
    found = {}
    for name in names.to_pylist():
        own = events.filter(pc.equal(events["event"], name))
        values, counts = np.unique(np.nan_to_num(column(own, "value")), return_counts=True)
        found[name] = EventValues(
            rows=len(own),
            users=pc.count_distinct(own["user_id"]).as_py(),
            commonest=float(values[counts.argmax()]),
            commonest_share=counts.max() / len(own),
        )
    return found


def shares_left(
    cluster: Cluster, folder: Location, parts: Sequence[Part], before: Selection, after: Selection, since: int
) -> tuple[float, float]:
    """Return the shares of the users and of the pairs in the rows `before` that the rows `after` keep.

    One whose events all lie before `since` counts as kept: it has only expired from its source.
    """
    share = _SAMPLE_ROWS / max(len(before), len(after), 1)
    jobs = [(part, before.only(part), after.only(part)) for part in parts]
    task, sizes = partial(_sampled_keys, folder, share, since), [part.rows * ROW_BYTES for part in parts]
    found = spread(cluster, "Counting what is removed", task, jobs, sizes)
    old, recent, left = (np.concatenate(keys, axis=1) for keys in zip(*found, strict=True))
    users, pairs = (
        1 - len(np.setdiff1d(recent[row], left[row])) / max(len(np.unique(old[row])), 1) for row in (0, 1)
    )
    return users, pairs


def _sampled_keys(
    folder: Location, share: float, since: int, job: tuple[Part, Selection, Selection]
) -> list[np.ndarray]:
    """Return the hashes of users (row 0) and pairs (row 1): before, before and recent, and after."""
    part, before, after = job
    events = read_part(folder, part, ["user_id", "item_id", "timestamp"]).unify_dictionaries()
    users, times = column_hashes(events["user_id"]), column(events, "timestamp")
    is_drawn = _is_drawn(users, share) & ~is_blank(events["user_id"])
    keys = np.stack([users, combined(users, column_hashes(events["item_id"]))])
    masks = (before.mask(part), before.mask(part) & ((times >= since) | (times == NO_TIME)), after.mask(part))
    return [keys[:, mask & is_drawn] for mask in masks]
