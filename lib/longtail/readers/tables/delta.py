"""Delta tables are read by `deltalake`.

Its scan takes a whole table. To read only a new file, we give it a temporary log that has the table's
protocol and columns, and lists that one file where it lies.
"""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa

from longtail.lake.location import Location
from longtail.readers.tables.data_file import DataFile, key_of, library_errors

if TYPE_CHECKING:
    from deltalake import DeltaTable

LOG = "_delta_log"
# One stream keeps the rows in the file's order, in which deletion vectors number them.
_IN_ORDER = {"datafusion.execution.target_partitions": "1", "datafusion.execution.batch_size": "65536"}


def open_delta(table: Location) -> DeltaTable:
    from deltalake import DeltaTable

    return DeltaTable(str(table), storage_options=table.delta_options)


_open_once = lru_cache(maxsize=4)(open_delta)


@dataclass(frozen=True, kw_only=True)
class DeltaFile(DataFile):
    kind = "Delta"

    size: int = field(repr=False)
    definition: str = field(repr=False)
    """The lines of a log that give the table's protocol and columns."""
    deleted: bytes = field(repr=False)
    """One bit for each row says whether it is deleted. Rows past the last bit are live."""

    def scan(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        from deltalake import QueryBuilder

        deleted, done = np.unpackbits(np.frombuffer(self.deleted, np.uint8)).view(bool), 0
        with library_errors(self.location, self.kind), tempfile.TemporaryDirectory() as folder:
            # Registering the real table gives the query its storage.
            query = QueryBuilder(_IN_ORDER).register("whole", _open_once(self.table))
            query.register("part", self._as_table(Path(folder)))
            names = ", ".join('"{}"'.format(name.replace('"', '""')) for name in columns)
            schema = pa.schema(map(self.schema.field, columns))
            for batch in pa.RecordBatchReader.from_stream(query.execute(f"SELECT {names} FROM part")):
                gone, done = deleted[done : done + len(batch)], done + len(batch)
                rows = batch.cast(schema)
                yield rows.filter(~np.pad(gone, (0, len(rows) - len(gone)))) if gone.any() else rows

    def _as_table(self, folder: Path) -> DeltaTable:
        add = {
            "path": f"{self.location.root or 'file://'}{quote(self.location.path)}",
            "size": self.size,
            "partitionValues": {},
            "modificationTime": 0,
            "dataChange": True,
        }
        (folder / LOG).mkdir()
        (folder / LOG / f"{0:020}.json").write_text(f"{self.definition}\n{json.dumps({'add': add})}\n")
        return open_delta(Location.parse(folder))


def live_files(table: Location) -> list[DataFile]:
    with library_errors(table, DeltaFile.kind):
        log = open_delta(table)
        metadata, deleted = log.metadata(), _deleted_rows(table, log)
        partitioned, definition = metadata.partition_columns, _definition(log)
        schema = pa.schema(c for c in pa.schema(log.schema().to_arrow()) if c.name not in partitioned)
        actions = pa.table(log.get_add_actions())
        wanted = {"path", "size_bytes", "num_records", "partition"} & set(actions.column_names)
        files: list[DataFile] = []
        for action in actions.select(sorted(wanted)).to_pylist():
            location, rows = _located(table, action["path"]), action["num_records"]
            gone = deleted.pop(location.path, np.empty(0, bool))
            partition = action.get("partition") or {}
            values = tuple((name, "" if value is None else str(value)) for name, value in partition.items())
            bits = np.packbits(gone).tobytes()
            files.append(
                DeltaFile(
                    key=key_of(action["path"], action["size_bytes"], values, bits, definition),
                    location=location,
                    table_id=str(metadata.id),
                    rows=None if rows is None else rows - int(gone.sum()),
                    schema=schema,
                    partitions=values,
                    table=table,
                    size=action["size_bytes"],
                    definition=definition,
                    deleted=bits,
                )
            )
        if deleted:
            raise ValueError(f"the deletion vector of {min(deleted)} fits no live file")
        return files


def _located(table: Location, uri: str) -> Location:
    """A log's path is a URI, which may be relative to the table."""
    return (
        Location.parse(uri if uri.startswith("file:") else unquote(uri))
        if ":/" in uri
        else table / unquote(uri)
    )


def _deleted_rows(table: Location, log: DeltaTable) -> dict[str, np.ndarray]:
    """Return a mask for each file that has a deletion vector. Its base name would not tell it from others."""
    return {
        _located(table, uri.as_py()).path: ~np.asarray(kept.values)
        for batch in pa.RecordBatchReader.from_stream(log.deletion_vectors())
        for uri, kept in zip(*batch.columns, strict=True)
    }


def _definition(log: DeltaTable) -> str:
    """Describe the table without its partition columns, whose values are not in the files."""
    metadata, versions = log.metadata(), log.protocol()
    protocol: dict[str, Any] = {"minReaderVersion": versions.min_reader_version, "minWriterVersion": 5}
    if (features := versions.reader_features) is not None:
        protocol |= {
            "minWriterVersion": 7,
            "readerFeatures": sorted(features),
            "writerFeatures": sorted(features),
        }
    schema = json.loads(log.schema().to_json())
    schema["fields"] = [
        column for column in schema["fields"] if column["name"] not in metadata.partition_columns
    ]
    description = {
        "id": str(metadata.id),
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps(schema, sort_keys=True),
        "partitionColumns": [],
        "configuration": {k: v for k, v in metadata.configuration.items() if "columnMapping" in k},
    }
    return "\n".join(
        json.dumps(line, sort_keys=True) for line in ({"protocol": protocol}, {"metaData": description})
    )
