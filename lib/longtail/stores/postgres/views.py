"""A view gives one output its columns. It is never dropped, so grants and views on it last."""

import json
from dataclasses import dataclass

import psycopg
from psycopg.sql import SQL, Composable, Identifier

from longtail.outputs.output import Output
from longtail.stores.postgres.schema import Column, Schema
from longtail.stores.postgres.versions import LISTS, STATE
from longtail.stores.store import COMMENT

TYPES = {"text": "text", "integer": "integer", "real": "real", "date": "date", "text list": "text[]"}


@dataclass(frozen=True)
class View:
    schema: Schema
    name: str
    key: tuple[str, ...]
    columns: dict[str, Column]

    @classmethod
    def of(cls, schema: Schema, output: Output) -> "View":
        """Return the view that an output needs. Columns that it has lost stay, since views may name them."""
        columns = schema.columns(output.name)
        for name, kind in output.columns:
            # Keys compare as bytes, which makes their index quicker.
            column = columns.setdefault(name, Column(TYPES[kind], compares_bytes=name in output.key))
            if column.type != TYPES[kind]:
                raise psycopg.DataError(
                    f"the column {name} of {schema.name}.{output.name} is now {TYPES[kind]}; drop that view, "
                    "and the next publish makes it anew"
                )
        return cls(schema, output.name, output.key, columns)

    @property
    def query(self) -> Composable:
        # The entries' fields are numbered, so that no name of a user's column can clash with ours.
        fields = [name for name in self.columns if name not in ("rank", *self.key)]
        sources: dict[str, Composable] = {name: SQL(f"field_{n}") for n, name in enumerate(fields)}
        sources |= {name: SQL(f"more_keys[{n}]" if n else "key") for n, name in enumerate(self.key)}
        sources["rank"] = SQL("place::integer")
        return SQL("""
            SELECT {} FROM {}, ROWS FROM (json_to_recordset(entries) AS ({})) WITH ORDINALITY entry({}, place)
            WHERE list = {} AND version = (SELECT live FROM {})""").format(
            SQL(", ").join(self._selected(name, sources[name]) for name in self.columns),
            self.schema.qualified(LISTS),
            SQL(", ").join(SQL("{} {}").format(Identifier(n), SQL(self.columns[n].type)) for n in fields),
            SQL(", ").join(sources[name] for name in fields),
            self.name,
            self.schema.qualified(STATE),
        )

    def _selected(self, name: str, source: Composable) -> Composable:
        column = self.columns[name]
        collation = (
            "" if column.type != "text" else 'COLLATE "C"' if column.compares_bytes else 'COLLATE "default"'
        )
        return SQL("{} {} AS {}").format(source, SQL(collation), Identifier(name))

    @property
    def _comment(self) -> str:
        return f"{COMMENT} Its key is {json.dumps(self.key)}."

    def define(self, owner: str | None) -> None:
        """Create the view or bring it up to date. Only a new column or another key makes that lock it."""
        schema, existing = self.schema, self.schema.relations().get(self.name)
        if existing and (existing.comment, schema.columns(self.name)) == (self._comment, self.columns):
            return
        if self.key and not self.columns[self.key[0]].compares_bytes:
            # A column that has become the key keeps its collation, which the first index does not serve.
            index = 'CREATE INDEX IF NOT EXISTS _lists_by_text ON {} (list, version, key COLLATE "default")'
            schema.execute(index, schema.qualified(LISTS))
        schema.execute("CREATE OR REPLACE VIEW {} AS {}", schema.qualified(self.name), self.query)
        schema.mark("VIEW", self.name, self._comment, None if existing else owner)
