"""A layout says how one ratings file will be read. Two files with the same `repr` are read alike."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from longtail.errors import InputError
from longtail.readers.files import Found
from longtail.readers.formats.delimited import Blocks, Delimited
from longtail.readers.formats.detect import differs_from_data, open_table
from longtail.readers.formats.json_cells import with_json_cells
from longtail.readers.formats.listing import Listing, evident_listing
from longtail.readers.formats.table import Row, Table
from longtail.readers.ids import refuse_float_ids
from longtail.readers.infer import matrix, names
from longtail.readers.infer.doubts import Choice, Doubt, Doubts, refuse_with_tried_advice
from longtail.readers.infer.long import FLOAT_ADVICE, Long, find_long
from longtail.readers.infer.roles import is_ratings_header
from longtail.readers.infer.times import looks_like_times
from longtail.readers.infer.values import ValueRule, find_rule
from longtail.readers.reading import Reading
from longtail.readers.settings import InputSettings


@dataclass(frozen=True)
class Wide:
    """The file is a matrix. Rows or columns without labels are numbered from 1."""

    table: Table
    rule: ValueRule
    drop_point: bool
    users_in_rows: bool
    row_labels: bool
    columns: tuple[int, ...]
    """The column of row labels, if there is one, is followed by the columns of ratings."""
    max_bad_share: float = field(repr=False)


Layout = Long | Wide


@contextmanager
def blaming(name: object) -> Iterator[None]:
    """Put a file's name in front of the complaints about it."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error) if str(error).startswith(f"{name}: ") else f"{name}: {error}") from None


def find_layout(found: Found, settings: InputSettings, kept: Sequence[Reading] = ()) -> Layout | None:
    """Return None if the file has no rows. A file whose layout has a `kept` reading is read that way."""

    def doubts_after(choice: Choice) -> Doubts | None:
        try:
            return Doubts() if _layout(found, settings.with_choice(choice), kept) else None
        except InputError as error:
            return Doubts([error]) if isinstance(error, Doubt) else None

    with blaming(found.location):
        try:
            return _layout(found, settings, kept)
        except Doubt as doubt:
            refuse_with_tried_advice(Doubts([doubt]), doubts_after)
            raise


def _layout(found: Found, settings: InputSettings, kept: Sequence[Reading]) -> Layout | None:
    if (table := _open(found, settings)) is None:
        return None
    shape: str | None = settings.layout
    if isinstance(table, Delimited) and not isinstance(table, Blocks):
        if not (shape or settings.columns or is_ratings_header(list(table.names), settings)):
            shape = evident_listing(table)
        if shape in ("baskets", "user_lists"):
            roles = {"item": 1, "order": 0} if shape == "baskets" else {"user": 0, "item": 1}
            return Long.plain(Listing.of(table, shape == "baskets", settings.header), roles, settings)
    elif shape in ("baskets", "user_lists"):
        raise InputError(f"input.layout={shape} is for delimited text")
    if not (rows := table.sample()):
        for row in (row for batch in table.batches([0]) for row in batch.malformed):
            raise InputError(f"row {row.row}: {row.reason}; check input.separator and input.header")
        return None
    shape = shape or (None if settings.columns else matrix.evident_layout(table.names, rows))
    if shape not in (None, "long"):
        return _wide(replace(table, constants=()), rows, shape == "users_by_items", settings)
    return find_long(table if settings.columns else with_json_cells(table, rows), settings, kept)


def _open(found: Found, settings: InputSettings) -> Table | None:
    if not found.table:
        roles = (*names.USER, *names.ITEM, *names.VALUE)
        found = replace(found, partitions=tuple(p for p in found.partitions if names.is_named(p[0], *roles)))
    if settings.layout not in (None, "long"):
        return open_table(found, settings, "input", lambda row: False, matrix.has_column_labels)

    def is_other_header(first: Row, below: list[Row]) -> bool:
        return differs_from_data(first, below) or bool(matrix.evident_layout(first, below))

    return open_table(found, settings, "input", lambda row: is_ratings_header(row, settings), is_other_header)


def _wide(table: Table, rows: list[Row], users_in_rows: bool, settings: InputSettings) -> Wide:
    header, setting = table.names, "user_column" if users_in_rows else "item_column"
    # A form's export starts with the time of each answer, and may have both a name and an address.
    times = [i for i, name in enumerate(header) if names.is_named(name, names.TIME[0], "date|time")]
    columns = [i for i in range(len(header)) if i not in times or not looks_like_times([r[i] for r in rows])]
    if told := getattr(settings, setting):
        columns = list(dict.fromkeys([names.position(header, told, f"input.{setting}"), *columns]))
    columns[1:] = [index for index in columns[1:] if not names.is_named(header[index], names.RESPONDENT)]
    rows = [[row[index] for index in columns] for row in rows]
    codes = matrix.unrated_codes([cell for row in rows for cell in row[1:]][:20_000], settings)
    if not told and settings.row_labels is not True and matrix.starts_with_counts(rows, codes):
        columns, rows = columns[1:], [row[1:] for row in rows]
    header = tuple(header[index] for index in columns)
    row_labels = bool(told) or matrix.has_row_labels(header, rows, settings)
    if repeated := [name for name, count in Counter(header[row_labels:]).items() if name and count > 1]:
        raise InputError(f"two columns are labelled {repeated[0]!r}; rename one, or set input.header=false")
    cells = [cell for row in rows for cell in row[row_labels:]][:20_000]
    if not cells:
        raise InputError("has labels but no ratings; check input.separator")
    if settings.zero_unrated is None and settings.feedback != "implicit" and 0 not in codes:
        matrix.refuse_doubtful_zeros(cells)
    if row_labels and settings.float_ids is None:
        refuse_float_ids((row[0] for row in rows), FLOAT_ADVICE)
    rule = replace(find_rule("", cells, getattr(table, "separator", None), settings), unrated=codes)
    drop_point = settings.float_ids == "integer"
    return Wide(table, rule, drop_point, users_in_rows, row_labels, tuple(columns), settings.max_bad_share)
