"""A list's `where`: a SQL condition on the items and users files, which DuckDB evaluates."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import matches, one_chunk, to_numpy
from longtail.errors import InputError
from longtail.readers.attributes import FALSE, TRUE
from longtail.readers.infer.numbers import is_missing, parse_numbers

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MAX_SEGMENTS = 1000
_ROW = "__row"
_FILES = {"item": "--items", "user": "--users"}

Node = dict[str, Any]
"""A part of DuckDB's own syntax tree, as JSON."""


@dataclass(frozen=True)
class Segments:
    """Users whom a condition cannot tell apart form a segment."""

    of_users: np.ndarray
    allowed: np.ndarray
    """A packed bit for each item, in a row for each segment."""


@dataclass(frozen=True)
class Condition:
    setting: str
    """The name that messages give it, such as `lists.sale.where`."""
    sql: str
    columns: frozenset[tuple[str, str]]
    """The table and the column of each reference."""
    about_users: tuple[str, ...]
    """The largest parts of the condition that name only the user. Their values define the segments."""

    @classmethod
    def parse(cls, setting: str, text: str) -> Condition:
        with _connection(setting) as connection:
            tree = json.loads(_one_value(connection, "json_serialize_sql", f"SELECT (\n{text}\n)"))
            if tree["error"]:
                raise InputError(f"{setting}: is not a SQL condition: {tree['error_message']}")
            select = tree["statements"][0]["node"]
            is_single = len(tree["statements"]) == 1 and len(select.get("select_list", ())) == 1
            if not is_single or any(
                node["class"] in ("SUBQUERY", "STAR", "WINDOW") for node in _nodes(select)
            ):
                raise InputError(
                    f"{setting}: expected one condition on item.COLUMN and user.COLUMN, without a query"
                )
            (root,) = select["select_list"]

            def as_sql(node: Node) -> str:
                select["select_list"] = [node | {"alias": ""}]
                only = {"type": "SELECT_NODE", "where_clause": None, "from_table": {"type": "EMPTY"}}
                if {key: select[key] for key in only} | {
                    "from_table": {"type": select["from_table"]["type"]}
                } != only:
                    raise InputError(f"{setting}: expected one condition, without a query")
                return _one_value(connection, "json_deserialize_sql", json.dumps(tree)).removeprefix(
                    "SELECT "
                )

            references = _references(root)
            for reference in references:
                if len(reference) != 2 or reference[0] not in _FILES:
                    raise InputError(
                        f"{setting}: write the column {'.'.join(reference)} as item.NAME or user.NAME, "
                        "and put text in single quotes"
                    )
            columns = frozenset((table, column) for table, column in references)
            return cls(setting, as_sql(root), columns, tuple(map(as_sql, _parts_about_users(root))))

    def names(self, table: str) -> list[str]:
        return sorted(column for own, column in self.columns if own == table)

    def evaluate(self, items: pa.Table, users: pa.Table) -> Segments:
        """Find the segments of these users, and the items that each may be served. Cells are text."""
        items, users = self._typed("item", items), self._typed("user", users)
        with _connection(self.setting) as connection:
            connection.register("item", items)
            connection.register("user", users)
            segments = np.zeros(len(users), np.int64)
            if self.about_users:
                values = ", ".join(self.about_users)
                query = f'SELECT dense_rank() OVER (ORDER BY {values}) FROM "user" ORDER BY {_ROW}'
                segments = _column(connection, query)
            _, firsts, segments = np.unique(segments, return_index=True, return_inverse=True)
            if len(firsts) > MAX_SEGMENTS:
                raise InputError(
                    f"{self.setting}: tells {len(firsts):,} kinds of user apart, "
                    f"past the limit of {MAX_SEGMENTS:,}; "
                    "compare items with a coarser column of the users file"
                )
            query = f'SELECT coalesce(({self.sql}) AND true, false) FROM item, "user" ORDER BY item.{_ROW}'
            masks = []
            for first in firsts:
                connection.register("user", users.slice(first, 1))
                masks.append(np.packbits(_column(connection, query).astype(bool)))
        return Segments(segments.astype(np.int32), np.array(masks, np.uint8).reshape(len(firsts), -1))

    def _typed(self, table: str, cells: pa.Table) -> pa.Table:
        columns = {_ROW: pa.array(np.arange(len(cells)))}
        for name in self.names(table):
            text = one_chunk(cells[find_column(self.setting, table, name, cells)])
            columns[name] = text if name == f"{table}_id" else _with_type(text)
        return pa.table(columns)


def find_column(setting: str, table: str, name: str, cells: pa.Table) -> int:
    """Return the position of a column of the items or users file. Case does not matter, as in SQL."""
    names = [column.lower() for column in cells.column_names]
    if name.lower() in names:
        return names.index(name.lower())
    advice = f"it has {', '.join(cells.column_names)}" if len(names) > 1 else f"give {_FILES[table]}"
    raise InputError(f"{setting}: the {table}s file has no column {name!r}; {advice}")


def _with_type(text: pa.Array) -> pa.Array:
    """Return numbers, truth values or text, whichever all the cells are. A code such as 007 is text."""
    missing, words = is_missing(text), pc.utf8_lower(pc.utf8_trim_whitespace(text))
    numbers = parse_numbers(text.fill_null(""))
    if missing.all():
        return text
    if (np.isfinite(numbers) | missing).all() and not matches(text, r"^0\d|^\d{16}").any():
        return pa.array(numbers, mask=missing)
    true, false = (to_numpy(pc.is_in(words, pa.array(choices))) for choices in (TRUE, FALSE))
    is_flag = (true | false | missing).all() and not matches(words, "stock|available").any()
    return pa.array(true, mask=missing) if is_flag else text


@contextmanager
def _connection(setting: str) -> Iterator[DuckDBPyConnection]:
    import duckdb

    # A condition is the user's text: it must reach no file, network or extension.
    sealed = {"enable_external_access": False, "autoload_known_extensions": False, "threads": 1}
    try:
        with duckdb.connect(config=sealed) as connection:  # type: ignore[arg-type]
            yield connection
    except duckdb.Error as error:
        raise InputError(f"{setting}: {str(error).strip().splitlines()[0]}") from None


def _one_value(connection: DuckDBPyConnection, function: str, argument: str) -> str:
    return str(connection.execute(f"SELECT {function}(?)", [argument]).fetchall()[0][0])


def _column(connection: DuckDBPyConnection, query: str) -> np.ndarray:
    return np.asarray(next(iter(connection.execute(query).fetchnumpy().values())))


def _children(part: object) -> Iterator[Node]:
    """Yield the nearest expressions below a part of the tree."""
    for inner in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from [inner] if isinstance(inner, dict) and "class" in inner else _children(inner)


def _nodes(part: Node) -> Iterator[Node]:
    for child in _children(part):
        yield child
        yield from _nodes(child)


def _references(root: Node) -> list[tuple[str, ...]]:
    found = (node["column_names"] for node in (root, *_nodes(root)) if node["class"] == "COLUMN_REF")
    return [tuple(name.lower() for name in names) for names in found]


def _parts_about_users(node: Node) -> list[Node]:
    tables = {reference[0] for reference in _references(node)}
    if tables == {"user"}:
        return [node]
    return [part for child in _children(node) for part in _parts_about_users(child)]
