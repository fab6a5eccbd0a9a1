"""The Iceberg store keeps each output in a table of one namespace, in any catalog that PyIceberg reaches."""

import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import pyarrow as pa
from pyarrow import fs
from pyiceberg import table as iceberg
from pyiceberg.exceptions import NoSuchIcebergTableError, NoSuchNamespaceError, NoSuchTableError
from pyiceberg.io.pyarrow import parquet_files_to_data_files
from pyiceberg.table.snapshots import Snapshot, ancestors_of

from longtail.errors import InputError
from longtail.readers.tables.iceberg_catalog import NamedCatalog
from longtail.readers.tables.iceberg_io import CatalogIO
from longtail.stores.settings import IcebergSettings
from longtail.stores.store import COMMENT
from longtail.stores.tables import OUR_FILE, RUN_PROPERTY, DataFile, FileMaker, Table, TableStore

# The lowest and highest values of each file would put users' ids into the metadata.
_PROPERTIES = {"comment": COMMENT, "write.metadata.metrics.default": "counts"}
_MAX_AGE = "history.expire.max-snapshot-age-ms"
_MIN_SNAPSHOTS = "history.expire.min-snapshots-to-keep"
_DEFAULT_MAX_AGE_MS = 5 * 24 * 3600 * 1000


class IcebergStore(TableStore):
    Settings = IcebergSettings

    def __init__(self, name: str, settings: IcebergSettings) -> None:
        super().__init__(name)
        self._settings = settings
        self._catalog = NamedCatalog(settings.catalog, f"store {name}")

    @property
    def address(self) -> str:
        server = str(self._catalog.properties.get("uri", "")).rpartition("@")[2].partition("?")[0]
        return f"the namespace {self._settings.namespace} of the catalog {server or self._settings.catalog}"

    def _table_names(self) -> list[str]:
        try:
            return [
                identifier[-1] for identifier in self._catalog.client.list_tables(self._settings.namespace)
            ]
        except NoSuchNamespaceError:
            return []

    def _open(self, name: str) -> Table | None:
        try:
            return _IcebergTable(
                self._name, self._catalog.client.load_table(f"{self._settings.namespace}.{name}")
            )
        except (NoSuchTableError, NoSuchNamespaceError, NoSuchIcebergTableError):
            return None

    def _create(self, name: str, schema: pa.Schema) -> Table:
        namespace = self._settings.namespace
        if not self._catalog.client.namespace_exists(namespace):
            self._catalog.client.create_namespace(namespace)
        table = self._catalog.client.create_table(f"{namespace}.{name}", schema, properties=_PROPERTIES)
        return _IcebergTable(self._name, table)

    def _without_secrets(self, message: str) -> str:
        return self._catalog.without_secrets(message)


class _IcebergTable(Table):
    def __init__(self, store: str, table: iceberg.Table) -> None:
        self._store, self._table = store, table
        self._data = f"{table.location().rstrip('/')}/data"

    @property
    def comment(self) -> str | None:
        return self._table.properties.get("comment")

    def read(self) -> pa.Table:
        return self._table.scan().to_arrow()

    def add_columns(self, schema: pa.Schema) -> None:
        if not self._table.spec().is_unpartitioned():
            raise InputError(
                f"store {self._store}: the table {'.'.join(self._table.name())} has been partitioned; "
                "drop it, and the next publish makes it anew"
            )
        with self._table.update_schema() as update:
            update.union_by_name(schema)

    def file_maker(self) -> FileMaker:
        filesystem, folder = self._data_folder()
        if isinstance(filesystem, fs.LocalFileSystem):
            filesystem.create_dir(folder)
        return partial(_create_file, self._table.io.properties, self._data)

    def commit(self, files: list[DataFile], run: str) -> int:
        table = self._table
        paths = (f"{self._data}/{file.name}" for file in files)
        with table.transaction() as transaction:
            # Our files carry no field ids, so readers match their columns by name.
            names = table.schema().name_mapping.model_dump_json()
            transaction.set_properties({iceberg.TableProperties.DEFAULT_NAME_MAPPING: names})
            with transaction.update_snapshot({RUN_PROPERTY: run}).overwrite() as snapshot:
                for task in table.scan().plan_files():
                    snapshot.delete_data_file(task.file)
                for file in parquet_files_to_data_files(table.io, transaction.table_metadata, paths):
                    snapshot.append_data_file(file)
        return snapshot.snapshot_id

    def discard(self, prefix: str) -> None:
        self._delete(path for path, file in self._our_files().items() if file.base_name.startswith(prefix))

    def expire(self, everything: bool) -> None:
        table = self._table
        title = ".".join(table.name())
        # A table says this when others share its files, as after a snapshot or a clone.
        if table.properties.get("gc.enabled", "true").lower() != "true":
            if everything and len(table.snapshots()) > 1:
                raise InputError(
                    f"store {self._store}: {title} has gc.enabled=false, so its old versions stay and may "
                    "hold the users; set that property to true"
                )
            return
        named = {reference.snapshot_id: name for name, reference in table.refs().items()}
        retained = named.keys() if everything else self._retained()
        kept = [snapshot for snapshot in table.snapshots() if snapshot.snapshot_id in retained]
        expired = [snapshot for snapshot in table.snapshots() if snapshot.snapshot_id not in retained]
        cutoff = self._cutoff()
        old_files = {
            path for path, file in self._our_files().items() if everything or file.mtime_ns / 1e6 < cutoff
        }
        # Rows go first: once a snapshot has expired, nothing says which files it had.
        self._delete((old_files | self._data_files(expired)) - self._data_files(kept))
        if expired:
            manifests = self._manifests(expired) - self._manifests(kept)
            table.maintenance.expire_snapshots().by_ids([old.snapshot_id for old in expired]).commit()
            self._delete(manifests)
        if everything and len(kept) > 1:
            holders = sorted(named[old.snapshot_id] for old in kept if old != table.current_snapshot())
            raise InputError(
                f"store {self._store}: the tag or branch {holders[0]} of {title} keeps an old version, which "
                "may hold the users; remove it"
            )

    def _retained(self) -> set[int]:
        """Return the snapshots that the table's retention keeps. A branch may have limits of its own."""
        table, cutoff = self._table, self._cutoff()
        retained = {snapshot.snapshot_id for snapshot in table.snapshots() if snapshot.timestamp_ms >= cutoff}
        for reference in table.refs().values():
            retained.add(reference.snapshot_id)
            if reference.snapshot_ref_type == "branch":
                fewest = reference.min_snapshots_to_keep or int(table.properties.get(_MIN_SNAPSHOTS, 1))
                oldest = self._cutoff(reference.max_snapshot_age_ms)
                ancestors = ancestors_of(table.snapshot_by_id(reference.snapshot_id), table.metadata)
                retained |= {
                    snapshot.snapshot_id
                    for place, snapshot in enumerate(ancestors)
                    if place < fewest or snapshot.timestamp_ms >= oldest
                }
        return retained

    def _cutoff(self, max_age_ms: int | None = None) -> float:
        age = max_age_ms or int(self._table.properties.get(_MAX_AGE, _DEFAULT_MAX_AGE_MS))
        return time.time() * 1000 - age

    def _manifests(self, snapshots: list[Snapshot]) -> set[str]:
        files = {file.manifest_path for snapshot in snapshots for file in snapshot.manifests(self._table.io)}
        return files | {snapshot.manifest_list for snapshot in snapshots}

    def _data_files(self, snapshots: list[Snapshot]) -> set[str]:
        io = self._table.io
        manifests = {file for snapshot in snapshots for file in snapshot.manifests(io)}
        return {entry.data_file.file_path for file in manifests for entry in file.fetch_manifest_entry(io)}

    def _data_folder(self) -> tuple[fs.FileSystem, str]:
        return CatalogIO(self._table.io.properties).resolve(self._data)

    def _our_files(self) -> dict[str, fs.FileInfo]:
        """Return the data files that longtail wrote, committed or not, by their URI."""
        filesystem, folder = self._data_folder()
        listing = filesystem.get_file_info(fs.FileSelector(folder, allow_not_found=True))
        return {
            f"{self._data}/{file.base_name}": file for file in listing if OUR_FILE.fullmatch(file.base_name)
        }

    def _delete(self, paths: Iterable[str]) -> None:
        for path in paths:
            with suppress(FileNotFoundError):
                self._table.io.delete(path)


def _create_file(properties: dict[str, str], folder: str, name: str) -> pa.NativeFile:
    return CatalogIO(properties).new_output(f"{folder}/{name}").create(overwrite=True)
