"""These write small Delta and Iceberg tables as other programs would."""

import json
import struct
import uuid
import zlib
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog


def ratings(users, day="2024-03-14"):
    rows = [{"user_id": f"u{u}", "item_id": f"i{u % 7}", "rating": 1.0 + u % 5, "date": day} for u in users]
    return pa.Table.from_pylist(rows)


def users_of(rows):
    return sorted(int(row[0][1:]) for row in rows)


class Delta:
    def __init__(self, folder):
        self.path = self.data = folder / "my table"

    def append(self, rows, by=None):
        write_deltalake(self.path, rows, mode="append", partition_by=by)

    def delete(self, condition):
        DeltaTable(self.path).delete(condition)

    def compact(self):
        DeltaTable(self.path).optimize.compact()


class Iceberg:
    def __init__(self, folder):
        self.uri = f"sqlite:///{folder}/catalog.db"
        self.catalog = SqlCatalog("my_shop", uri=self.uri, warehouse=f"file://{folder}")
        self.catalog.create_namespace("shop")
        self.path, self.table = folder / "shop" / "t", None
        self.data = self.path / "data"

    def create(self, schema, by=None):
        self.table = self.catalog.create_table("shop.t", schema)
        if by:
            self.table.update_spec().add_identity(by).commit()

    def append(self, rows, by=None):
        if not self.table:
            self.create(rows.schema, by)
        self.table.append(rows)

    def delete(self, condition):
        self.table.delete(condition)

    def compact(self):
        self.table.overwrite(self.table.scan().to_arrow())


def mapped(name, kind, number):
    """Return a column of a Delta table with column mapping. Its files call it `col-NUMBER`."""
    metadata = {"delta.columnMapping.id": number, "delta.columnMapping.physicalName": f"col-{number}"}
    return {"name": name, "type": kind, "nullable": True, "metadata": metadata}


class DeltaLog:
    """The log is written as the Delta protocol describes it, for features that `deltalake` does not write."""

    def __init__(self, folder, columns, mode="name", by=()):
        self.path, self.version = folder / "by spark", 0
        (self.path / "_delta_log").mkdir(parents=True)
        features = dict.fromkeys(["readerFeatures", "writerFeatures"], ("deletionVectors", "columnMapping"))
        metadata = {
            "id": str(uuid.uuid4()),
            "format": {"provider": "parquet", "options": {}},
            "partitionColumns": by,
            "schemaString": json.dumps({"type": "struct", "fields": columns}),
            "configuration": {"delta.columnMapping.mode": mode, "delta.columnMapping.maxColumnId": "9"},
        }
        self._added = {}
        self._commit(
            {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}}, {"metaData": metadata}
        )

    def add(self, name, rows, partition=None):
        (file := self.path / name).parent.mkdir(exist_ok=True)
        pq.write_table(rows, file, row_group_size=max(len(rows) // 3, 1))
        self._added[name] = {
            "path": quote(name, safe="/="),
            "partitionValues": partition or {},
            "size": file.stat().st_size,
            "modificationTime": 0,
            "dataChange": True,
            "stats": json.dumps({"numRecords": len(rows)}),
        }
        self._commit({"add": self._added[name]})

    def delete_row(self, name, position):
        """Give a file a deletion vector, which is a roaring bitmap of one number."""
        high, low = divmod(position, 2**16)
        bitmap = struct.pack("<iqi", 1681511377, 1, 0) + struct.pack("<iiHHiH", 12346, 1, high, 0, 16, low)
        framed = b"\x01" + struct.pack(">i", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
        # In base 85, twenty digits make the UUID, and the last digit alone is its number.
        (self.path / f"deletion_vector_{uuid.UUID(int=self.version)}.bin").write_bytes(framed)
        vector = {"storageType": "u", "pathOrInlineDv": f"{self.version:020}", "offset": 1}
        vector |= {"sizeInBytes": len(bitmap), "cardinality": 1}
        add = self._added[name]
        self._commit(
            {"remove": {"path": add["path"], "dataChange": True}}, {"add": add | {"deletionVector": vector}}
        )

    def _commit(self, *actions):
        (self.path / f"_delta_log/{self.version:020}.json").write_text("\n".join(map(json.dumps, actions)))
        self.version += 1
