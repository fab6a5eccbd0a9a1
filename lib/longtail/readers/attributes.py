"""The text in a column of the items or users file can be read as flags or as labels."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import matches, to_numpy
from longtail.errors import InputError
from longtail.readers.formats.table import as_text, lists_of
from longtail.readers.infer.numbers import is_missing, parse_numbers

TRUE = ("true", "t", "yes", "y", "1", "1.0", "1,0", "in stock", "in_stock", "instock", "available")
FALSE = (
    "false",
    "f",
    "no",
    "n",
    "0",
    "0.0",
    "0,0",
    "out of stock",
    "out_of_stock",
    "outofstock",
    "unavailable",
)
_NAME_IN_OBJECT = re.compile(r"""["']name["']: *(["'])(.*?)\1 *[,}]""")


def cell_at(table: pa.Table, column: str, index: int) -> str:
    """Describe a cell by its text, column and id, and by its row in the file if that is known."""
    first = (table.schema.metadata or {}).get(b"first_row")
    place = f"{table.column_names[0]} {table[0][index].as_py()!r}" + (
        f", row {int(first) + index}" if first else ""
    )
    return f"{table[column][index].as_py()[:40]!r} in the column {column!r} ({place})"


def column_flags(
    column: pa.Array | pa.ChunkedArray, describe: Callable[[int], str] | None = None
) -> np.ndarray:
    """Return true for true, yes and a count above 0, and false for false, no, other counts and blanks."""
    text = pc.utf8_lower(pc.utf8_trim_whitespace(as_text(column)))
    true, false = (to_numpy(pc.is_in(text, pa.array(words))) for words in (TRUE, FALSE))
    counts = parse_numbers(text)
    if len(others := np.flatnonzero(~(true | false | is_missing(text) | np.isfinite(counts)))):
        cell = describe(others[0]) if describe else repr(column[others[0]].as_py()[:40])
        raise InputError(f"expected true/false, yes/no or a count, found {cell}")
    return np.asarray(true | (counts > 0))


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
    return lists_of(sizes, labels.filter(kept))
