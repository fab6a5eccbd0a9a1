"""The hashes by which the events of different deliveries are compared."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import one_chunk, to_numpy
from longtail.history.parts import REQUIRED, column
from longtail.kernels.hashing import hash_ids
from longtail.times import NO_TIME

COMPARED = (*REQUIRED, "event", "order_id", "event_id")
_ONE = np.uint64(1)


@dataclass(frozen=True)
class Keys:
    """One 64-bit hash per row in each array."""

    content: np.ndarray
    """Of everything that is compared. Rows with the same content are the same event, or real repeats."""
    moment: np.ndarray
    """Of the user, the item and the time, which a corrected value keeps. It is odd if there is a time."""
    identity: np.ndarray
    """Of the event id and the item, as one event may name several items. It is 0 without an id."""
    item: np.ndarray

    @classmethod
    def of(cls, events: pa.Table) -> Keys:
        user, item, name, order, event_id = (
            _text_hashes(events, name) for name in ("user_id", "item_id", "event", "order_id", "event_id")
        )
        times = column(events, "timestamp")
        moment = combined(user, item, times.view(np.uint64)) & ~_ONE | (times != NO_TIME)
        values = np.nan_to_num(column(events, "value"), nan=np.inf).view(np.uint32).astype(np.uint64)
        identity = np.where(event_id == 0, event_id, combined(event_id, item))
        return cls(combined(moment, values, name, order, event_id), moment, identity, item)


def has_time(moments: np.ndarray) -> np.ndarray:
    return np.asarray(moments & _ONE == _ONE)


def combined(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Return a hash of several, in which their order matters."""
    key = first
    for other in others:
        key = key * np.uint64(0x9E3779B97F4A7C15)
        key ^= key >> np.uint64(29)
        key += other
    key = key * np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray(key ^ (key >> np.uint64(32)))


def _text_hashes(events: pa.Table, name: str) -> np.ndarray:
    """Blank text and a missing column both give 0."""
    if name not in events.column_names:
        return np.zeros(len(events), np.uint64)
    texts = one_chunk(events[name])
    distinct = getattr(texts, "dictionary", texts)
    hashes = hash_ids(distinct) * to_numpy(pc.not_equal(distinct, ""))
    return np.asarray(hashes if distinct is texts else hashes[to_numpy(texts.indices)])
