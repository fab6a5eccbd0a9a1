"""One cell or one line may list several items."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from longtail.readers.formats.table import SAMPLE_CHARACTERS, Row, as_text, is_list
from longtail.readers.infer import names
from longtail.readers.infer.doubts import Doubt

_MARKS = {"|": "pipe", ";": "semicolon", ",": "comma", " ": "space"}
# The sample cuts a long cell short, so its closing bracket may be missing.
_BRACKETED = re.compile(rf"\[(?:[^{{\]]*\]|[^{{\]]{{{SAMPLE_CHARACTERS - 1}}})")


def share_a_vocabulary(lists: Sequence[Row]) -> bool:
    """An item may stand anywhere in a list. The parts of a name or of a compound id keep their places."""
    firsts = [items[0] for items in lists if len(items) > 1]
    others = {item for items in lists for item in items[1:]}
    return len(set(firsts)) > 2 and sum(item in others for item in firsts) >= len(firsts) / 2


def find_item_separator(name: str, cells: Row) -> str | None:
    """Return the mark between the items of a cell, or None if a cell is one item."""
    if cells and all(_BRACKETED.fullmatch(cell) for cell in cells):
        return "," if any("," in cell for cell in cells) else " "
    for mark, word in _MARKS.items():
        lists = [[item.strip() for item in cell.split(mark)] for cell in cells]
        if sum(len(items) > 1 for items in lists) < max(0.2 * len(lists), 1):
            continue
        are_codes = all(re.fullmatch(r"\S*\d\S*|", item) for items in lists for item in items)
        is_plural, is_mixed = names.is_named(name, names.ITEM_LIST), share_a_vocabulary(lists)
        if is_plural and (are_codes or (is_mixed and mark != " ")):
            return mark
        if is_mixed and (are_codes or mark != " "):
            example = next(cell for cell in cells if mark in cell)
            choices = [{"item_separator": word}, {"item_separator": "none"}]
            raise Doubt(f"the item {example[:40]!r} may be a list of items", choices)
    return None


def split_items(column: pa.Array, mark: str) -> pa.Array:
    """Return each cell's items as a list, without brackets and quotes. A blank cell has none."""
    if is_list(column.type):
        return column
    text = pc.utf8_trim(as_text(column), f"[] {mark}")
    edge = r"""[\s'"]*"""
    text = pc.replace_substring_regex(text, f"^{edge}|{edge}$", "")
    text = pc.if_else(pc.equal(text, ""), None, text)
    return pc.split_pattern_regex(text, f"(?:{edge}{re.escape(mark)}{edge})+")
