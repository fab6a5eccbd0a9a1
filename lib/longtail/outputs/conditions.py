"""Evaluating a list's `where` and `boost` for every item, once for each segment of users."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from longtail.errors import InputError
from longtail.outputs.cells import Cells
from longtail.outputs.column_types import other_readings, plain_reading
from longtail.outputs.sql import Expression, connect

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MAX_SEGMENTS = 1000
MAX_BOOST_CELLS = 100_000_000
BOOST_RANGE = 1e-12, 1e12
_ROW = "__row"
_MOST_TRIED_TOGETHER = 3


@dataclass(frozen=True)
class Segments:
    """Users whom an expression cannot tell apart form a segment."""

    of_users: np.ndarray
    values: np.ndarray
    """A row for each segment, and a last one for unknown users."""


def allowed_items(where: Expression, cells: Cells) -> Segments:
    """Return a packed bit for each item. A condition that comes out NULL is not met."""

    def evaluate(query: _Query) -> Segments:
        of_users, firsts = query.segments(where, MAX_SEGMENTS)
        known = [np.packbits(query.meeting(where, user)) for user in firsts]
        unknown = np.all([_for_unknown_user(query, part) for part in where.conjuncts], axis=0)
        return Segments(of_users, np.array([*known, np.packbits(unknown)]))

    return _evaluated(where, cells, "BOOLEAN", evaluate)


def _for_unknown_user(query: _Query, part: Expression) -> np.ndarray:
    """Return the items that one part of a condition leaves to a user who has NULL in every column.

    If it leaves none, they get what it leaves to every known user who gets anything. If that is nothing too,
    the part is ignored.

        item.min_age <= user.age        what the youngest may have
        item.country = user.country     every item, if users live in several countries
        user.orders > 0                 every item
    """
    met = query.meeting(part, None)
    if met.any() or not part.names("user"):
        return met
    common = np.ones_like(met)
    for user in query.segments(part, MAX_SEGMENTS)[1]:
        if (own := query.meeting(part, user)).any():
            common &= own
    return common if common.any() else np.ones_like(met)


def item_boosts(boost: Expression, cells: Cells) -> Segments:
    """Return a positive factor for each item. NULL is 1, and 0 or less puts an item after all others."""

    def evaluate(query: _Query) -> Segments:
        limit = min(MAX_SEGMENTS, max(MAX_BOOST_CELLS // cells.count("item"), 1))
        of_users, firsts = query.segments(boost, limit)
        factors = (np.nan_to_num(query.by_item(boost, user, "1"), nan=1) for user in (*firsts, None))
        return Segments(of_users, np.array([row.clip(*BOOST_RANGE).astype(np.float32) for row in factors]))

    return _evaluated(boost, cells, "DOUBLE", evaluate)


def _evaluated(
    expression: Expression, cells: Cells, sql_type: str, evaluate: Callable[[_Query], Segments]
) -> Segments:
    import duckdb

    with connect(expression.setting) as connection:
        query = _Query(connection, expression, cells, sql_type)
        try:
            return evaluate(query)
        except (duckdb.BinderException, duckdb.ConversionException):
            query.settle_types(expression)
            return evaluate(query)


class _Query:
    """An expression with the columns that it names, each read as some type."""

    def __init__(
        self, connection: DuckDBPyConnection, expression: Expression, cells: Cells, sql_type: str
    ) -> None:
        self._connection, self._expression, self._cells, self._type = connection, expression, cells, sql_type
        self._rows = {table: pa.array(np.arange(cells.count(table))) for table in cells.tables}
        named = {reference[:2] for reference in expression.references}
        self._text = {name: cells.column(expression.setting, *name) for name in sorted(named)}
        plain = {name: plain_reading(name[1], text) for name, text in self._text.items()}
        self._columns = {reference: plain[reference[:2]] for reference in expression.references}

    def segments(self, part: Expression, limit: int) -> tuple[np.ndarray, list[int]]:
        """Return each user's segment under a part, and the first user of each."""
        ranks = np.zeros(self._cells.count("user"), np.int64)
        if about_users := part.parts_about_users:
            self._register()
            values = ", ".join(inner.sql(self._connection) for inner in about_users)
            ranks = self._fetch(f'SELECT dense_rank() OVER (ORDER BY {values}) FROM "user" ORDER BY {_ROW}')
        _, firsts, of_users = np.unique(ranks, return_index=True, return_inverse=True)
        if len(firsts) > limit:
            raise InputError(
                f"{self._expression.setting}: tells {len(firsts):,} kinds of user apart, "
                f"past the limit of {limit:,}; use coarser values of the user, as with round() or CASE"
            )
        return of_users.astype(np.int32), firsts.tolist()

    def meeting(self, condition: Expression, user: int | None) -> np.ndarray:
        return self.by_item(condition, user, "false").astype(bool)

    def by_item(self, part: Expression, user: int | None, for_null: str) -> np.ndarray:
        """Return the value of a part for each item and one user. None is an unknown user."""
        self._register()
        self._connection.register("user", self._table("user").take(pa.array([user], pa.int64())))
        value = f"coalesce(CAST(({part.sql(self._connection)}) AS {self._type}), {for_null})"
        return self._fetch(f'SELECT {value} FROM item, "user" ORDER BY item.{_ROW}')

    def settle_types(self, part: Expression) -> None:
        """Read columns as the SQL around them needs, from the innermost parts outwards.

        `item.ean LIKE '40%'` gets text although all cells are digits, and `item.price < 10` gets numbers
        although one cell says TBD.
        """
        for child in part.children:
            self.settle_types(child)
        references = part.references
        if not references or self._works(part):
            return
        bare = [child.references[0] for child in part.children if child.references and not child.children]
        references = (bare or references)[:_MOST_TRIED_TOGETHER]
        before = {reference: self._columns[reference] for reference in references}
        readings = [[before[r], *other_readings(self._connection, self._text[r[:2]])] for r in references]
        # Text comes last, since it would compare 5 and 10 by their first digits.
        for chosen in sorted(product(*readings), key=lambda some: sum(c.type == pa.string() for c in some)):
            self._columns.update(zip(references, chosen, strict=True))
            if self._works(part):
                return
        self._columns.update(before)

    def _works(self, part: Expression) -> bool:
        import duckdb

        self._register()
        value = f"({part.sql(self._connection)})"
        value = f"CAST({value} AS {self._type})" if part == self._expression else value
        try:
            self._fetch(f'SELECT count(DISTINCT {value}) FROM item POSITIONAL JOIN "user"')
        except (duckdb.BinderException, duckdb.ConversionException):
            return False
        return True

    def _table(self, table: str) -> pa.Table:
        own = {r: column for r, column in self._columns.items() if r.table == table}
        return pa.table({_ROW: self._rows[table], **{r.label: column for r, column in own.items()}})

    def _register(self) -> None:
        for table in ("item", "user"):
            self._connection.register(table, self._table(table))

    def _fetch(self, query: str) -> np.ndarray:
        return np.asarray(next(iter(self._connection.execute(query).fetchnumpy().values())))
