"""CSV and its relatives are parsed by Arrow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from longtail.arrays import one_chunk
from longtail.errors import InputError
from longtail.readers import limits
from longtail.readers.formats.quoting import delimiter
from longtail.readers.formats.table import Batch, Malformed, Span, Table
from longtail.readers.formats.text_file import SAMPLE_BYTES, TextChunk, TextFile


@dataclass(frozen=True)
class Delimited(Table):
    file: TextFile = field(repr=False)
    separator: str
    skip: int
    """This many rows, header included, lie above the data."""

    @property
    def description(self) -> str:
        separator = {"\t": "tabs", " ": "spaces"}.get(self.separator, repr(self.separator))
        return f"{self.file.description}, separated by {separator}, data from row {self.skip + 1}"

    def spans(self) -> Sequence[Span | None]:
        return self.file.spans(self.separator)

    def _batches(self, wanted: Sequence[int], span: Span | None, small: bool) -> Iterator[Batch]:
        skip, done = 0 if span and span[0] else self.skip, 0
        for chunk in self.file.chunks(self.separator, span, SAMPLE_BYTES if small else None):
            yield (batch := self._parse(chunk, wanted, done, skip))
            done = batch.end

    def _parse(self, chunk: TextChunk, wanted: Sequence[int], done: int, skip: int) -> Batch:
        mark, width, odd = delimiter(self.separator), len(self.names), list[csv.InvalidRow]()

        def set_aside(row: csv.InvalidRow) -> str:
            odd.append(row)
            return "skip" if len(odd) <= limits.BAD_ROWS else "error"

        too_many = f"more than {limits.BAD_ROWS:,} rows close together are blank or lack the {width} fields"
        # Arrow fills a blank line with empty cells, so a run of them could take any amount of memory.
        codes = np.frombuffer(chunk.text, np.uint8)
        if np.count_nonzero(codes == ord("\n")) * width > len(codes) + 10 * limits.BAD_ROWS + 300 * width:
            raise InputError(f"from row {done + 1} on, {too_many}; export it again")
        names, terminated = [str(index) for index in wanted], chunk.text.endswith((b"\n", b"\r"))
        try:
            table = csv.read_csv(
                pa.BufferReader(chunk.text if terminated else chunk.text + b"\n"),
                csv.ReadOptions(
                    use_threads=False,
                    block_size=len(codes) + 2,
                    column_names=[str(index) for index in range(width)],
                ),
                csv.ParseOptions(
                    delimiter=mark,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=set_aside,
                ),
                csv.ConvertOptions(
                    check_utf8=False, column_types=dict.fromkeys(names, pa.string()), include_columns=names
                ),
            )
        except pa.ArrowInvalid:
            raise InputError(f"from row {done + odd[0].number} on, {too_many}; export it again") from None
        count = len(table) + len(odd)
        rows = np.delete(np.arange(done + 1, done + count + 1), [row.number - 1 for row in odd])
        above = int(np.searchsorted(rows, skip, side="right"))
        columns = [one_chunk(column)[above:] for column in table.columns]
        if b" " in chunk.text:
            columns = [pc.ascii_trim(column, " ") for column in columns]
        if mark != self.separator and b'"' in chunk.text:
            columns = [pc.replace_substring(column, mark, self.separator) for column in columns]
        malformed = [
            Malformed(
                done + number, f"expected {width} fields, found {found}", text.replace(mark, self.separator)
            )
            for _, found, number, text in odd
            if done + number > skip and text.strip(f'{mark} \t\x1a"')
        ]
        named = dict(zip(wanted, columns, strict=True))
        return Batch(named, rows[above:], done + count, malformed, chunk.last, not terminated)


@dataclass(frozen=True)
class Blocks(Delimited):
    """A line such as `17:` names the item of the rows below it. The item becomes the second column."""

    def spans(self) -> Sequence[Span | None]:
        return [None]

    def _batches(self, wanted: Sequence[int], span: Span | None, small: bool) -> Iterator[Batch]:
        plain, items = Delimited(self.location, self.names[1:], self.file, self.separator, self.skip), [""]
        for batch in plain.batches(range(len(plain.names)), span, small):
            headings = {m.row: m.text.strip()[:-1] for m in batch.malformed if m.text.strip().endswith(":")}
            items = [items[-1], *headings.values()]
            columns = list(batch.columns.values())
            columns.insert(1, pa.array(items).take(np.searchsorted(list(headings), batch.rows)))
            malformed = [m for m in batch.malformed if m.row not in headings]
            yield replace(batch, columns={index: columns[index] for index in wanted}, malformed=malformed)
