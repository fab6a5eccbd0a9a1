"""Applications that read each store with the very queries of docs/stores.md."""

import csv
import json
import re
import threading
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import redis
from psycopg.rows import dict_row

from longtail.outputs.output import SIMILAR_ITEMS
from longtail.stores.registry import open_store
from longtail.stores.settings import (
    DeltaSettings,
    FilesSettings,
    IcebergSettings,
    PostgresSettings,
    RedisSettings,
)

DOCS = Path(__file__).parents[2] / "docs"


def documented(language, page="stores.md"):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


USER_QUERY, ITEM_QUERY = documented("sql")


def entry(output, row):
    return tuple(row[name] for name in output.column_names if name not in ("rank", *output.key))


class Reader:
    """`user` gives (item, score, source, because) rows; `item` gives (neighbor, similarity, support)."""

    def named(self, output, *key):
        """Return one list of any output, as rows without the key and the rank."""
        rows = [row for row in self.rows(output.name) if tuple(row[name] for name in output.key) == key]
        return [entry(output, row) for row in sorted(rows, key=lambda row: row["rank"])]

    @property
    def store(self):
        return open_store("shop", self.settings)


class PostgresReader(Reader):
    settings = PostgresSettings()

    def __init__(self, url):
        self.url = url
        self.connection = psycopg.connect(url, autocommit=True)

    def user(self, user):
        return [row[1:] for row in self.connection.execute(USER_QUERY, {"user": user})]

    def item(self, item):
        return [row[1:] for row in self.connection.execute(ITEM_QUERY, {"item": item})]

    def rows(self, table):
        return self.connection.cursor(row_factory=dict_row).execute(f'TABLE longtail."{table}"').fetchall()

    def everything(self):
        tables = self.connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'longtail'")
        query = 'SELECT * FROM ONLY longtail."{}"'
        return str([self.connection.execute(query.format(name)).fetchall() for (name,) in tables.fetchall()])


class RedisReader(Reader):
    def __init__(self, url, prefix):
        self.settings = RedisSettings(prefix=prefix)
        self.client = redis.from_url(url, decode_responses=True)

    def _read(self, *fields):
        value = self.client.eval(documented("lua")[0], 1, f"{self.settings.prefix}:current", *fields)
        return json.loads(value or "[]")

    def user(self, user):
        rows = self._read(f"user:{user}", "unknown_user")
        return [(row["item_id"], row["score"], row["source"], row.get("because", [])) for row in rows]

    def item(self, item):
        return [(row["neighbor_id"], row["similarity"], row["support"]) for row in self._read(f"item:{item}")]

    def named(self, output, *key):
        parts = [part.replace("%", "%25").replace(":", "%3A") for part in key] if len(key) > 1 else key
        return [entry(output, row) for row in self._read(":".join([output.name, *parts]))]

    def everything(self):
        keys = [key for key in self.client.scan_iter() if key.startswith(self.settings.prefix)]
        return str([self.client.hgetall(key) for key in keys])


class FilesReader(Reader):
    def __init__(self, path, form):
        self.path = path
        self.settings = FilesSettings(path=str(path), format=form)
        names = {}
        exec(documented("python")[0], names)
        self._live_files = names["live_files"]

    def _parse(self, path):
        if self.settings.format == "parquet":
            with path.open("rb") as file:
                return pq.ParquetFile(file).read().to_pylist()
        with path.open(newline="\n", encoding="utf-8") as file:
            if self.settings.format == "jsonl":
                return [json.loads(line) for line in file]
            typed = {"rank", "score", "because", "similarity", "support"}
            return [
                {k: json.loads(v) if k in typed else v for k, v in r.items()} for r in csv.DictReader(file)
            ]

    def rows(self, table):
        for attempts_left in reversed(range(5)):
            try:
                return [row for path in self._live_files(self.path, table) for row in self._parse(path)]
            except FileNotFoundError:
                if not attempts_left:
                    raise
            except KeyError:
                return []

    def user(self, user):
        rows = [row for row in self.rows("recommendations") if row["user_id"] == user]
        rows = rows or self.rows("unknown_user")
        return [(row["item_id"], row["score"], row["source"], row.get("because", [])) for row in rows]

    def item(self, item):
        rows = [row for row in self.rows("similar_items") if row["item_id"] == item]
        return [(row["neighbor_id"], row["similarity"], row["support"]) for row in rows]

    def everything(self):
        files = [path for path in self.path.rglob("*") if path.is_file()]
        return str(
            [self._parse(path) if path.name.startswith("part") else path.read_bytes() for path in files]
        )


class TableReader(Reader):
    def user(self, user):
        rows = [row for row in self.rows("recommendations") if row["user_id"] == user]
        rows = sorted(rows or self.rows("unknown_user"), key=lambda row: row["rank"])
        return [(row["item_id"], row["score"], row["source"], row.get("because", [])) for row in rows]

    def item(self, item):
        return self.named(SIMILAR_ITEMS, item)

    def everything(self):
        """Return all that the files hold, the metadata included."""
        files = [path for path in self.path.rglob("*") if path.is_file()]
        return str([self._contents(path) for path in files])

    def _contents(self, path):
        if path.suffix == ".parquet":
            return pq.ParquetFile(path).read().to_pylist()
        if path.suffix == ".avro":
            from pyiceberg.avro.file import AvroFile
            from pyiceberg.io.pyarrow import PyArrowFileIO

            with AvroFile(PyArrowFileIO().new_input(str(path))) as records:
                return list(records)
        return path.read_bytes()


class DeltaReader(TableReader):
    def __init__(self, path, options=None):
        self.path, self.options, self.settings = path, options, DeltaSettings(path=str(path))

    def table(self, name, version=None):
        from deltalake import DeltaTable

        return DeltaTable(f"{self.path}/{name}", version, self.options)

    def rows(self, name, version=None):
        from deltalake import QueryBuilder

        rows = QueryBuilder().register("rows", self.table(name, version)).execute("SELECT * FROM rows")
        return pa.table(rows.read_all()).to_pylist()


class IcebergReader(TableReader):
    settings = IcebergSettings(catalog="shop")

    def __init__(self, folder, monkeypatch, warehouse=None, **properties):
        from pyiceberg.catalog import load_catalog

        self.path = folder / "warehouse"
        properties |= {
            "uri": f"sqlite:///{folder}/catalog.db",
            "warehouse": warehouse or f"file://{self.path}",
        }
        for key, value in properties.items():
            name = key.upper().replace(".", "__").replace("-", "_")
            monkeypatch.setenv(f"PYICEBERG_CATALOG__SHOP__{name}", value)
        self.catalog = load_catalog("shop", **properties)

    def table(self, name):
        return self.catalog.load_table(f"longtail.{name}")

    def rows(self, name, version=None):
        return self.table(name).scan(snapshot_id=version).to_arrow().to_pylist()


@contextmanager
def polling(read):
    """Yields the answers that `read` gives before, during and after the block; an error is an answer too."""
    answers, done = [read()], threading.Event()

    def poll():
        while not done.wait(0.001):
            try:
                answers.append(read())
            except Exception as error:
                answers.append(error)

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        yield answers
    finally:
        done.set()
        thread.join()
    answers.append(read())
