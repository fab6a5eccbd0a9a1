"""Numbers are read as people write them."""

import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import matches, to_numpy

MISSING = (
    *("", ".", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "\\n", "<na>", "nat"),
    *("(not set)", "0000-00-00", "0000-00-00 00:00:00"),
)
_SPACES = " '\u00a0\u202f"
_MARKS = {"point": (".", ","), "comma": (",", ".")}
_EXPONENT = r"(?:[eE][+-]?\d{1,3})?"
_LOOSE = re.compile(rf"[+\-\u2212]?[.,]?\d[\d.,{_SPACES}]*{_EXPONENT}")


def is_number(text: str) -> bool:
    return bool(_LOOSE.fullmatch(text))


def filled(cells: Iterable[str]) -> list[str]:
    return [cell for cell in cells if cell.lower() not in MISSING]


def is_numeric(cells: Iterable[str], share: float = 0.8) -> bool:
    cells = filled(cells)
    return bool(cells) and sum(map(is_number, cells)) >= share * len(cells)


def is_missing(text: pa.Array) -> np.ndarray:
    lowered = pc.utf8_lower(pc.utf8_trim_whitespace(text.fill_null("")))
    return to_numpy(pc.is_in(lowered, pa.array(MISSING)))


def parse_numbers(text: pa.Array, decimal: str | None = None) -> np.ndarray:
    """Return float64, with NaN for no number. Without `decimal`, a lone point or comma marks decimals."""
    if decimal != "comma":
        with suppress(pa.ArrowInvalid):
            text[:100].cast(pa.float64())  # A cast that fails is slow, so try a little first.
            return to_numpy(text.cast(pa.float64())).copy()
    text = pc.replace_substring(pc.utf8_trim_whitespace(pc.utf8_normalize(text, "NFKC")), "\u2212", "-")
    # Accounting exports write -2 as (2) or 2-.
    text = pc.replace_substring_regex(text, r"^\((.+)\)$|^(.+)-$", r"-\1\2")
    styles = [style for name, style in _MARKS.items() if decimal in (name, None)]
    numbers = np.full(len(text), np.nan)
    for grouped in (False, True):
        for mark, group in styles:
            whole = rf"[1-9]\d{{0,2}}(?:[{group}{_SPACES}]\d{{3}})+" if grouped else r"\d+"
            pattern = rf"^[+-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+){_EXPONENT}$"
            fits = matches(text, pattern) & np.isnan(numbers)
            digits = pc.replace_substring_regex(text.filter(fits), f"[{group}{_SPACES}]", "")
            numbers[fits] = to_numpy(pc.replace_substring(digits, ",", ".").cast(pa.float64()))
    return numbers


def two_way_number(text: pa.Array, marks: str) -> str | None:
    """Return a number in which one of `marks` may set off either decimals or thousands."""
    found = text.filter(matches(text, rf"^\s*[+-]?[1-9]\d{{0,2}}[{marks}]\d{{3}}\s*$"))
    return found[0].as_py() if len(found) else None


def parse_amounts(text: pa.Array, decimal: str | None) -> np.ndarray:
    """Read sums of money, with or without their currency, such as `$4.50` and `4,50 EUR`."""
    encoded = text.fill_null("").dictionary_encode()
    bare = pc.replace_substring_regex(encoded.dictionary, r"\s*(?:\p{Sc}|\b[A-Z]{3}\b)\s*", "")
    return np.asarray(parse_numbers(bare, decimal)[to_numpy(encoded.indices)])
