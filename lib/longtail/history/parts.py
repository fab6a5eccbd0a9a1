"""Writing and reading the Parquet files that hold the events."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from longtail.arrays import compacted, one_chunk, to_numpy
from longtail.history.ledger import Part
from longtail.lake.location import Location
from longtail.times import NO_TIME

REQUIRED = ("user_id", "item_id", "value", "timestamp")
OPTIONAL = ("event", "order_id", "event_id", "title", "price")
"""A part leaves out each of these that is blank in all its rows."""
_DICTIONARIES = ("user_id", "item_id", "event", "order_id", "title")


def column(events: pa.Table, name: str) -> np.ndarray:
    return to_numpy(one_chunk(events[name]))


def without_blank_columns(events: pa.Table) -> pa.Table:
    def has_no_values(name: str) -> bool:
        if name == "price":
            return bool(np.isnan(column(events, name)).all())
        chunks = (getattr(chunk, "dictionary", chunk) for chunk in events[name].chunks)
        return not any(pc.max(pc.binary_length(texts)).as_py() for texts in chunks)

    present = (name for name in OPTIONAL if name in events.column_names)
    return events.drop_columns(list(filter(has_no_values, present)))


def write_part(folder: Location, path: str, events: pa.Table) -> Part:
    """Store `compacted` events, and return their description."""
    with (folder / path).create() as stream:
        pq.write_table(
            events,
            stream,
            row_group_size=max(len(events), 1),
            use_dictionary=[*_DICTIONARIES, "value"],
            dictionary_pagesize_limit=1 << 30,
            column_encoding={"timestamp": "DELTA_BINARY_PACKED", "row": "DELTA_BINARY_PACKED"},
            write_statistics=False,
            store_schema=False,
        )
        size = stream.tell()
    times, values = column(events, "timestamp"), column(events, "value")
    times, values = times[times != NO_TIME], values[~np.isnan(values)]
    sample = np.sort(times[:: len(times) // 10_000 + 1])
    period = (times.min(), sample[len(sample) // 2], times.max()) if len(times) else (NO_TIME,) * 3
    return Part(
        path=path,
        rows=len(events),
        size=size,
        timed=len(times),
        first=int(period[0]),
        middle=int(period[1]),
        last=int(period[2]),
        low=float(values.min()) if len(values) else 0,
        high=float(values.max()) if len(values) else 0,
        columns=tuple(name for name in OPTIONAL if name in events.column_names),
    )


def rewrite_part(folder: Location, part: Part, path: str, events: pa.Table) -> Part:
    """Store other rows from the same stretch of an input file as `part`."""
    written = write_part(folder, path, compacted(events))
    return written.model_copy(update={"file": part.file, "rows_above": part.rows_above})


def read_part(folder: Location, part: Part, columns: Sequence[str] | None = None) -> pa.Table:
    """Return every row of a part, with those of `columns` that it has. Ids and names are dictionaries."""
    present = (*REQUIRED, *part.columns, "row")
    names = [name for name in columns or present if name in present]
    return (folder / part.path).read_table(names, [name for name in names if name in _DICTIONARIES])


def is_blank(ids: pa.ChunkedArray) -> np.ndarray:
    """Return which rows of a dictionary column are ""."""
    encoded = one_chunk(ids)
    return np.asarray(to_numpy(pc.equal(encoded.dictionary, ""))[to_numpy(encoded.indices)])
