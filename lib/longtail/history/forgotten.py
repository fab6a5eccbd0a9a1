"""Finding the rows of erased users, given the sorted hashes of their ids."""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import one_chunk, to_numpy

# A malformed row has no known user column, so it goes if the id is among its fields, however they are split.
_FIELD_BREAKS = (r"[^\pL\pN_.@-]+", r'[\s,;|:"{}]+', r'\s*(?:[,;|\t"]|::)\s*', r"\s*,\s*", r"\s*\t\s*", '"')
_BLANKED = "(erased, as it may name a forgotten user)"


def signature(forgotten: np.ndarray) -> str:
    return hashlib.sha256(forgotten.astype(np.uint64).tobytes()).hexdigest()[:16] if len(forgotten) else ""


def _are_forgotten(ids: pa.Array, forgotten: np.ndarray) -> np.ndarray:
    from longtail.kernels.hashing import hash_ids  # Numba takes longer to import than a small file to read.

    keys = hash_ids(ids)
    return np.asarray(forgotten[np.searchsorted(forgotten, keys) % len(forgotten)] == keys)


def is_forgotten(user_ids: pa.ChunkedArray, forgotten: np.ndarray) -> np.ndarray:
    """Return a flag for each row of a dictionary column."""
    users = one_chunk(user_ids)
    return np.asarray(_are_forgotten(users.dictionary, forgotten)[to_numpy(users.indices)])


def without_users(events: pa.Table, forgotten: np.ndarray) -> pa.Table:
    return (
        events.filter(~is_forgotten(events["user_id"], forgotten))
        if len(forgotten) and len(events)
        else events
    )


def without_ids(user_ids: pa.Array, forgotten: np.ndarray) -> pa.Array:
    return user_ids.filter(~_are_forgotten(user_ids, forgotten)) if len(forgotten) else user_ids


def rejects_without_users(rejects: pa.Table, forgotten: np.ndarray) -> pa.Table:
    if not len(forgotten) or not len(rejects):
        return rejects
    users = one_chunk(rejects["user_id"]).fill_null("")
    erased = _are_forgotten(users, forgotten)
    unknown = np.flatnonzero(to_numpy(pc.equal(users, "")))
    texts, may_be_named = one_chunk(rejects["text"]), np.zeros(len(rejects), bool)
    for pattern in _FIELD_BREAKS:
        fields = pc.split_pattern_regex(texts.take(unknown), pattern)
        owners, cells = (
            unknown[to_numpy(pc.list_parent_indices(fields))],
            fields.flatten().dictionary_encode(),
        )
        places = to_numpy(cells.indices)
        erased[owners[_are_forgotten(cells.dictionary, forgotten)[places]]] = True
        if pattern in _FIELD_BREAKS[1:3]:
            may_be_named[owners[_begin_or_end_with(cells.dictionary, forgotten)[places]]] = True
    # A short id begins many a field by chance, so such a row loses its text, and still counts as rejected.
    blanked = pc.if_else(may_be_named, _BLANKED, texts)
    return rejects.set_column(rejects.column_names.index("text"), "text", blanked).filter(~erased)


def _begin_or_end_with(fields: pa.Array, forgotten: np.ndarray) -> np.ndarray:
    """A lost line break joins one row's last field to the next one's first, as in `1704067200ann`."""
    found, lengths = np.zeros(len(fields), bool), to_numpy(pc.utf8_length(fields))
    for length in range(1, lengths.max(initial=0)):
        longer = np.flatnonzero((lengths > length) & ~found)
        for start, stop in ((0, length), (-length, None)):
            found[longer] |= _are_forgotten(
                pc.utf8_slice_codeunits(fields.take(longer), start, stop), forgotten
            )
    return found
