"""The columns of the items file, or of the users file, become features."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from longtail.arrays import matches, one_chunk, to_numpy
from longtail.errors import InputError
from longtail.readers.attributes import (
    cell_at,
    cell_numbers,
    column_flags,
    column_labels,
    column_numbers,
    column_vectors,
    holds_flags,
    holds_labels,
    holds_vectors,
    mostly,
)
from longtail.readers.infer import names
from longtail.readers.infer.numbers import is_missing
from longtail.readers.settings import AttributesSettings, ItemsSettings, UsersSettings

_log = logging.getLogger(__name__)
# Stock changes every night, and a change of features means a new fit.
_NOT_FEATURES = rf"{names.STOCK}|isbn\d*|asin|sku|ean|upc|uuid|\w*(?:url|uri|link)"
_CONTACT = (
    r"(?:first|last|full|sur|user|customer|given|family)?name|\w*(?:email|phone|address|password|token)\w*"
)
_GROUP_ID = r"(?:[a-z\d]Id|[a-z\d]ID|[\W_](?i:id)|(?i:^id|imdbid|tmdbid))s?$"
_TEXT_NAMES = r"\w*(?:description|overview|summary|synopsis|plot|abstract|text|tagline|body)"
_YEAR = r"\((?P<year>(?:18|19|20)\d\d)\)\s*$"
# Among fewer items, a word that two titles share says nothing, and a word that most share is not "common".
_MANY_ITEMS = 50
_SAMPLE = 20_000


@dataclass(frozen=True)
class ItemFeatures:
    matrix: sparse.csr_matrix
    """The float32 matrix has a row for each row of the file, and a column for each name."""
    names: list[str]
    """A name is `COLUMN`, `COLUMN=label`, `COLUMN:word` or `COLUMN[position]`."""


def item_features(catalog: pa.Table, settings: ItemsSettings, without: Sequence[str] = ()) -> ItemFeatures:
    """Return the features of `read_catalog`'s table. Columns in `without` count only if they are chosen."""
    unwanted = set(map(names.plain, without))
    usual = [name for name in catalog.column_names[2:] if names.plain(name) not in unwanted]
    groups, chosen = _groups(catalog, usual, settings)
    if not chosen and (len(catalog) >= _MANY_ITEMS or not groups):
        groups += _title(catalog, settings)
    return _side_by_side(groups, len(catalog))


def user_features(users: pa.Table, settings: UsersSettings) -> ItemFeatures:
    """Return the features of `read_users`' table. Names and contact details count only if they are chosen."""
    usual = [name for name in users.column_names[1:] if not names.is_named(name, _CONTACT)]
    return _side_by_side(_groups(users, usual, settings)[0], len(users))


def _groups(
    table: pa.Table, usual: list[str], settings: AttributesSettings
) -> tuple[list[ItemFeatures], bool]:
    """Return each column's features, and whether the settings chose the columns."""
    told = {
        _find(table, name, kind, settings): kind for kind in _BUILDERS for name in getattr(settings, kind)
    }
    chosen = list(
        dict.fromkeys([*(_find(table, name, "features", settings) for name in settings.features), *told])
    )
    groups = []
    for name in chosen or usual:
        if table[name].null_count == len(table):
            continue
        if name == "title" and name not in told and isinstance(settings, ItemsSettings):
            groups += _title(table, settings)
        elif kind := told.get(name) or _kind(name, one_chunk(table[name]), wanted=bool(chosen)):
            groups.append(_BUILDERS[kind](table, name, settings))
    return groups, bool(chosen)


def _side_by_side(groups: list[ItemFeatures], height: int) -> ItemFeatures:
    blocks = [sparse.csr_matrix((height, 0)), *(group.matrix for group in groups)]
    matrix = sparse.hstack(blocks, format="csr", dtype=np.float32)
    matrix.eliminate_zeros()
    matrix.sort_indices()
    return ItemFeatures(matrix, [n for group in groups for n in group.names])


def _find(table: pa.Table, name: str, setting: str, settings: AttributesSettings) -> str:
    columns = table.column_names
    is_title = isinstance(settings, ItemsSettings) and (
        name == settings.title_column or names.is_named(name, *names.TITLE)
    )
    if is_title and names.plain(name) not in map(names.plain, columns):
        return "title"
    return str(columns[names.position(columns, name, f"{settings.section}.{setting}")])


def _kind(name: str, column: pa.Array, wanted: bool) -> str | None:
    """Return how a column's values look, or None if it is of no use, unless it is `wanted`."""
    filled = column.drop_null()
    filled = filled.take(np.arange(0, len(filled), len(filled) // _SAMPLE + 1))
    filled = filled.filter(~is_missing(filled))
    if not len(filled):
        return None
    useless = (
        names.is_named(name, _NOT_FEATURES) or matches(filled, r"^(?:\w+://|www\.|/\S+\.\w+$)").mean() > 0.5
    )
    if useless and not wanted:
        return None
    if holds_vectors(filled):
        return "vectors"
    if holds_flags(column):
        return "boolean"
    is_id = bool(re.search(_GROUP_ID, name))
    if not is_id and mostly(filled, np.isfinite(cell_numbers(filled))):
        is_code = holds_labels(name, filled) and len(filled.unique()) < len(filled)
        return "lists" if is_code else "numeric"
    labels = column_labels(filled).flatten()
    words = pc.mean(pc.count_substring(labels, " ")).as_py() or 0
    if names.is_named(name, _TEXT_NAMES) or words >= 3:
        return "text"
    if len(pc.unique(labels)) > 0.9 * len(labels) and not wanted and (is_id or len(labels) >= _MANY_ITEMS):
        return "text" if words >= 1.5 else None
    return "lists"


def _boolean(table: pa.Table, name: str, settings: AttributesSettings) -> ItemFeatures:
    flags = column_flags(table[name], partial(cell_at, table, name))
    return ItemFeatures(sparse.csr_matrix(flags[:, None], dtype=np.float32), [name])


def _warn_of_unreadable(table: pa.Table, name: str, known: np.ndarray, what: str) -> None:
    if len(bad := np.flatnonzero(~known & ~is_missing(one_chunk(table[name])))):
        example = cell_at(table, name, bad[0])
        _log.warning("%d unreadable %s(s) count as missing, such as %s", len(bad), what, example)


def _vectors(table: pa.Table, name: str, settings: AttributesSettings) -> ItemFeatures:
    """Return each vector at unit length, so that it weighs as much as a text does. A missing one is zero."""
    vectors = column_vectors(one_chunk(table[name]))
    known = np.isfinite(vectors).all(axis=1) & (vectors.shape[1] > 0)
    _warn_of_unreadable(table, name, known, "vector")
    vectors[~known] = 0
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    labels = [f"{name}[{position}]" for position in range(vectors.shape[1])]
    return ItemFeatures(sparse.csr_matrix(vectors / np.where(lengths, lengths, 1)), labels)


def _numeric(table: pa.Table, name: str, settings: AttributesSettings) -> ItemFeatures:
    """Scale numbers to -1 to 1 with the mean at 0, where missing ones go too. Those in that range stay."""
    values, section = column_numbers(table, name, settings), settings.section
    known = np.isfinite(values)
    if not known.any():
        raise InputError(f"the {section} column {name!r}: holds no numbers; take it out of {section}.numeric")
    _warn_of_unreadable(table, name, known, "number")
    seen, scaled = values[known], np.zeros(len(values), np.float32)
    if np.abs(seen).max() > 1:
        low, median, high = np.quantile(seen, [0.05, 0.5, 0.95])
        if low >= 0 and high - median > 3 * (median - low):
            seen = np.sign(seen) * np.log1p(np.abs(seen))
        seen = np.clip(seen, *np.quantile(seen, [0.005, 0.995], method="nearest"))
        seen = np.clip((seen - seen.mean()) / (3 * seen.std()), -1, 1) if np.ptp(seen) else 0 * seen
    scaled[known] = seen
    return ItemFeatures(sparse.csr_matrix(scaled[:, None]), [name])


def _counts(
    lists: pa.ListArray, most_share: float, settings: AttributesSettings
) -> tuple[sparse.csr_matrix, list[str]]:
    """Return how often each row has each of the commonest terms, and those terms in alphabetical order."""
    terms, height = lists.flatten().dictionary_encode(), len(lists)
    entries = np.ones(len(terms), np.float32), to_numpy(terms.indices).copy(), to_numpy(lists.offsets).copy()
    counts = sparse.csr_matrix(entries, shape=(height, len(terms.dictionary)))
    counts.sum_duplicates()
    order = to_numpy(pc.sort_indices(terms.dictionary)).astype(np.int64)
    items = np.bincount(counts.indices, minlength=len(order))[order]
    useful = to_numpy(pc.not_equal(terms.dictionary, ""))[order]
    if height >= _MANY_ITEMS:
        useful &= (items > 1) & (items <= most_share * height)
    commonest = np.flatnonzero(useful)[np.argsort(-items[useful], kind="stable")[: settings.max_terms]]
    kept = order[np.sort(commonest)]
    return counts[:, kept], terms.dictionary.take(kept).to_pylist()


def _lists(table: pa.Table, name: str, settings: AttributesSettings) -> ItemFeatures:
    counts, labels = _counts(column_labels(table[name]), 1.0, settings)
    return ItemFeatures(counts.sign(), [f"{name}={label}" for label in labels])


def _text(table: pa.Table, name: str, settings: AttributesSettings) -> ItemFeatures:
    """Return TF-IDF, `(1 + ln count) * ln(1 + items / items with the word)`, at unit length."""
    text = pc.utf8_lower(pc.utf8_normalize(one_chunk(table[name]).fill_null(""), "NFKC"))
    spaced = pc.replace_substring_regex(text, r"</?[a-z][^<>]*>|[^\pL\pN\pM ]+", " ")
    weights, words = _counts(pc.ascii_split_whitespace(spaced), 0.5, settings)
    items = np.bincount(weights.indices, minlength=len(words))
    weights.data = (1 + np.log(weights.data)) * np.log1p(len(text) / items[weights.indices])
    lengths = np.sqrt(np.asarray(weights.power(2).sum(axis=1))).ravel()
    weights.data /= np.repeat(lengths, np.diff(weights.indptr))
    return ItemFeatures(weights, [f"{name}:{word}" for word in words])


def _title(catalog: pa.Table, settings: AttributesSettings) -> list[ItemFeatures]:
    titles = one_chunk(catalog["title"])
    years = pc.struct_field(pc.extract_regex(titles, _YEAR), "year")
    if years.null_count > len(years) / 2:
        return [_text(catalog, "title", settings)]
    parts = pa.table({"title": pc.replace_substring_regex(titles, _YEAR, ""), "title year": years})
    return [_text(parts, "title", settings), _numeric(parts, "title year", settings)]


_BUILDERS: dict[str, Callable[[pa.Table, str, AttributesSettings], ItemFeatures]] = {
    "boolean": _boolean,
    "lists": _lists,
    "numeric": _numeric,
    "text": _text,
    "vectors": _vectors,
}
