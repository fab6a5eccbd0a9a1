"""Iceberg tables are read by PyIceberg, which is imported only when one is met."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pyarrow as pa

from longtail.errors import InputError, LongtailError
from longtail.lake.location import Location
from longtail.readers.tables.data_file import DataFile, key_of, library_errors

if TYPE_CHECKING:
    from pyiceberg.table import FileScanTask
    from pyiceberg.table.metadata import TableMetadata

CATALOG_SOURCE = "iceberg:"
METADATA_FILE = re.compile(r"v?(\d+)\b.*\.metadata\.json")


@dataclass(frozen=True, kw_only=True)
class IcebergFile(DataFile):
    kind = "Iceberg"

    metadata: TableMetadata = field(repr=False, compare=False)
    task: FileScanTask = field(repr=False, compare=False)

    def scan(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        from pyiceberg.expressions import AlwaysTrue
        from pyiceberg.io.pyarrow import ArrowScan, _read_all_delete_files
        from pyiceberg.schema import Schema

        from longtail.readers.tables.iceberg_io import StorageIO

        with library_errors(self.location, self.kind):
            io, fields = StorageIO(), {column.name: column for column in self.metadata.schema().fields}
            scan = ArrowScan(self.metadata, io, Schema(*(fields[name] for name in columns)), AlwaysTrue())
            # The public method would hold the whole file in memory before it gave the first row.
            deleted = _read_all_delete_files(io, [self.task])
            yield from scan._record_batches_from_scan_tasks_and_deletes([self.task], deleted)


def metadata_files(table: Location) -> dict[Location, tuple[int, int]]:
    """Return the number and the time of each version in a table's folder."""
    found = (
        (METADATA_FILE.fullmatch(file.name), file, info)
        for file, info in (table / "metadata").entries().items()
    )
    return {file: (int(match[1]), info.mtime_ns or 0) for match, file, info in found if match}


def current_in_folder(table: Location) -> Location:
    """Return the metadata file of the table's current version, if its folder leaves no doubt.

    Only a catalog knows for sure. A dropped table leaves its files, and the next one counts from 0 again.
    A commit that failed leaves a file with the number of one that succeeded.
    """
    files = metadata_files(table)
    numbers = [number for number, _ in files.values()]
    highest, lowest = ([file for file in files if files[file][0] == end(numbers)] for end in (max, min))
    last_written = max(files, key=lambda file: files[file][::-1])
    with library_errors(table, IcebergFile.kind):
        tables = {_read_metadata(file).table_uuid for file in {*highest, *lowest, last_written}}
    if len(tables) > 1 or len(highest) > 1:
        what = (
            "several Iceberg tables"
            if len(tables) > 1
            else f"{len(highest)} versions numbered {max(numbers)}"
        )
        raise InputError(
            f"{table}: holds {what}, and only the catalog knows which is current; give the table as "
            f"{CATALOG_SOURCE}CATALOG.NAMESPACE.TABLE, or the path of its .metadata.json file"
        )
    return highest[0]


def current_in_catalog(source: str) -> Location:
    """Return the metadata file that the catalog points to for `iceberg:CATALOG.NAMESPACE.TABLE`."""
    name, _, table = source.removeprefix(CATALOG_SOURCE).partition(".")
    if "." not in table:
        raise InputError(f"{source}: expected {CATALOG_SOURCE}CATALOG.NAMESPACE.TABLE")
    with library_errors(source, IcebergFile.kind):
        from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError

        from longtail.readers.tables.iceberg_catalog import NamedCatalog
        from longtail.readers.tables.iceberg_io import located

        catalog = NamedCatalog(name, source)
    try:
        return located(catalog.client.load_table(table).metadata_location)
    except (NoSuchTableError, NoSuchNamespaceError):
        raise InputError(f"{source}: the catalog {name} has no table {table}") from None
    except Exception as error:  # Each kind of catalog has errors of its own.
        reason = catalog.without_secrets(str(error)).strip().partition("\n")[0] or type(error).__name__
        raise LongtailError(f"{source}: the catalog {name} cannot be read: {reason}") from None


def files_of_version(metadata_file: Location) -> list[DataFile]:
    with library_errors(metadata_file.parent.parent, IcebergFile.kind):
        from pyiceberg.io.pyarrow import schema_to_pyarrow
        from pyiceberg.table import DataScan

        from longtail.readers.tables.iceberg_io import StorageIO, located

        metadata = _read_metadata(metadata_file)
        tasks = DataScan(metadata, StorageIO()).plan_files()
        schema = schema_to_pyarrow(metadata.schema(), include_field_ids=False)
        columns = metadata.schema().model_dump_json(), metadata.name_mapping()
        # Every task is sent the metadata, and needs nothing of the table's past.
        present = metadata.model_copy(update={"snapshots": [], "snapshot_log": [], "metadata_log": []})
        return [
            IcebergFile(
                key=key_of(
                    task.file.file_path, sorted(file.file_path for file in task.delete_files), columns
                ),
                location=located(task.file.file_path),
                table=located(metadata.location),
                table_id=str(metadata.table_uuid),
                rows=None if task.delete_files else task.file.record_count,
                schema=schema,
                metadata=present,
                task=task,
            )
            for task in tasks
        ]


def _read_metadata(file: Location) -> TableMetadata:
    from pyiceberg.serializers import FromInputFile

    from longtail.readers.tables.iceberg_io import StorageIO

    return FromInputFile.table_metadata(StorageIO().new_input(str(file)))
