"""A spreadsheet that opens an exported CSV file must not run a title or an id as a formula."""

import pyarrow as pa
import pyarrow.compute as pc

from longtail.errors import InputError
from longtail.stores.joining import bytes_of
from longtail.stores.settings import FilesSettings

_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"
# Without a call, a pipe or a sheet reference, `-5`, `+4915` and `@anna` can do nothing in a spreadsheet.
_FORMULA_ID = r"\s*(=|[+\-@].*[(|!])"


def safe_titles(titles: pa.StringArray, settings: FilesSettings) -> pa.StringArray:
    """Put a `'` before each title that a spreadsheet would read from CSV as a formula."""
    return _marked_as_text(titles, _FORMULA_START) if settings.format == "csv" else titles


def safe_ids(ids: pa.StringArray, column: str, settings: FilesSettings) -> pa.StringArray:
    """Treat the ids that a spreadsheet would run from CSV as `formula_ids` says."""
    if settings.format != "csv" or settings.formula_ids == "keep":
        return ids
    content = bytes(bytes_of(ids))
    if not any(sign in content for sign in b"=(|!"):
        return ids
    if settings.formula_ids == "escape":
        # An id that already looks escaped gets a mark as well, so that no two ids become one.
        return _marked_as_text(ids, f"(?s)^'*{_FORMULA_ID}")
    if len(formulas := ids.filter(pc.match_substring_regex(ids, f"(?s)^{_FORMULA_ID}"))):
        raise InputError(
            f"{settings.path}: a spreadsheet would run the {column} {formulas[0].as_py()!r} as a "
            "formula; set the store's format to jsonl or parquet, or its formula_ids to escape or keep"
        )
    return ids


def _marked_as_text(texts: pa.StringArray, pattern: str) -> pa.StringArray:
    return pc.if_else(
        pc.match_substring_regex(texts, pattern), pc.binary_replace_slice(texts, 0, 0, "'"), texts
    )
