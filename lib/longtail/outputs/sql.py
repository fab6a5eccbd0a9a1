"""A user's SQL expression on items and users, as DuckDB parses it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING, Any, NamedTuple

from longtail.errors import InputError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Node = dict[str, Any]
"""A part of DuckDB's own syntax tree, as JSON."""

_TABLES = ("item", "user")
_CLOCKS = {
    **dict.fromkeys(("current_date", "today"), "DATE"),
    **dict.fromkeys(("current_timestamp", "localtimestamp", "now", "get_current_timestamp"), "TIMESTAMP"),
}


class Reference(NamedTuple):
    """One mention of a column. Each is numbered, so that `item.ean LIKE '40%' AND item.ean > 0` can read
    the column as text and as numbers."""

    table: str
    column: str
    number: int

    @property
    def label(self) -> str:
        return f"{self.column} #{self.number}"


@dataclass(frozen=True)
class Expression:
    setting: str
    """The name that messages give it, such as `lists.sale.where`."""
    root: Node

    @classmethod
    def parse(cls, setting: str, text: str, today: date) -> Expression:
        """`today` takes the place of the clock, so that a rerun of an old date gives the same lists."""
        with connect(setting) as connection:
            root = _parsed(connection, setting, text)
            _resolve_names(connection, setting, root, today)
        return cls(setting, root)

    def sql(self, connection: DuckDBPyConnection) -> str:
        tree = _serialized(connection, "1")
        tree["statements"][0]["node"]["select_list"] = [self.root | {"alias": ""}]
        return _one_value(connection, "json_deserialize_sql", json.dumps(tree)).removeprefix("SELECT ")

    @property
    def references(self) -> list[Reference]:
        found = (node["column_names"] for node in _nodes(self.root) if node["class"] == "COLUMN_REF")
        labels = [(names[0], *names[1].rsplit(" #", 1)) for names in found if _is_column(names)]
        return [Reference(table, column, int(number)) for table, column, number in labels]

    def names(self, table: str) -> set[str]:
        return {reference.column for reference in self.references if reference.table == table}

    @property
    def children(self) -> list[Expression]:
        return [replace(self, root=child) for child in _children(self.root)]

    @property
    def conjuncts(self) -> list[Expression]:
        """Return the parts that AND joins, or the whole."""
        is_joined = self.root["type"] == "CONJUNCTION_AND"
        return [part for child in self.children for part in child.conjuncts] if is_joined else [self]

    @property
    def parts_about_users(self) -> list[Expression]:
        """Return the largest parts that name only the user. It tells users apart by nothing else."""
        stands_alone = self.root["class"] != "LAMBDA" and all(
            _is_column(node["column_names"]) for node, _ in _free_names(self.root)
        )
        if stands_alone and self.names("user") and not self.names("item"):
            return [self]
        return [part for child in self.children for part in child.parts_about_users]


def reads_the_clock(setting: str, text: str) -> bool:
    return Expression.parse(setting, text, date(2000, 1, 1)) != Expression.parse(
        setting, text, date(2000, 1, 2)
    )


@contextmanager
def connect(setting: str) -> Iterator[DuckDBPyConnection]:
    import duckdb

    # An expression is the user's text: it must reach no file, network or extension.
    sealed = {"enable_external_access": False, "autoload_known_extensions": False, "threads": 1}
    try:
        with duckdb.connect(config=sealed) as connection:  # type: ignore[arg-type]
            # Newer versions of DuckDB take `x -> x + 1` only on request, and older ones know no such setting.
            with suppress(duckdb.Error):
                connection.execute("SET lambda_syntax = 'ENABLE_SINGLE_ARROW'")
            yield connection
    except duckdb.Error as error:
        raise InputError(f"{setting}: {str(error).strip().splitlines()[0]}") from None


def _parsed(connection: DuckDBPyConnection, setting: str, text: str) -> Node:
    tree = _serialized(connection, text)
    if tree["error"]:
        raise InputError(f"{setting}: is not a SQL expression: {tree['error_message']}")
    select = tree["statements"][0]["node"]
    is_bare = (
        len(tree["statements"]) == 1
        and select["type"] == "SELECT_NODE"
        and len(select["select_list"]) == 1
        and select["from_table"]["type"] == "EMPTY"
        and select["where_clause"] is None
    )
    if not is_bare or any(
        node["class"] in ("SUBQUERY", "STAR", "WINDOW") for node in _nodes(select["select_list"][0])
    ):
        raise InputError(
            f"{setting}: expected one expression on item.COLUMN and user.COLUMN, without a query"
        )
    root: Node = select["select_list"][0]
    return root


def _resolve_names(connection: DuckDBPyConnection, setting: str, root: Node, today: date) -> None:
    """Put the date in for the clock, and give each mention of a column its label."""
    for node in list(_nodes(root)):
        name = ".".join(node.get("column_names") or [node.get("function_name", "")]).lower()
        if name in _CLOCKS:
            node.clear()
            node.update(_parsed(connection, setting, f"{_CLOCKS[name]} '{today}'"))
    for number, (node, names) in enumerate(_free_names(root)):
        if not _is_column(names):
            raise InputError(
                f"{setting}: write the column {'.'.join(names)} as item.NAME or user.NAME, "
                "and put text in single quotes"
            )
        node["column_names"] = [names[0], Reference(names[0], names[1], number).label]


def _is_column(names: list[str]) -> bool:
    return len(names) == 2 and names[0] in _TABLES


def _free_names(node: Node, bound: frozenset[str] = frozenset()) -> Iterator[tuple[Node, list[str]]]:
    """Yield the names that are no parameter of a lambda around them."""
    if node["class"] == "COLUMN_REF":
        if (names := [name.lower() for name in node["column_names"]])[0] not in bound:
            yield node, names
    elif node["class"] == "LAMBDA":
        # `item.json -> 'key'` is parsed as a lambda too, but has no parameters.
        parameters = frozenset(names[0] for _, names in _free_names(node["lhs"]) if len(names) == 1)
        for side in ("lhs", "expr"):
            yield from _free_names(node[side], bound | parameters)
    else:
        for child in _children(node):
            yield from _free_names(child, bound)


def _children(part: object) -> Iterator[Node]:
    """Yield the nearest expressions below a part of the tree."""
    for inner in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from [inner] if isinstance(inner, dict) and "class" in inner else _children(inner)


def _nodes(node: Node) -> Iterator[Node]:
    yield node
    for child in _children(node):
        yield from _nodes(child)


def _serialized(connection: DuckDBPyConnection, text: str) -> Node:
    tree: Node = json.loads(_one_value(connection, "json_serialize_sql", f"SELECT (\n{text}\n)"))
    return tree


def _one_value(connection: DuckDBPyConnection, function: str, argument: str) -> str:
    return str(connection.execute(f"SELECT {function}(?)", [argument]).fetchall()[0][0])
