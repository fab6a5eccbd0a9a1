"""What readers pay for PostgreSQL's views over versioned rows, against a plain copy of the same list."""

import argparse
import os
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import psycopg

from benchmarks.publish import generate
from longtail.compute.cluster import Cluster
from longtail.stores.registry import open_store
from longtail.stores.settings import PostgresSettings
from tests.servers import postgres_server

LOOKUPS = 2000


def mean_seconds(connection: psycopg.Connection, query: str, arguments: Sequence[list[str]]) -> float:
    """The queries run twice, so that the timed ones find their pages in memory."""
    for _ in range(2):
        began = time.perf_counter()
        for values in arguments:
            connection.execute(query, values).fetchall()
    return (time.perf_counter() - began) / len(arguments)


def megabytes(connection: psycopg.Connection, schema: str) -> float:
    tables = "SELECT oid FROM pg_class WHERE relkind = 'r' AND relnamespace = %s::regnamespace"
    query = f"SELECT sum(pg_total_relation_size(oid)) FROM ({tables}) AS tables"
    return float(connection.execute(query, [schema]).fetchall()[0][0]) / 10**6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=400_000)
    users = parser.parse_args().users
    asked = [[str(user)] for user in np.random.default_rng(0).integers(users, size=LOOKUPS)]
    with (
        tempfile.TemporaryDirectory() as folder,
        postgres_server() as url,
        psycopg.connect(url, autocommit=True) as connection,
    ):
        os.environ["LONGTAIL_POSTGRES_URL"] = url
        publication, store = generate(users, Path(folder))[0], open_store("postgres", PostgresSettings())
        for run in ("first", "second", "third"):
            store.publish(Cluster(), replace(publication, run=run))
        connection.execute("CREATE TABLE public.recommendations AS TABLE longtail.recommendations")
        connection.execute("CREATE INDEX ON public.recommendations (user_id)")
        connection.execute("VACUUM ANALYZE public.recommendations")
        print("| | One user's list, ms | Counting all rows, s | MB |\n|---|---|---|---|")
        for label, schema in {"The view": "longtail", "A plain copy": "public"}.items():
            source = f"FROM {schema}.recommendations"
            one = mean_seconds(connection, f"SELECT * {source} WHERE user_id = %s ORDER BY rank", asked)
            whole = mean_seconds(connection, f"SELECT count(*) {source}", [[]])
            print(f"| {label} | {1000 * one:.2f} | {whole:.2f} | {megabytes(connection, schema):.0f} |")


if __name__ == "__main__":
    main()
