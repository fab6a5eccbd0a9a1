"""Tasks load a new version beside the live one, and one transaction switches every view to it."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import psycopg
import pyarrow as pa
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict

from longtail.compute.cluster import Cluster
from longtail.errors import InputError, LongtailError
from longtail.outputs.output import Output
from longtail.stores.credentials import Server
from longtail.stores.ownership import Owner
from longtail.stores.postgres import migration
from longtail.stores.postgres.schema import Schema
from longtail.stores.postgres.versions import LISTS, STATE, Versions
from longtail.stores.postgres.views import View
from longtail.stores.publication import Publication
from longtail.stores.settings import PostgresSettings
from longtail.stores.slices import Slice, share_out
from longtail.stores.store import LIVE_RUN, Store

logger = logging.getLogger(__name__)

_LIVE_RUN = Output(name=LIVE_RUN, key=(), columns=(("run", "text"),), path="")
# New readers queue behind a change to a view, so it gives way long before the second after which
# PostgreSQL would pick a deadlock's victim, who might be a reader.
_LOCK_TIMEOUT = "100ms"
_SECONDS_BETWEEN_SWITCHES = 0.5


class PostgresStore(Store):
    Settings = PostgresSettings

    def __init__(self, name: str, settings: PostgresSettings) -> None:
        self._name, self._settings = name, settings
        self._server = Server.from_environment(name, settings)
        try:
            conninfo_to_dict(self._server.url)
        except (psycopg.Error, ValueError):
            raise self._server.malformed("postgresql") from None

    @property
    def address(self) -> str:
        parts = conninfo_to_dict(self._server.url)
        server = f"{parts.get('host', '')}:{parts.get('port', 5432)}"
        database = parts.get("dbname") or parts.get("user", "")
        return f"postgresql://{server}/{database}, schema {self._settings.schema_name}"

    def live_run(self) -> str | None:
        return self._live()[0]

    def owner(self) -> Owner | None:
        return Owner.from_json(self._live()[1])

    def publish(self, cluster: Cluster, publication: Publication) -> None:
        publication.refuse_names(self._name, [LIVE_RUN, LISTS, STATE])
        shares = share_out(publication, min(cluster.slots, self._settings.writers))
        version = self._begin(publication)
        try:
            cluster.map(f"publishing to {self._name}", partial(self._load_share, version), enumerate(shares))
            with self._connect() as schema:
                name_of_run = _LIVE_RUN, pa.record_batch({"run": [publication.run]})
                Versions(schema).load(version, len(shares), [name_of_run])
                Versions(schema).analyze()
                self._switch(schema, publication, version, len(shares) + 1)
                Versions(schema).sweep()
        except Exception:
            with suppress(LongtailError), self._connect() as schema:
                Versions(schema).give_up(version)
                Versions(schema).sweep()
            raise

    def forget(self, cluster: Cluster, publication: Publication) -> None:
        with self._connect() as schema:
            if self._replication_refusal(schema):
                # Nothing can be written here. The tables of an earlier release may still name the users.
                migration.drop_parts_with_users(schema)
                logger.warning("Store %s cannot be published to, and now holds no user's list", self._name)
                return
        self.publish(cluster, publication)
        with self._connect() as schema:
            Versions(schema).vacuum()

    def _live(self) -> tuple[str | None, str | None]:
        with self._connect() as schema:
            return Versions(schema).live() or migration.live_in_tables(schema) or (None, None)

    @contextmanager
    def _connect(self) -> Iterator[Schema]:
        """No connection is kept while the tasks load, since a server or a firewall may end an idle one."""
        options = {"connect_timeout": 10, "application_name": "longtail"} | conninfo_to_dict(self._server.url)
        options |= {"client_encoding": "UTF8", "autocommit": True, "prepare_threshold": None}
        with self._server.reporting(psycopg.Error), psycopg.connect(**options) as connection:  # type: ignore[arg-type]
            connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
            schema = Schema(connection, self._settings.schema_name)
            try:
                yield schema
            except errors.InsufficientPrivilege as error:
                raise InputError(f"store {self._name}: {_lack_of_rights(schema, error)}") from None

    def _begin(self, publication: Publication) -> int:
        """Check the schema, clear away what earlier publishes left, and return the new version."""
        with self._connect() as schema:
            versions = Versions(schema)
            with schema.connection.transaction():
                schema.take_turn()
                self._refuse_names_of_others(schema, publication)
                if refusal := self._replication_refusal(schema):
                    raise refusal
                if not versions.exist():
                    versions.create()
                    migration.drop_leftover_parts(schema)
                version = versions.begin()
            versions.sweep()
            versions.vacuum()
        return version

    def _replication_refusal(self, schema: Schema) -> InputError | None:
        """A subscriber stops at the first row of a table that it lacks, so ours must come before it."""
        if Versions(schema).exist() or not (publications := schema.publications()):
            return None
        return InputError(
            f"store {self._name}: the logical replication publication {publications[0]} covers the schema "
            f"{schema.name}, whose new tables would halt or never reach its subscribers, so nothing was "
            "written; leave that schema out of the publication, or use another database"
        )

    def _refuse_names_of_others(self, schema: Schema, publication: Publication) -> None:
        needed = {LIVE_RUN, LISTS, STATE, *(output.name for output in publication.outputs)}
        for name, relation in schema.relations().items():
            if name in needed and not relation.is_ours:
                raise InputError(
                    f"store {self._name}: {schema.name}.{name} exists and longtail did not create it; "
                    "choose another schema_name"
                )

    def _load_share(self, version: int, numbered: tuple[int, list[Slice]]) -> None:
        number, share = numbered
        with self._connect() as schema:
            batches = ((piece.output, batch) for piece in share for batch in piece.batches())
            Versions(schema).load(version, number, batches)

    def _switch(self, schema: Schema, publication: Publication, version: int, shares: int) -> None:
        deadline = time.monotonic() + self._settings.switch_timeout
        while True:
            with suppress(errors.LockNotAvailable, errors.DeadlockDetected), schema.connection.transaction():
                schema.take_turn()
                if not Versions(schema).make_live(
                    version, shares, publication.run, publication.owner.to_json()
                ):
                    raise self._server.failure("a later publish took over, so this one was dropped")
                schema.execute("SET LOCAL lock_timeout = {}", _LOCK_TIMEOUT)
                self._define_views(schema, [*publication.outputs, _LIVE_RUN])
                return
            if time.monotonic() > deadline:
                raise self._server.failure(
                    "a list has new columns, and open transactions held its view for "
                    f"{self._settings.switch_timeout:g} s, so the old lists stay live; end them or raise "
                    "switch_timeout, then publish again"
                )
            time.sleep(_SECONDS_BETWEEN_SWITCHES)

    def _define_views(self, schema: Schema, outputs: list[Output]) -> None:
        """The view of a list that is gone needs no change: the live version has no rows for it."""
        views, owner = {output.name: View.of(schema, output) for output in outputs}, schema.keeper()
        tables = migration.old_tables(schema)
        for name in views.keys() - tables:
            views[name].define(owner)
        migration.take_over(
            [views.get(name) or View(schema, name, (), schema.columns(name)) for name in tables], self._name
        )


def _lack_of_rights(schema: Schema, error: errors.InsufficientPrivilege) -> str:
    reason, role, keeper = error.diag.message_primary, schema.connection.info.user, schema.keeper()
    if keeper in (None, role):
        return f"{reason}; the role {role} needs CREATE on the schema, or on the database if that is missing"
    return (
        f"{reason}; the lists in {schema.name} belong to the role {keeper}, so connect as that role, or let "
        f'{role} act as it: GRANT "{keeper}" TO "{role}"'
    )
