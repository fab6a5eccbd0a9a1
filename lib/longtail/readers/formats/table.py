"""Every file format gives a table, whose columns are read a batch of rows at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import one_chunk, to_numpy
from longtail.lake.location import Location

PIECE_BYTES = 64 << 20
SAMPLE_ROWS = 300
SAMPLE_CHARACTERS = 300
"""A sample cuts longer cells short."""

Row = list[str]
Span = tuple[int, int]


@dataclass(frozen=True)
class Malformed:
    row: int
    reason: str
    text: str


@dataclass(frozen=True)
class Batch:
    columns: dict[int, pa.Array]
    rows: np.ndarray
    """The rows are numbered from the start of the span."""
    end: int
    """This is the number of the last row, whether it was good, blank or malformed."""
    malformed: list[Malformed] = field(default_factory=list)
    ends_text: bool = False
    lacks_line_break: bool = False

    def along(self, index: int, most: int | None = None) -> "Batch":
        """Give each element of a list its own row. Other lists go with it if they have its lengths."""
        if not is_list((lists := self.columns[index]).type):
            return self
        parents, sizes = pc.list_parent_indices(lists)[:most], lists.value_lengths()
        columns = {
            position: column.flatten()[:most]
            if is_list(column.type) and column.value_lengths() == sizes
            else column.take(parents)
            for position, column in self.columns.items()
        }
        return replace(self, columns=columns, rows=self.rows[to_numpy(parents)])


@dataclass(frozen=True)
class Table(ABC):
    location: Location = field(repr=False)
    names: tuple[str, ...]
    """The names are empty if the file has no header. Nested columns are named like `items[].item_id`."""
    constants: tuple[tuple[str, str], ...] = field(default=(), kw_only=True)
    """Partitions supply these columns, which are numbered after the file's own."""

    @property
    def header(self) -> list[str]:
        return [*self.names, *(name for name, _ in self.constants)]

    @property
    @abstractmethod
    def description(self) -> str: ...

    def spans(self) -> Sequence[Span | None]:
        """Return stretches of the file that can be read independently. None is all of it."""
        return [None]

    @abstractmethod
    def _batches(self, wanted: Sequence[int], span: Span | None, small: bool) -> Iterator[Batch]: ...

    def batches(
        self, wanted: Sequence[int], span: Span | None = None, small: bool = False
    ) -> Iterator[Batch]:
        """Yield the columns at the positions `wanted`. Batches that are `small` suit a first look."""
        for batch in self._batches([i for i in wanted if i < len(self.names)] or [0], span, small):
            for index, (_, value) in enumerate(self.constants, len(self.names)):
                if index in wanted:
                    batch.columns[index] = pa.repeat(value, len(batch.rows))
            yield batch

    def sample(self, rows: int = SAMPLE_ROWS, along: int | None = None) -> list[Row]:
        """Return the first rows that are not blank, as text.

        Of a list, only the first element shows, unless the rows go `along` that list or one of its lengths.
        """
        found: list[Row] = []
        for batch in self.batches(range(len(self.header)), small=rows <= SAMPLE_ROWS):
            batch = replace(
                batch, columns={i: c[:rows] for i, c in batch.columns.items()}, rows=batch.rows[:rows]
            )
            if along is not None and len((spread := batch.along(along, rows)).rows):
                batch = spread
            columns = [batch.columns[index] for index in range(len(self.header))]
            firsts = (pc.list_slice(column, 0, 1) if is_list(column.type) else column for column in columns)
            texts = (as_text(column).fill_null("") for column in firsts)
            cells = [pc.utf8_slice_codeunits(text, 0, SAMPLE_CHARACTERS).to_pylist() for text in texts]
            found += (list(row) for row in zip(*cells, strict=True) if any(row[: len(self.names)]))
            if len(found) + len(batch.malformed) >= 20:
                break
        return found[:rows]


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def lists_of(sizes: np.ndarray, elements: pa.Array) -> pa.ListArray:
    return pa.ListArray.from_arrays(np.append(0, sizes.cumsum()).astype(np.int32), elements)


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return a column as text, with lists joined by `|`. What has no text form, such as an image, is null."""
    column = one_chunk(column)
    try:
        if is_list(column.type):
            return pc.binary_join(column.cast(pa.list_(pa.string())), "|")
        return column.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return pa.nulls(len(column), pa.string())


def spans_between(ends: Iterator[int]) -> list[Span]:
    """Join consecutive chunks, given by their end offsets, into stretches of about `PIECE_BYTES`."""
    spans = [(0, 0)]
    for end in ends:
        start, stop = spans[-1]
        if stop - start >= PIECE_BYTES:
            spans.append((stop, end))
        else:
            spans[-1] = (start, end)
    return spans
