"""The Delta store keeps each output in a Delta table, in a folder of that name."""

import json
import time
from contextlib import AbstractContextManager
from functools import partial
from urllib.parse import unquote

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Schema
from deltalake.exceptions import TableNotFoundError
from deltalake.transaction import AddAction

from longtail.errors import InputError
from longtail.lake.location import Location
from longtail.readers.tables.delta import LOG, open_delta
from longtail.stores.settings import DeltaSettings
from longtail.stores.store import COMMENT
from longtail.stores.tables import RUN_PROPERTY, DataFile, FileMaker, Table, TableStore

# Statistics would put users' ids into the log, from which `forget` cannot remove them.
_PROPERTIES = {"delta.dataSkippingNumIndexedCols": "0"}


class DeltaStore(TableStore):
    Settings = DeltaSettings

    def __init__(self, name: str, settings: DeltaSettings) -> None:
        super().__init__(name)
        self._root = Location.parse(settings.path)

    @property
    def address(self) -> str:
        return f"the Delta folder {self._root}"

    def _table_names(self) -> list[str]:
        return [child.name for child, info in self._root.entries().items() if not info.is_file]

    def _open(self, name: str) -> Table | None:
        if not (self._root / name / LOG).children():
            return None
        try:
            return _DeltaTable(self._name, self._root / name)
        except TableNotFoundError:
            return None

    def _create(self, name: str, schema: pa.Schema) -> Table:
        folder = self._root / name
        # A vacuum would delete whatever else the folder holds.
        if any(child.name != LOG for child in folder.entries()):
            raise InputError(f"store {self._name}: {folder} holds files of others; choose another path")
        DeltaTable.create(
            str(folder),
            schema,
            name=name,
            description=COMMENT,
            configuration=_PROPERTIES,
            storage_options=folder.delta_options,
        )
        return _DeltaTable(self._name, folder)


class _DeltaTable(Table):
    def __init__(self, store: str, folder: Location) -> None:
        self._store, self._folder = store, folder
        self._table = open_delta(folder)

    @property
    def comment(self) -> str | None:
        return self._table.metadata().description

    def read(self) -> pa.Table:
        tables = [file.read_table() for file in self._live_files()]
        return (
            pa.concat_tables(tables) if tables else pa.schema(self._table.schema().to_arrow()).empty_table()
        )

    def add_columns(self, schema: pa.Schema) -> None:
        metadata = self._table.metadata()
        types = {field.name: field.type for field in self._table.schema().fields}
        fields = Schema.from_arrow(schema).fields
        if (
            metadata.partition_columns
            or metadata.configuration.get("delta.columnMapping.mode", "none") != "none"
            or any(types.get(field.name, field.type) != field.type for field in fields)
        ):
            raise InputError(
                f"store {self._store}: the table {self._folder} has partitions, column mapping or a column "
                "of another type; delete it, and the next publish makes it anew"
            )
        if new := [field for field in fields if field.name not in types]:
            self._table.alter.add_columns(new)

    def file_maker(self) -> FileMaker:
        return partial(_create_file, self._folder)

    def commit(self, files: list[DataFile], run: str) -> int:
        now = int(time.time() * 1000)
        self._table.create_write_transaction(
            [AddAction(f.name, f.size, {}, now, True, json.dumps({"numRecords": f.rows})) for f in files],
            "overwrite",
            self._table.schema(),
            commit_properties=CommitProperties(custom_metadata={RUN_PROPERTY: run}),
        )
        self._table.update_incremental()
        return self._table.version()

    def discard(self, prefix: str) -> None:
        for file in self._folder.files():
            if file.name.lstrip(".").startswith(prefix):
                file.delete()

    def expire(self, everything: bool) -> None:
        if not everything:
            self._table.vacuum(dry_run=False, full=True)
            self._folder.delete_drafts()
            return
        # A vacuum goes by the age of files, and would spare some if the storage's clock ran ahead.
        live, log = set(self._live_files()), f"{(self._folder / LOG).path}/"
        for file in self._folder.files(recursive=True):
            if ".parquet" in file.name and file not in live and not file.path.startswith(log):
                file.delete()

    def _live_files(self) -> list[Location]:
        paths = pa.table(self._table.get_add_actions())["path"].to_pylist()
        return [self._folder / unquote(path) for path in paths]


def _create_file(folder: Location, name: str) -> AbstractContextManager[pa.NativeFile]:
    return (folder / name).create()
