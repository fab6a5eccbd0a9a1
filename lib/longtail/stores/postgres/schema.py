"""These statements inspect one PostgreSQL schema, and create things in it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import psycopg
from psycopg.sql import SQL, Composable, Identifier, Literal

from longtail.stores.store import COMMENT, LIVE_RUN

_FIRST_WITH_SCHEMA_PUBLICATIONS = 150_000


class Relation(NamedTuple):
    kind: str
    """This is `r` for a table and `v` for a view."""
    comment: str
    owner: str

    @property
    def is_ours(self) -> bool:
        return self.comment.startswith(COMMENT)


class Column(NamedTuple):
    type: str
    compares_bytes: bool
    """Whether its collation is "C"."""


@dataclass(frozen=True)
class Schema:
    connection: psycopg.Connection
    name: str

    def qualified(self, name: str) -> Identifier:
        return Identifier(self.name, name)

    def execute(self, statement: str, *parts: object) -> psycopg.Cursor:
        """Fill each `{}` with a piece of SQL, or with a quoted value."""
        return self.connection.execute(SQL(statement).format(*parts))

    def value(self, statement: str, *parts: object) -> Any:
        """Return the first value of the answer, or None if it has no row."""
        row = self.execute(statement, *parts).fetchone()
        return row[0] if row else None

    def oid(self, name: str) -> Composable:
        return SQL("to_regclass({})").format(Literal(self.qualified(name).as_string(self.connection)))

    def take_turn(self) -> None:
        """Wait until no other publisher is in one of its short transactions. Readers never ask for this."""
        self.execute("SELECT pg_advisory_xact_lock(hashtextextended({}, 0))", f"longtail {self.name}")

    def relations(self) -> dict[str, Relation]:
        query = """
            SELECT relname::text, relkind::text, coalesce(obj_description(pg_class.oid, 'pg_class'), ''),
                pg_get_userbyid(relowner)::text
            FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE nspname = {}"""
        return {name: Relation(*facts) for name, *facts in self.execute(query, self.name)}

    def columns(self, name: str) -> dict[str, Column]:
        query = """
            SELECT attname::text, format_type(atttypid, atttypmod), collname IS NOT DISTINCT FROM 'C'
            FROM pg_attribute LEFT JOIN pg_collation ON pg_collation.oid = attcollation
            WHERE attrelid = {} AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
        return {column: Column(*facts) for column, *facts in self.execute(query, self.oid(name))}

    def keeper(self) -> str | None:
        """Return the role that is to own all we create: that of the earlier publishes, or of the schema."""
        if (live_run := self.relations().get(LIVE_RUN)) and live_run.is_ours:
            return live_run.owner
        return self.value(
            "SELECT pg_get_userbyid(nspowner)::text FROM pg_namespace WHERE nspname = {}", self.name
        )

    def mark(self, kind: str, name: str, comment: str, owner: str | None) -> None:
        """Say that a new `TABLE` or `VIEW` is ours, and give it to the role that its publishers share."""
        self.execute("COMMENT ON {} {} IS {}", SQL(kind), self.qualified(name), comment)
        is_shared = "SELECT pg_has_role({}, 'USAGE') AND has_schema_privilege({}, {}, 'CREATE')"
        if owner and self.value(is_shared, owner, owner, self.name):
            self.execute("ALTER {} {} OWNER TO {}", SQL(kind), self.qualified(name), Identifier(owner))

    def publications(self) -> list[str]:
        """Return the logical replication publications that cover our tables, or would cover new ones."""
        query = """
            SELECT pubname::text FROM pg_publication WHERE puballtables
            UNION SELECT pubname::text FROM pg_publication_tables
            WHERE schemaname = %(schema)s AND tablename = ANY(%(tables)s)"""
        if self.connection.info.server_version >= _FIRST_WITH_SCHEMA_PUBLICATIONS:
            query += """
                UNION SELECT pubname::text FROM pg_publication
                JOIN pg_publication_namespace ON pnpubid = pg_publication.oid
                JOIN pg_namespace ON pg_namespace.oid = pnnspid WHERE nspname = %(schema)s"""
        ours = [name for name, relation in self.relations().items() if relation.is_ours]
        return sorted(
            name for (name,) in self.connection.execute(query, {"schema": self.name, "tables": ours})
        )
