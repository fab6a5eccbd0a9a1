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
from longtail.readers.attributes import FALSE, TRUE, cell_at, column_flags, column_labels
from longtail.readers.infer import names
from longtail.readers.infer.numbers import is_missing, parse_numbers, two_way_number
from longtail.readers.settings import AttributesSettings, ItemsSettings, UsersSettings

_log = logging.getLogger(__name__)
# Stock changes every night, and a change of features means a new fit.
_STOCK = (
    r"\w*(?:availab|stock|inventory|onhand|soldout|discontinued)\w*|(?:is)?active|quantity|qty|units(?:left)?"
)
_NOT_FEATURES = rf"{_STOCK}|isbn\d*|asin|sku|ean|upc|uuid|\w*(?:url|uri|link)"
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
    """A name is `COLUMN`, `COLUMN=label` or `COLUMN:word`."""
    kinds: list[str]
    """A kind is `boolean`, `numeric` or `text`."""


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
    return ItemFeatures(
        matrix, [n for group in groups for n in group.names], [k for group in groups for k in group.kinds]
    )


def _section(settings: AttributesSettings) -> str:
    return "items" if isinstance(settings, ItemsSettings) else "users"


def _find(table: pa.Table, name: str, setting: str, settings: AttributesSettings) -> str:
    columns = table.column_names
    is_title = isinstance(settings, ItemsSettings) and (
        name == settings.title_column or names.is_named(name, *names.TITLE)
    )
    if is_title and names.plain(name) not in map(names.plain, columns):
        return "title"
    return str(columns[names.position(columns, name, f"{_section(settings)}.{setting}")])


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
    every = pc.utf8_lower(pc.utf8_trim_whitespace(pc.unique(column)))
    if (to_numpy(pc.is_in(every, pa.array(TRUE + FALSE))) | is_missing(every)).all():
        return "boolean"
    is_id = bool(re.search(_GROUP_ID, name))
    if not is_id and np.isfinite(_numbers(filled, None)).mean() >= 0.9:
        return "numeric"
    labels = column_labels(filled).flatten()
    words = pc.mean(pc.count_substring(labels, " ")).as_py() or 0
    if names.is_named(name, _TEXT_NAMES) or words >= 3:
        return "text"
    if len(pc.unique(labels)) > 0.9 * len(labels) and not wanted and (is_id or len(labels) >= _MANY_ITEMS):
        return "text" if words >= 1.5 else None
    return "lists"


def _boolean(table: pa.Table, name: str, settings: AttributesSettings) -> ItemFeatures:
    return ItemFeatures(
        sparse.csr_matrix(
            column_flags(table[name], partial(cell_at, table, name))[:, None], dtype=np.float32
        ),
        [name],
        ["boolean"],
    )


def _numbers(column: pa.Array, decimal: str | None) -> np.ndarray:
    """A price counts without its currency sign, and a date as its year."""
    encoded = column.fill_null("").dictionary_encode()
    text = pc.utf8_trim(encoded.dictionary, " $€£¥%\u00a0")
    dated = r"^(?:(\d{4})[-/.]\d\d?[-/.]\d\d?(?:\D.*)?|\d\d?[-/. ]\w{1,3}[-/. ](\d{4}))$"
    return np.asarray(
        parse_numbers(pc.replace_substring_regex(text, dated, r"\1\2"), decimal)[to_numpy(encoded.indices)]
    )


def _numeric(table: pa.Table, name: str, settings: AttributesSettings) -> ItemFeatures:
    """Scale numbers to -1 to 1 with the mean at 0, where missing ones go too. Those in that range stay."""
    column, decimal, section = one_chunk(table[name]), settings.decimal, _section(settings)
    if not decimal and (number := two_way_number(column, ",")):
        commas = matches(column, r",(?:\d{1,2}|\d{4,})\D*$|^0,|\.\d{3},").any()
        if commas == matches(column, r",\d{3}[.,]").any():
            cell = cell_at(table, name, column.index(number).as_py())
            raise InputError(f"{cell} may have decimals or thousands; set {section}.decimal=point or comma")
        decimal = "comma" if commas else "point"
    values = _numbers(column, decimal)
    known = np.isfinite(values)
    if not known.any():
        raise InputError(f"the {section} column {name!r}: holds no numbers; take it out of {section}.numeric")
    if len(bad := np.flatnonzero(~known & ~is_missing(column))):
        _log.warning(
            "%d unreadable number(s) count as missing, such as %s", len(bad), cell_at(table, name, bad[0])
        )
    seen, scaled = values[known], np.zeros(len(values), np.float32)
    if np.abs(seen).max() > 1:
        low, median, high = np.quantile(seen, [0.05, 0.5, 0.95])
        if low >= 0 and high - median > 3 * (median - low):
            seen = np.sign(seen) * np.log1p(np.abs(seen))
        seen = np.clip(seen, *np.quantile(seen, [0.005, 0.995], method="nearest"))
        seen = np.clip((seen - seen.mean()) / (3 * seen.std()), -1, 1) if np.ptp(seen) else 0 * seen
    scaled[known] = seen
    return ItemFeatures(sparse.csr_matrix(scaled[:, None]), [name], ["numeric"])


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
    return ItemFeatures(counts.sign(), [f"{name}={label}" for label in labels], ["boolean"] * len(labels))


def _text(table: pa.Table, name: str, settings: AttributesSettings) -> ItemFeatures:
    """Return TF-IDF, `(1 + ln count) * ln(1 + items / items with the word)`, at unit length."""
    text = pc.utf8_lower(pc.utf8_normalize(one_chunk(table[name]).fill_null(""), "NFKC"))
    spaced = pc.replace_substring_regex(text, r"</?[a-z][^<>]*>|[^\pL\pN\pM ]+", " ")
    weights, words = _counts(pc.ascii_split_whitespace(spaced), 0.5, settings)
    items = np.bincount(weights.indices, minlength=len(words))
    weights.data = (1 + np.log(weights.data)) * np.log1p(len(text) / items[weights.indices])
    lengths = np.sqrt(np.asarray(weights.power(2).sum(axis=1))).ravel()
    weights.data /= np.repeat(lengths, np.diff(weights.indptr))
    return ItemFeatures(weights, [f"{name}:{word}" for word in words], ["text"] * len(words))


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
}
