"""Ids are strings, exactly as written."""

import re
import uuid
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import matches, one_chunk, to_numpy
from longtail.errors import InputError
from longtail.readers import limits
from longtail.readers.infer.numbers import filled

_FLOAT_ID = r"^(-?\d+)\.0$"


def id_strings(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Text stays as it is, and a whole number of any type gives its digits: 7, 7.0 and "7" are one id."""
    ids = one_chunk(column)
    kind = ids.type
    if pa.types.is_dictionary(kind):
        return id_strings(ids.dictionary).take(ids.indices)
    if getattr(kind, "extension_name", None) == "arrow.uuid" or kind == pa.binary(16):
        raw = getattr(ids, "storage", ids).to_pylist()
        return pa.array([value and str(uuid.UUID(bytes=value)) for value in raw], pa.string())
    if pa.types.is_floating(kind):
        return _float_strings(ids)
    if pa.types.is_decimal(kind):
        return pc.replace_substring_regex(ids.cast(pa.string()), r"^(?:(-?\d+)\.0+|(0)E-\d+)$", r"\1\2")
    try:
        return ids.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(f"ids of type {kind} are neither text nor numbers; export them as text") from None


def _float_strings(ids: pa.Array) -> pa.Array:
    numbers = to_numpy(ids)
    finite = np.isfinite(numbers)
    if (np.abs(numbers[finite]) >= 2.0 ** (np.finfo(numbers.dtype).nmant + 1)).any():
        raise InputError("ids stored as floating-point numbers have lost digits; export them as text")
    whole = finite & (numbers == np.floor(numbers))
    digits = pa.array(np.where(whole, numbers, 0).astype(np.int64), mask=~whole).cast(pa.string())
    return pc.coalesce(digits, pa.array(numbers, mask=whole | ~finite).cast(pa.string()))


def encode_ids(
    column: pa.Array, respell: Callable[[pa.Array], pa.Array] = lambda ids: ids
) -> pa.DictionaryArray:
    """Return ids as a dictionary, with "" where there is none, so that work is done once for each id."""
    ids = column
    if not pa.types.is_dictionary(ids.type):
        plain = pa.types.is_integer(ids.type) or ids.type == pa.binary(16)
        ids = (ids if plain else id_strings(ids)).dictionary_encode()
    names, codes = id_strings(ids.dictionary).fill_null(""), ids.indices.cast(pa.int32())
    if codes.null_count:
        names, codes = pa.concat_arrays([names, pa.array([""])]), codes.fill_null(len(names))
    distinct = respell(names).dictionary_encode()
    if len(distinct.dictionary) < len(names):
        codes = distinct.indices.take(codes)
    return pa.DictionaryArray.from_arrays(codes, distinct.dictionary, safe=False)


def without_point(ids: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(ids, _FLOAT_ID, r"\1")


def refuse_float_ids(cells: Iterable[str], advice: str) -> None:
    """pandas writes 7 as 7.0 in a column with a gap, and such ids would match those of no other file."""
    if (ids := filled(cells)) and all(re.match(_FLOAT_ID, cell) for cell in ids):
        raise InputError(f"the id {ids[0]!r} may stand for {ids[0][:-2]!r}; {advice}")


def check_length(ids: pa.Array) -> None:
    long = ids.filter(pc.greater(pc.utf8_length(ids), limits.ID_CHARACTERS))
    if len(long):
        raise InputError(
            f"the id starting {long[0].as_py()[:20]!r} is past the limit of {limits.ID_CHARACTERS} characters"
        )


def ids_matching(ids: pa.DictionaryArray, pattern: str) -> np.ndarray:
    found = matches(ids.dictionary, pattern)
    return found[to_numpy(ids.indices)] if found.any() else np.zeros(len(ids), bool)
