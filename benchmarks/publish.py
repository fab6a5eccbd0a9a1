"""Time publishing to each store against that store's own bulk loader: `python -m benchmarks.publish`.

longtail starts from the run's Parquet files, on a warm Spark session, and its time includes reading,
encoding and the switch. Each loader starts from the same rows already in its own format, which is not timed.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import redis
from pyarrow import csv

from longtail.compute.session import SparkSettings, spark_cluster
from longtail.lake.location import Location
from longtail.outputs.output import RECOMMENDATIONS, UNKNOWN_USER
from longtail.stores import text
from longtail.stores.joining import join
from longtail.stores.ownership import Owner
from longtail.stores.postgres.views import TYPES
from longtail.stores.publication import Publication
from longtail.stores.registry import open_store
from longtail.stores.settings import FilesSettings, PostgresSettings, RedisSettings, StoreSettings
from tests.servers import postgres_server, program, redis_server

ITEMS, LIST_LENGTH, REASONS = 20_000, 10, 2
OUT = Path(__file__).parent / "out" / "publish.json"

Contest = tuple[StoreSettings, Callable[[], object], Callable[[], object]]
"""A contest holds a store's settings, its own loader, and what empties it between rounds."""


def generate(users: int, folder: Path) -> tuple[Publication, pa.Table, pa.Table]:
    random = np.random.default_rng(0)
    rows = users * LIST_LENGTH
    ids = pa.array(np.arange(ITEMS)).cast(pa.string())

    def items(count: int) -> pa.Array:
        return ids.take((ITEMS * random.random(count) ** 3).astype(np.int32))

    lists = pa.table(
        {
            "user_id": pa.array(np.arange(users).repeat(LIST_LENGTH)).cast(pa.string()),
            "rank": np.tile(np.arange(1, LIST_LENGTH + 1, dtype=np.int32), users),
            "item_id": items(rows),
            "score": random.random(rows, np.float32),
            "source": pa.repeat("ials", rows),
            "because": pa.ListArray.from_arrays(np.arange(rows + 1) * REASONS, items(rows * REASONS)),
        }
    )
    titles = pa.table({"item_id": ids, "title": join("The story of item ", ids, " (1999)")})
    root = Location.parse(folder)
    (root / "lists").write_table(lists, row_group_size=min(rows // 2, 1_000_000))
    (root / "unknown").write_table(lists[:LIST_LENGTH].drop_columns(["user_id", "because"]))
    (root / "titles").write_table(titles)
    files = {RECOMMENDATIONS: (root / "lists",), UNKNOWN_USER: (root / "unknown",)}
    return Publication("run", Owner("benchmark", str(root)), files, root / "titles"), lists, titles


def with_reasons_as_text(lists: pa.Table, opening: str, closing: str) -> pa.Table:
    reasons = join(opening, pc.binary_join(lists["because"], '","').combine_chunks(), closing)
    return lists.set_column(lists.column_names.index("because"), "because", reasons)


@contextmanager
def postgres_contest(lists: pa.Table, folder: Path) -> Iterator[Contest]:
    """Compare with `psql`, which creates a table, copies a CSV file and indexes it in one transaction."""
    rows = folder / "rows.csv"
    csv.write_csv(with_reasons_as_text(lists, '{"', '"}'), rows)
    columns = ", ".join(f"{name} {TYPES[kind]}" for name, kind in RECOMMENDATIONS.columns)
    columns = columns.replace("user_id text", 'user_id text COLLATE "C"')
    steps = [
        f"CREATE TABLE plain ({columns})",
        f"\\copy plain FROM '{rows}' (FORMAT csv, HEADER, FREEZE)",
        "CREATE INDEX ON plain (user_id)",
    ]
    with postgres_server() as url, psycopg.connect(url, autocommit=True) as connection:
        os.environ["LONGTAIL_POSTGRES_URL"] = url
        server = urlsplit(url)
        command = [program("psql"), "-Xq1", "-vON_ERROR_STOP=1", url.replace(f":{server.password}", "")]
        command += [f"--command={step}" for step in steps]
        environment = os.environ | {"PGPASSWORD": server.password}

        def empty() -> None:
            connection.execute("DROP TABLE IF EXISTS plain; DROP SCHEMA IF EXISTS longtail CASCADE")
            connection.execute("CHECKPOINT")

        yield PostgresSettings(), lambda: subprocess.run(command, env=environment, check=True), empty


@contextmanager
def redis_contest(lists: pa.Table, folder: Path) -> Iterator[Contest]:
    """Compare with `redis-cli --pipe` on a file of one HSET per user, with the same JSON values."""
    commands = folder / "commands"
    with commands.open("wb") as file:
        for batch in lists.to_batches(10_000 * LIST_LENGTH):
            entries = join(*text.json_object(batch.drop_columns(["user_id", "rank"])))
            grouped = pa.ListArray.from_arrays(np.arange(0, len(batch) + 1, LIST_LENGTH), entries)
            values = join("[", pc.binary_join(grouped, ","), "]").to_pylist()
            for user, value in zip(batch["user_id"][::LIST_LENGTH].to_pylist(), values, strict=True):
                words = "".join(f"${len(w)}\r\n{w}\r\n" for w in ("HSET", "plain", f"user:{user}", value))
                file.write(f"*4\r\n{words}".encode())
    with redis_server() as url, redis.from_url(url, socket_timeout=60) as client:
        os.environ["LONGTAIL_REDIS_URL"] = url
        server = urlsplit(url)
        command = [program("redis-cli"), "-h", server.hostname, "-p", str(server.port), "--pipe"]
        environment = os.environ | {"REDISCLI_AUTH": server.password}

        def load() -> None:
            with commands.open("rb") as file:
                subprocess.run(command, stdin=file, stdout=subprocess.DEVNULL, env=environment, check=True)

        yield RedisSettings(), load, client.flushall


@contextmanager
def files_contest(lists: pa.Table, titles: pa.Table, form: str, folder: Path) -> Iterator[Contest]:
    """Compare with pyarrow writing the finished table from memory, or with pandas for JSON lines."""
    table = lists.append_column(
        "title", titles["title"].take(pc.index_in(lists["item_id"], titles["item_id"]))
    )
    if form == "csv":
        table = with_reasons_as_text(table, '["', '"]')
    out = folder / "files"

    def write_json_lines(table: pa.Table, path: Path) -> None:
        for batch in table.to_batches(500_000):
            batch.to_pandas().to_json(path, orient="records", lines=True, mode="a")

    def empty() -> None:
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()

    write = {"csv": csv.write_csv, "parquet": pq.write_table, "jsonl": write_json_lines}[form]
    yield FilesSettings(path=str(out), format=form), lambda: write(table, out / "plain"), empty


def seconds(action: Callable[[], object], empty: Callable[[], object]) -> float:
    empty()
    os.sync()
    start = time.perf_counter()
    action()
    return round(time.perf_counter() - start, 2)


def main() -> None:
    stores = ["postgres", "redis", "csv", "parquet", "jsonl"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--stores", nargs="+", choices=stores, default=stores)
    options = parser.parse_args()

    cluster = spark_cluster(SparkSettings())
    results = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        warm_up = generate(1000, folder / "small")[0]
        publication, lists, titles = generate(options.users, folder)
        for kind in options.stores:
            server = {"postgres": postgres_contest, "redis": redis_contest}.get(kind)
            contest = server(lists, folder) if server else files_contest(lists, titles, kind, folder)
            with contest as (settings, load, empty):
                store = open_store(kind, settings)
                store.publish(cluster, warm_up)
                ours, theirs = [], []
                for _ in range(options.rounds):
                    theirs.append(seconds(load, empty))
                    ours.append(seconds(lambda store=store: store.publish(cluster, publication), empty))
            ratio = round(statistics.median(ours) / statistics.median(theirs), 2)
            results[kind] = {"longtail_seconds": ours, "loader_seconds": theirs, "ratio_of_medians": ratio}
            print(kind, results[kind], flush=True)
    OUT.parent.mkdir(exist_ok=True)
    OUT.write_text(json.dumps({"users": options.users, "cores": cluster.slots, "stores": results}, indent=1))


if __name__ == "__main__":
    main()
