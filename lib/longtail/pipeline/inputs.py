"""Reading a run's inputs before the lake is touched, so that a mistake changes nothing."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import one_chunk
from longtail.compute.cluster import Cluster
from longtail.config import Config
from longtail.dataset.build_blocks import Catalog
from longtail.dataset.sources import load_catalog, load_users
from longtail.errors import InputError
from longtail.lake.location import Location
from longtail.lake.runs import Run
from longtail.outputs.named import check_lists
from longtail.outputs.rules import GivenRules
from longtail.pipeline.context import Command
from longtail.readers.survey import InputFile, is_query, source_name, survey


@dataclass(frozen=True)
class Inputs:
    files: list[InputFile]
    """Without any, the run takes the history as it is."""
    items: str | None
    users: str | None
    """The names under which the items and users files are stored. That of a query is a hash."""
    catalog: Catalog | None
    customers: Catalog | None
    rules: GivenRules
    fingerprints: dict[str, str]
    """A hash of the items file, the users file and each of the rules' files."""

    @classmethod
    def read(
        cls,
        cluster: Cluster,
        ratings: list[str],
        items: str | None,
        users: str | None,
        config: Config,
        until: date | None,
        known_items: pa.Array | None = None,
    ) -> Inputs:
        files = survey(ratings, config.input, until) if ratings else []
        catalog, customers = (
            load_catalog(items, config.items, cluster, config.rules.available_column, known_items),
            load_users(users, config.users, cluster),
        )
        rules = GivenRules.read(config.rules, catalog.table if catalog else None)
        check_lists(config.lists, catalog.table if catalog else None, customers.table if customers else None)
        contents = {
            items: catalog.table.columns if catalog else [],
            users: customers.table.columns if customers else [],
            config.rules.blocked: [rules.blocked],
            config.rules.exclusions: rules.exclusions.columns,
        }
        fingerprints = {
            _stored_name(name): _fingerprint(columns) for name, columns in contents.items() if name
        }
        names = (name and _stored_name(name) for name in (items, users))
        return cls(files, next(names), next(names), catalog, customers, rules, fingerprints)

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


def read_inputs(cluster: Cluster, command: Command, config: Config, origin: Run | None) -> Inputs:
    """Read what the command names. A command without ratings keeps the items and users files of `origin`."""

    def source(flag: str, given: str | None, stored: str | None) -> str | None:
        if not given and stored and stored.startswith("sql:"):
            raise InputError(f"the text of a query is never stored; give {flag} again")
        return given or stored

    items = source("--items", command.items, origin.request.items if origin else None)
    users = source("--users", command.users, origin.request.users if origin else None)
    known_items = command.replay.known_items if command.replay else None
    return Inputs.read(cluster, command.ratings, items, users, config, command.day, known_items)


def _stored_name(source: str) -> str:
    return source_name(source) if is_query(source) else str(Location.parse(source))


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
