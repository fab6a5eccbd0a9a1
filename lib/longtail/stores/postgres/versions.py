"""The table `_lists` holds the lists of every version, and the one row of `_state` says which is live.

A list is one row, with its entries as JSON:

    list             version  key   more_keys  entries
    recommendations  7        u1    {}         [{"item_id": "a", "score": 0.9}, {"item_id": "b", ...}]
    trending         7        toys  {UK}       [{"item_id": "c", "score": 41}, ...]

That is a tenth of the rows to index and later to delete, which pays for indexing them as they come.
"""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from psycopg.sql import SQL, Identifier

from longtail.outputs.output import Output
from longtail.stores import text
from longtail.stores.joining import TextPart, bytes_of, join
from longtail.stores.postgres.schema import Schema
from longtail.stores.slices import list_starts
from longtail.stores.store import COMMENT

LISTS, STATE = "_lists", "_state"

# `attempt` lets two attempts at one task load side by side. Only the first to finish commits.
# A vacuum can end queries on a replica that are older than the deletion, so ours waits until the next
# publish, and autovacuum steps in only if that was missed. Truncating the table would lock readers out.
_CREATE = """
    CREATE TABLE {0} (
        list text COLLATE "C", version bigint, key text COLLATE "C", more_keys text[], attempt integer,
        entries json NOT NULL, PRIMARY KEY (list, version, key, more_keys, attempt)
    ) WITH (
        vacuum_truncate = false, toast_tuple_target = 8160,
        autovacuum_vacuum_scale_factor = 1.5, autovacuum_vacuum_insert_threshold = -1
    );
    ALTER TABLE {0} ALTER entries SET STORAGE EXTERNAL;
    CREATE TABLE {1} (
        only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
        live bigint NOT NULL DEFAULT 0, run text, owned_by text,
        newest bigint NOT NULL DEFAULT 0, loaded_shares integer[]
    ) WITH (vacuum_truncate = false);
    INSERT INTO {1} DEFAULT VALUES"""
_COPY_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}


@dataclass(frozen=True)
class Versions:
    """Only the newest version can be loaded and made live, and only while `loaded_shares` is not null."""

    schema: Schema

    @property
    def lists(self) -> Identifier:
        return self.schema.qualified(LISTS)

    @property
    def state(self) -> Identifier:
        return self.schema.qualified(STATE)

    def exist(self) -> bool:
        return bool((state := self.schema.relations().get(STATE)) and state.is_ours)

    def create(self) -> None:
        if self.schema.keeper() is None:
            self.schema.execute("CREATE SCHEMA {}", Identifier(self.schema.name))
        self.schema.execute(_CREATE, self.lists, self.state)
        for table in (LISTS, STATE):
            self.schema.mark("TABLE", table, f"{COMMENT} Query the views.", self.schema.keeper())

    def live(self) -> tuple[str, str] | None:
        """Return the live run and its owner."""
        if not self.exist():
            return None
        return self.schema.execute("SELECT run, owned_by FROM {} WHERE live > 0", self.state).fetchone()

    def begin(self) -> int:
        """Return a new version. One that is still loading will never go live."""
        statement = "UPDATE {} SET newest = newest + 1, loaded_shares = '{{}}' RETURNING newest"
        return int(self.schema.value(statement, self.state))

    def load(self, version: int, share: int, batches: Iterable[tuple[Output, pa.RecordBatch]]) -> None:
        """Insert a share's lists, unless another attempt has done so or the version was given up."""
        connection, attempt = self.schema.connection, secrets.randbelow(2**31)
        with connection.transaction():
            statement = SQL("COPY {} (list, version, attempt, key, more_keys, entries) FROM STDIN")
            with connection.cursor().copy(statement.format(self.lists)) as copy:
                for output, batch in batches:
                    copy.write(bytes_of(_copy_lines(f"{output.name}\t{version}\t{attempt}\t", output, batch)))
            claim = """
                UPDATE {0} SET loaded_shares = loaded_shares || {2}
                WHERE newest = {1} AND NOT {2} = ANY(loaded_shares)"""
            if not self.schema.execute(claim, self.state, version, share).rowcount:
                raise psycopg.Rollback

    def make_live(self, version: int, shares: int, run: str, owner: str) -> bool:
        """Return False if a later publish has begun."""
        statement = """
            UPDATE {} SET live = newest, run = {}, owned_by = {}, loaded_shares = NULL
            WHERE newest = {} AND cardinality(loaded_shares) = {}"""
        return bool(self.schema.execute(statement, self.state, run, owner, version, shares).rowcount)

    def give_up(self, version: int) -> None:
        self.schema.execute("UPDATE {} SET loaded_shares = NULL WHERE newest = {}", self.state, version)

    def sweep(self) -> None:
        """Delete all versions but the live one and one that is loading. Open snapshots still see theirs."""
        statement = """
            DELETE FROM {} USING {}
            WHERE version <> live AND (version <> newest OR loaded_shares IS NULL)"""
        with self.schema.connection.transaction():
            self.schema.take_turn()
            self.schema.execute(statement, self.lists, self.state)

    def vacuum(self) -> None:
        self.schema.execute("VACUUM (SKIP_LOCKED) {}", self.lists)

    def analyze(self) -> None:
        self.schema.execute("ANALYZE (SKIP_LOCKED) {} (list, version, key)", self.lists)


def _copy_lines(start: str, output: Output, batch: pa.RecordBatch) -> pa.StringArray:
    """Return a line of COPY's text format for each list in the batch."""
    _refuse_nul(output, batch)
    starts = list_starts(batch, output.key)
    keys = [batch[name].filter(starts) for name in output.key]
    first_key: TextPart = text.replace(keys[0], _COPY_ESCAPES) if keys else ""
    more_keys: TextPart = "{}"
    if len(keys) > 1:
        quoted = [part for key in keys[1:] for part in ('","', text.escape_quotes(key))]
        more_keys = text.replace(join('{"', *quoted[1:], '"}'), _COPY_ESCAPES)
    entries = text.json_lists(
        batch.select([n for n in batch.column_names if n not in ("rank", *output.key)]), starts
    )
    return join(start, first_key, "\t", more_keys, "\t", text.replace(entries, {"\\": "\\\\"}), "\n")


def _refuse_nul(output: Output, batch: pa.RecordBatch) -> None:
    """JSON can hold a NUL character, which would then fail the readers of that list."""
    for column in batch.columns:
        texts = pc.list_flatten(column) if pa.types.is_list(column.type) else column
        if pa.types.is_string(texts.type) and b"\0" in bytes(bytes_of(texts)):
            raise psycopg.DataError(f"an id in {output.name} has a NUL character, which text cannot hold")
