"""Reading a run's inputs before the lake is touched, so that a mistake changes nothing."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import one_chunk
from longtail.compute.cluster import Cluster
from longtail.config import Config
from longtail.dataset.build_blocks import Catalog
from longtail.dataset.catalogs import catalog_of, load_users
from longtail.errors import InputError
from longtail.history.forgotten import without_ids
from longtail.history.ledger import Ledger
from longtail.lake.results import NightAudit
from longtail.lake.runs import Lake, Run
from longtail.outputs.named import check_lists
from longtail.outputs.rules import GivenRules
from longtail.outputs.settings import RulesSettings
from longtail.pipeline.context import Command
from longtail.pipeline.rule_files import BAN_ROLES, BanRole, Role, RuleFileReader, given_rules, kept_file
from longtail.readers.survey import InputFile, source_name, survey


@dataclass(frozen=True)
class Inputs:
    sources: Mapping[str, str]
    """The full names of those that were given of `items`, `users`, `blocked` and `exclusions`."""
    catalog: Catalog | None
    customers: Catalog | None
    tables: Mapping[Role, pa.Table]
    """The items file, the block list and the exclusions: tonight's, or those that stand in for them."""
    rules: GivenRules
    files: list[InputFile] = field(default_factory=list)
    """The files of ratings. Without any, the run takes the history as it is."""
    audit: NightAudit = field(default_factory=NightAudit)
    """What the checks found about the three tables."""

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """This has a hash of each source's content, by its name."""
        tables = {str(role): table for role, table in self.tables.items()}
        if self.customers:
            tables["users"] = self.customers.table
        return {
            name: _fingerprint(tables[role].columns) for role, name in self.sources.items() if role in tables
        }

    def keep(self, run: Run, lake: Lake) -> None:
        """Store the three tables with a run, for the nights on which they may have to stand in."""
        for role, table in self.tables.items():
            kept_file(run, role).write_table(without_forgotten(table, lake) if role in BAN_ROLES else table)

    @property
    def listed_users(self) -> pa.Array:
        """These users get a list of their own, even without events."""
        listed = [one_chunk(self.customers.table["user_id"])] if self.customers else []
        return pc.unique(pa.concat_arrays([*listed, one_chunk(self.rules.exclusions["user_id"])]))

    @property
    def fit_fingerprint(self) -> str:
        """This hashes what models can see of the items and users files.

        A change of stock is not part of it.
        """
        arrays: list[pa.Array] = []
        for described, width in ((self.catalog, 2), (self.customers, 1)):
            if described:
                matrix = described.features.matrix
                arrays += [*described.table.columns[:width], pa.array(described.features.names, pa.string())]
                arrays += map(pa.array, (matrix.indptr, matrix.indices, matrix.data))
        return _fingerprint(arrays)


def read_inputs(cluster: Cluster, lake: Lake, command: Command, config: Config, origin: Run | None) -> Inputs:
    """Read what the command names. A command without ratings keeps the items and users files of `origin`."""
    ledger, files = Ledger.load(lake.history), []
    if command.ratings:
        files = survey(command.ratings, config.input, command.day, ledger.readings, ledger.surveyed)
    items = _source("--items", command.items, origin.request.items if origin else None)
    users = _source("--users", command.users, origin.request.users if origin else None)
    customers = load_users(users, config.users, cluster)
    users_table = customers.table if customers else None

    reader = RuleFileReader(cluster, config, lake.lineage(), command.overrides)
    catalog = reader.items(items, users_table) if items else None
    if catalog and command.replay:
        known = catalog.table.filter(pc.is_in(catalog.table["item_id"], command.replay.known_items))
        catalog = catalog_of(known, config.items, config.rules.available_column)
    bans = {role: source for role in BAN_ROLES if (source := ban_source(role, config.rules, origin))}
    tables: dict[Role, pa.Table] = {role: reader.bans(role, source) for role, source in bans.items()}
    if catalog:
        tables["items"] = catalog.table
    rules = given_rules(config.rules, tables)
    if not catalog:
        check_lists(config.lists, None, users_table)
    audit = NightAudit(audits=tuple(reader.audits), alerts=tuple(reader.alerts))
    sources = full_names({"items": items, "users": users} | {str(role): bans[role] for role in bans})
    return Inputs(sources, catalog, customers, tables, rules, files, audit)


def _source(flag: str, given: str | None, stored: str | None) -> str | None:
    if not given and is_lost_query(stored):
        raise InputError(f"the text of a query is never stored; give {flag} again")
    return given or stored


def is_lost_query(stored: str | None) -> bool:
    """A run stores only a hash of a query, since its text may hold a password."""
    return bool(stored and stored.startswith("sql:"))


def full_names(sources: Mapping[str, str | None]) -> dict[str, str]:
    return {role: source_name(source) for role, source in sources.items() if source}


def ban_source(role: BanRole, settings: RulesSettings, origin: Run | None) -> str | None:
    """Return the file that a setting names. A run's own setting means the file that it last read."""
    source: str | None = getattr(settings, role)
    if origin and source == origin.request.config["rules"].get(role):
        return origin.request.rule_files.get(role, source)
    return source


def without_forgotten(bans: pa.Table, lake: Lake) -> pa.Table:
    if "user_id" not in bans.column_names or not len(forgotten := lake.forgotten()):
        return bans
    return bans.filter(pc.is_in(bans["user_id"], without_ids(pc.unique(bans["user_id"]), forgotten)))


def _fingerprint(columns: Iterable[pa.Array | pa.ChunkedArray]) -> str:
    digest = hashlib.sha256()
    for column in map(one_chunk, columns):
        if pa.types.is_string(column.type):
            texts = pa.ListArray.from_arrays([0, len(column)], column.fill_null("\1"))
            digest.update(pc.binary_join(texts, "\0")[0].as_buffer())
        else:
            digest.update(column.to_numpy().tobytes())
        digest.update(b"\2")
    return digest.hexdigest()[:32]
