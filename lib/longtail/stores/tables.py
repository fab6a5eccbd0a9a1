"""Delta and Iceberg stores share these steps: tasks write Parquet files, and the driver commits them.

Neither format can commit several tables at once. So every file is written before the first commit, and
`live_run` is committed last, with the version of each table that holds the run.
"""

from __future__ import annotations

import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain

import pyarrow as pa

from longtail.compute.cluster import Cluster
from longtail.errors import InputError, LongtailError
from longtail.stores.formats import RUN, with_run, write_parquet
from longtail.stores.ownership import Owner
from longtail.stores.publication import Publication
from longtail.stores.slices import Slice, share_out
from longtail.stores.store import COMMENT, LIVE_RUN, Store, failure

RUN_PROPERTY = "longtail.run"
"""Each commit records the run's name under this key."""
OUR_FILE = re.compile(r"longtail-[0-9a-f]{16}-[0-9a-f]{32}\.parquet")

_LIVE_SCHEMA = pa.schema(
    {RUN: pa.string(), "table_name": pa.string(), "version": pa.int64(), "owned_by": pa.string()}
)
_BATCH_ROWS = 262_144

FileMaker = Callable[[str], AbstractContextManager[pa.NativeFile]]
"""This opens a new file of a given name in a table's folder. It is sent to the tasks."""


@dataclass(frozen=True)
class DataFile:
    table: str
    name: str
    rows: int
    size: int


class Table(ABC):
    """This is one table that exists, in either format."""

    @property
    @abstractmethod
    def comment(self) -> str | None:
        """Return the table's description."""

    @abstractmethod
    def read(self) -> pa.Table:
        """Return all the rows of a small table."""

    @abstractmethod
    def add_columns(self, schema: pa.Schema) -> None:
        """Add those of the columns that the table lacks, or raise if it cannot take files like this."""

    @abstractmethod
    def file_maker(self) -> FileMaker:
        """Return what the tasks write this table's files with."""

    @abstractmethod
    def commit(self, files: list[DataFile], run: str) -> int:
        """Replace all the rows in one commit, and return the new version."""

    @abstractmethod
    def discard(self, prefix: str) -> None:
        """Delete the files whose names start with this. They were never committed."""

    @abstractmethod
    def expire(self, everything: bool) -> None:
        """Delete the files of versions past the table's retention, or of every version but the live one."""


class TableStore(Store):
    def __init__(self, name: str) -> None:
        self._name = name

    @abstractmethod
    def _table_names(self) -> list[str]:
        """Return the name of everything that might be a table of this store."""

    @abstractmethod
    def _open(self, name: str) -> Table | None:
        """Return the table of this name, or None if the name is free."""

    @abstractmethod
    def _create(self, name: str, schema: pa.Schema) -> Table:
        """Create an empty table that has `COMMENT` as its description."""

    def _without_secrets(self, message: str) -> str:
        return message

    def live_run(self) -> str | None:
        return self._live(RUN)

    def owner(self) -> Owner | None:
        return Owner.from_json(self._live("owned_by"))

    def publish(self, cluster: Cluster, publication: Publication) -> None:
        self._publish(cluster, publication, erasing=False)

    def forget(self, cluster: Cluster, publication: Publication) -> None:
        self._publish(cluster, publication, erasing=True)

    def _publish(self, cluster: Cluster, publication: Publication, erasing: bool) -> None:
        publication.refuse_names(self._name, [LIVE_RUN])
        run, prefix = publication.run, f"longtail-{uuid.uuid4().hex[:16]}"
        schemas = {
            output.name: output.schema.append(pa.field(RUN, pa.string())) for output in publication.outputs
        }
        with self._reporting():
            tables = self._prepare(schemas | {LIVE_RUN: _LIVE_SCHEMA})
            makers = {name: table.file_maker() for name, table in tables.items()}
        try:
            task = partial(_write_share, self._name, makers, prefix, run)
            shares = share_out(publication, cluster.slots)
            files = list(chain(*cluster.map(f"publishing to {self._name}", task, shares)))
        except Exception:
            with suppress(OSError):
                for table in tables.values():
                    table.discard(prefix)
            raise
        with self._reporting():
            owner = publication.owner.to_json()
            live = []
            for name in sorted(tables.keys() - {LIVE_RUN}):
                version = tables[name].commit([file for file in files if file.table == name], run)
                live.append({RUN: run, "table_name": name, "version": version, "owned_by": owner})
            rows = pa.RecordBatch.from_pylist(live, _LIVE_SCHEMA)
            tables[LIVE_RUN].commit([_write_file(makers[LIVE_RUN], LIVE_RUN, prefix, [rows])], run)
            refusals = []
            for table in tables.values():
                try:
                    table.expire(everything=erasing)
                except InputError as refusal:
                    refusals.append(refusal)
            if refusals:
                raise refusals[0]

    def _prepare(self, schemas: Mapping[str, pa.Schema]) -> dict[str, Table]:
        """Return every table of ours, those of lists that are gone included, ready for these columns."""
        tables = {}
        for name in self._table_names():
            if (table := self._open(name)) and table.comment == COMMENT:
                tables[name] = table
            elif table and name in schemas:
                raise InputError(
                    f"store {self._name}: the table {name} exists in {self.address} and longtail did not "
                    "create it; choose another place"
                )
        for name, schema in schemas.items():
            if name in tables:
                tables[name].add_columns(schema)
            else:
                tables[name] = self._create(name, schema)
        return tables

    def _live(self, column: str) -> str | None:
        with self._reporting():
            table = self._open(LIVE_RUN)
            values = table.read()[column].to_pylist() if table and table.comment == COMMENT else []
        return values[0] if values else None

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """Turn any failure into one line. Each catalog and each storage has errors of its own."""
        try:
            yield
        except LongtailError:
            raise
        except Exception as error:
            raise failure(self._name, self._without_secrets(str(error)) or type(error).__name__) from None


def _write_share(
    store: str, makers: Mapping[str, FileMaker], prefix: str, run: str, share: list[Slice]
) -> list[DataFile]:
    files = []
    for piece in share:
        table = piece.output.name
        batches = (with_run(batch, run) for batch in piece.batches(_BATCH_ROWS))
        try:
            if (first := next(batches, None)) is not None:
                files.append(_write_file(makers[table], table, prefix, chain([first], batches)))
        except OSError as error:
            raise failure(store, error) from None
    return files


def _write_file(create: FileMaker, table: str, prefix: str, batches: Iterable[pa.RecordBatch]) -> DataFile:
    # Each attempt at a task writes its own file, and only that of the attempt that counts is committed.
    name = f"{prefix}-{uuid.uuid4().hex}.parquet"
    with create(name) as file:
        rows = write_parquet(batches, file)
        return DataFile(table, name, rows, file.tell())
