"""JSON lines are parsed by DuckDB, which keeps every digit of an id and lets a key change its type."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import one_chunk, to_numpy
from longtail.errors import InputError
from longtail.readers import limits
from longtail.readers.formats.table import Batch, Malformed, Span, Table
from longtail.readers.formats.text_file import SAMPLE_BYTES, TextFile

Pointers = tuple[str, ...]
"""A value's JSON pointer and, inside an array, the pointer from each element."""

_WRAPPER = re.compile(r"\$(?:oid|date|number[A-Z]\w+|uuid|binary|timestamp)")
# MongoDB wraps values, as in {"$oid": "5f0"}. The numbers 7 and 7.0 are one id.
_MACROS = r"""CREATE MACRO as_text(cell) AS CASE
    WHEN starts_with(cell, '"') THEN trim(cell ->> '$', ' ')
    WHEN starts_with(cell, '{"$') THEN regexp_extract(cell, '([^":{}]+|[^"]+")}+$').rtrim('"}')
    WHEN ends_with(cell, '.0') THEN left(cell, -2)
    WHEN cell::VARCHAR NOT IN ('null', 'NaN') THEN cell::VARCHAR END;
CREATE MACRO as_list(cell) AS CASE
    WHEN starts_with(cell, '[') THEN json_extract(cell, '$[*]')
    WHEN cell::VARCHAR != 'null' THEN [cell] END"""


@cache
def _database():  # type: ignore[no-untyped-def]
    import duckdb

    return duckdb.connect(config={"threads": 1, "enable_external_access": False}).execute(_MACROS)


def _query(sql: str, lines: pa.Array, **parameters: object) -> pa.Table:
    with _database().cursor() as cursor:
        cursor.register("lines", pa.table({"line": lines}))
        return pa.table(cursor.sql(sql, params=parameters or None))


def _lines(text: bytes) -> pa.Array:
    text = text if b"\n" in text else text.replace(b"\r", b"\n")
    lines = pc.split_pattern(pa.array([text.removesuffix(b"\n")], pa.string()), "\n").flatten()
    return pc.utf8_trim(lines, " \t\r\ufeff")


def _keys(shape: object, name: str, pointers: Pointers) -> Iterator[tuple[str, Pointers]]:
    """Yield each value's name and pointers."""
    if isinstance(shape, dict) and not any(map(_WRAPPER.fullmatch, shape)):
        for key, inner in shape.items():
            pointer = f"{pointers[-1]}/{key.replace('~', '~0').replace('/', '~1')}"
            yield from _keys(inner, f"{name}.{key}" if name else key, (*pointers[:-1], pointer))
    elif isinstance(shape, list) and len(pointers) == 1:
        yield from _keys(shape[0], name + "[]" * isinstance(shape[0], dict), (*pointers, ""))
    else:
        yield name, pointers


def find_keys(lines: pa.Array) -> dict[str, Pointers]:
    sql = "SELECT json_group_structure(line::JSON) FROM lines WHERE line ^@ '{' AND json_valid(line)"
    shape = json.loads(_query(sql, lines)[0][0].as_py() or "{}")
    return dict(_keys(shape, "", ("",))) if isinstance(shape, dict) else {}


def extract(lines: pa.Array, keys: Sequence[Pointers]) -> tuple[np.ndarray, list[pa.Array]]:
    """Return which lines are JSON objects, and each key's values as text or as lists of text."""
    selected, inner = [], {}
    for number, pointers in enumerate(keys, 1):
        selected.append(f"as_text(cells[{number}])")
        if len(pointers) > 1:
            inner[f"p{number}"] = pointers[1] or "$"
            selected[-1] = f"[as_text(json_extract(part, $p{number})) FOR part IN as_list(cells[{number}])]"
    sql = f"""SELECT cells IS NOT NULL AND line ^@ '{{', {", ".join(selected)}
        FROM (SELECT line, try(json_extract(line, $outer)) AS cells FROM lines)"""
    sound, *columns = map(one_chunk, _query(sql, lines, outer=[key[0] for key in keys], **inner).columns)
    return to_numpy(sound), columns


@dataclass(frozen=True)
class JsonLines(Table):
    file: TextFile = field(repr=False)
    pointers: tuple[Pointers, ...]

    @classmethod
    def open(cls, file: TextFile) -> "JsonLines":
        if not (keys := find_keys(_lines(next(file.chunks(size=32 * SAMPLE_BYTES)).text))):
            raise InputError("is not JSON lines; write one whole object on each line")
        return cls(file.location, tuple(keys), file, tuple(keys.values()))

    @property
    def description(self) -> str:
        return f"JSON in {self.file.description}"

    def spans(self) -> Sequence[Span | None]:
        return self.file.spans()

    def _batches(self, wanted: Sequence[int], span: Span | None, small: bool) -> Iterator[Batch]:
        done = 0
        for chunk in self.file.chunks(None, span, 4 * SAMPLE_BYTES if small else None):
            lines = _lines(chunk.text)
            sound, values = extract(lines, [self.pointers[index] for index in wanted])
            if len(lines) - 2 * sound.sum() > limits.BAD_ROWS:
                raise InputError(f"from row {done + 1} on, more than {limits.BAD_ROWS:,} lines are not JSON")
            malformed = [
                Malformed(done + 1 + int(row), "not a JSON object", lines[row].as_py())
                for row in np.flatnonzero(~sound & to_numpy(pc.not_equal(lines, "")))
            ]
            columns = {index: column.filter(sound) for index, column in zip(wanted, values, strict=True)}
            yield Batch(columns, done + 1 + np.flatnonzero(sound), done + len(lines), malformed)
            done += len(lines)
