"""The types that a column of text can be read as."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import matches, one_chunk, to_numpy
from longtail.readers.attributes import FALSE, TRUE
from longtail.readers.infer.numbers import is_missing, parse_numbers

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def plain_reading(name: str, text: pa.Array) -> pa.Array:
    """Return numbers, truth values or text, whichever all cells are. An id or a code like 007 is text."""
    if not pa.types.is_string(text.type) or name in ("item_id", "user_id") or is_missing(text).all():
        return text
    present = np.count_nonzero(~is_missing(text))
    numbers, flags = _numbers(text), _flags(text)
    if _count(numbers) == present and not matches(text, r"^0\d|^\d{16}").any():
        return numbers
    is_flag = _count(flags) == present and not matches(pc.utf8_lower(text), "stock|available").any()
    return flags if is_flag else text


def other_readings(connection: DuckDBPyConnection, text: pa.Array) -> Iterator[pa.Array]:
    """Yield the text itself, and then each type that at least half of its cells have. The rest are NULL."""
    if not pa.types.is_string(text.type):
        return
    yield text
    connection.register("cells", pa.table({"cell": text}))
    times = connection.execute("SELECT TRY_CAST(cell AS TIMESTAMP) FROM cells").fetchnumpy()
    (stamps,) = map(np.ma.asarray, times.values())
    dates = pa.array(stamps.data.astype("datetime64[D]"), mask=np.ma.getmaskarray(stamps))
    for reading in (_numbers(text), _flags(text), one_chunk(dates)):
        if 2 * _count(reading) >= np.count_nonzero(~is_missing(text)):
            yield reading


def _count(reading: pa.Array) -> int:
    return int(len(reading) - reading.null_count)


def _numbers(text: pa.Array) -> pa.Array:
    numbers = parse_numbers(text.fill_null(""))
    is_null = is_missing(text) | ~np.isfinite(numbers)
    numbers = np.where(is_null, 0, numbers)
    # Whole numbers are integers, or 4001 would turn into the text 4001.0.
    is_whole = ((numbers % 1 == 0) & (np.abs(numbers) < 2**53)).all()
    return pa.array(numbers.astype(np.int64) if is_whole else numbers, mask=is_null)


def _flags(text: pa.Array) -> pa.Array:
    words = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    true, false = (to_numpy(pc.is_in(words, pa.array(choices))) for choices in (TRUE, FALSE))
    return pa.array(true, mask=~(true | false))
