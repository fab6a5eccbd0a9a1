"""The text in a column of the items or users file can be read as flags, numbers, labels or vectors."""

import logging
import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import matches, one_chunk, to_numpy
from longtail.errors import InputError
from longtail.readers.formats.table import as_text, lists_of
from longtail.readers.infer import names
from longtail.readers.infer.numbers import is_missing, parse_numbers, two_way_number
from longtail.readers.settings import AttributesSettings, ItemsSettings

_log = logging.getLogger(__name__)
TRUE = ("true", "t", "yes", "y", "1", "1.0", "1,0", "in stock", "in_stock", "instock", "available")
FALSE = (
    *("false", "f", "no", "n", "0", "0.0", "0,0"),
    *("out of stock", "out_of_stock", "outofstock", "unavailable"),
)
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_DATE = r"^(?:(\d{4})[-/.]\d\d?[-/.]\d\d?(?:\D.*)?|\d\d?[-/. ]\w{1,3}[-/. ](\d{4}))$"
_NAME_IN_OBJECT = re.compile(r"""["']name["']: *(["'])(.*?)\1 *[,}]""")


def cell_at(table: pa.Table, column: str, index: int) -> str:
    """Describe a cell by its text, column and id, and by its row in the file if that is known."""
    first = (table.schema.metadata or {}).get(b"first_row")
    place = f"{table.column_names[0]} {table[0][index].as_py()!r}" + (
        f", row {int(first) + index}" if first else ""
    )
    return f"{(table[column][index].as_py() or '')[:40]!r} in the column {column!r} ({place})"


def mostly(text: pa.Array, fits: np.ndarray) -> bool:
    """Return whether the cells fit, but for odd ones: a tenth, or a minority with one word, like TBD."""
    odd = text.filter(~fits & ~is_missing(text))
    return bool(fits.sum() >= max(9 * len(odd), 1) or (fits.sum() > len(odd) and len(odd.unique()) == 1))


def _truth(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    words = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    return to_numpy(pc.is_in(words, pa.array(TRUE))), to_numpy(pc.is_in(words, pa.array(FALSE)))


def holds_flags(text: pa.Array) -> bool:
    """A count among them is no odd cell: it makes a column of 0 and 1 a column of numbers."""
    true, false = _truth(text)
    odd = text.filter(~(true | false | is_missing(text)))
    if not mostly(text, true | false) or np.isfinite(parse_numbers(odd)).any():
        return False
    return not len(odd) or bool(true.any() and false.any())


def holds_labels(name: str, text: pa.Array) -> bool:
    """Return whether a column holds words, or whole numbers that only name a category."""
    if names.is_named(name, names.CATEGORY) and mostly(text, matches(text, r"^\d+(?:\.0)?$")):
        return True
    return not (
        names.is_named(name, names.STOCK)
        or holds_flags(text)
        or mostly(text, np.isfinite(cell_numbers(text)))
        or holds_vectors(text)
    )


def holds_vectors(text: pa.Array) -> bool:
    """A list of whole numbers is taken for labels, such as the ids of tags."""
    text = text.drop_null()[:200]
    is_vector = matches(text, rf"^\[\s*{_NUMBER}(?:[,\s]+{_NUMBER})+\s*\]$|^{_NUMBER}(?:\|{_NUMBER})+$")
    is_vector &= matches(text, r"[.eE]")
    return (
        mostly(text, is_vector) and len(_vector_cells(text.filter(is_vector)).value_lengths().unique()) <= 2
    )


def column_flags(
    column: pa.Array | pa.ChunkedArray, describe: Callable[[int], str] | None = None
) -> np.ndarray:
    """Return true for true, yes and a count above 0. All else is false, with a warning for odd cells."""
    text = as_text(column)
    (true, false), counts = _truth(text), parse_numbers(pc.utf8_rtrim(text, "+"))
    known = true | false | np.isfinite(counts)
    odd = np.flatnonzero(~known & ~is_missing(text))
    if len(odd) or (len(text) and not known.any()):
        first = int(odd[0]) if len(odd) else 0
        cell = describe(first) if describe else repr((text[first].as_py() or "")[:40])
        if len(odd) >= known.sum():
            raise InputError(f"expected true/false, yes/no or a count, found {cell}")
        _log.warning(
            "%d cell(s) are neither yes, no nor a count, and count as no, such as %s", len(odd), cell
        )
    return np.asarray(true | (counts > 0))


def cell_numbers(text: pa.Array, decimal: str | None = None) -> np.ndarray:
    """Return NaN for no number. A price counts without its currency, `5+` as 5, and a date as its year."""
    encoded = text.fill_null("").dictionary_encode()
    bare = pc.replace_substring_regex(encoded.dictionary, r"\p{Sc}|\s[A-Z]{3}$", "")
    bare = pc.utf8_trim(bare, " %+\u00a0")
    numbers = parse_numbers(pc.replace_substring_regex(bare, _DATE, r"\1\2"), decimal)
    return np.asarray(numbers[to_numpy(encoded.indices)])


def column_numbers(table: pa.Table, name: str, settings: AttributesSettings) -> np.ndarray:
    """Return `cell_numbers`, with the decimal mark that the column's other cells show."""
    column, decimal = one_chunk(table[name]), settings.decimal
    if not decimal and (number := two_way_number(column, ",")):
        commas = matches(column, r",(?:\d{1,2}|\d{4,})\D*$|^0,|\.\d{3},").any()
        if commas == matches(column, r",\d{3}[.,]").any():
            raise InputError(
                f"{cell_at(table, name, column.index(number).as_py())} may have decimals or thousands; "
                f"set {settings.section}.decimal=point or comma"
            )
        decimal = "comma" if commas else "point"
    return cell_numbers(column, decimal)


def item_prices(catalog: pa.Table, settings: ItemsSettings) -> np.ndarray | None:
    """Return the price on each row of the items file, NaN where it is unknown, or None without prices."""
    header = catalog.column_names
    if settings.price_column == "none":
        return None
    if settings.price_column:
        found = [names.position(header, settings.price_column, "items.price_column")]
    else:
        found = names.candidates(header, names.PRICE, range(2, len(header)))
    return column_numbers(catalog, header[found[0]], settings) if found else None


def _vector_cells(text: pa.Array) -> pa.ListArray:
    spaced = pc.replace_substring(pc.replace_substring(text.fill_null(""), "|", " "), ",", " ")
    return pc.ascii_split_whitespace(pc.ascii_trim(spaced, "[] \n"))


def column_vectors(text: pa.Array) -> np.ndarray:
    """Return a row for each cell. It is NaN unless the cell has as many numbers as most cells have."""
    cells = _vector_cells(text)
    sizes = to_numpy(cells.value_lengths())
    width = int(np.bincount(sizes[sizes > 1], minlength=1).argmax())
    vectors, whole = np.full((len(text), width), np.nan, np.float32), sizes == width
    vectors[whole] = parse_numbers(cells.filter(whole).flatten(), "point").reshape(whole.sum(), width)
    return vectors


def column_labels(column: pa.Array | pa.ChunkedArray) -> pa.ListArray:
    """Split at the first of `|`, `;` and `,` that the column has. Also read `['a']` and `[{'name': 'a'}]`."""
    text = as_text(column).fill_null("")
    mark = next((mark for mark in "|;" if pc.any(pc.match_substring(text, mark)).as_py()), ",")
    if matches(text, r"""^\[?\{.*["']name["']:""").any():
        found = (_NAME_IN_OBJECT.findall(cell) for cell in text.to_pylist())
        text, mark = pa.array(["|".join(name for _, name in pairs) for pairs in found]), "|"
    bracketed = matches(text, r"^\[.*\]$") | is_missing(text)
    split = pc.split_pattern(text, mark)
    labels = pc.utf8_trim(split.flatten(), " \t[]'\"" if bracketed.all() else " \t")
    kept = to_numpy(pc.invert(pc.is_in(labels, pa.array(["", "(no genres listed)", "\\N"]))))
    sizes = np.bincount(to_numpy(pc.list_parent_indices(split))[kept], minlength=len(text))
    return lists_of(sizes, _one_spelling(labels.filter(kept)))


def _one_spelling(labels: pa.Array) -> pa.Array:
    """Labels that differ only in case or Unicode form all get the commonest of their spellings."""
    encoded = labels.dictionary_encode()
    spellings, codes = encoded.dictionary.to_pylist(), to_numpy(encoded.indices)
    keys = [unicodedata.normalize("NFKC", spelling).casefold() for spelling in spellings]
    chosen: dict[str, str] = {}
    for _, spelling, key in sorted(zip(-np.bincount(codes), spellings, keys, strict=True)):
        chosen.setdefault(key, spelling)
    return pa.array([chosen[key] for key in keys], pa.string()).take(codes)
