"""The catalog store writes Parquet like the files store, and points tables of Spark's catalog at it.

Changing a table's location is one commit in a Hive metastore, whereas overwriting its files is not atomic.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from longtail.compute.cluster import Cluster, SparkCluster
from longtail.errors import InputError
from longtail.lake.location import Location
from longtail.outputs.output import Output
from longtail.stores.files import FilesStore
from longtail.stores.formats import RUN, with_run
from longtail.stores.publication import Publication
from longtail.stores.settings import CatalogSettings, FilesSettings
from longtail.stores.store import COMMENT, failure

_TYPES = {"text": "string", "integer": "int", "real": "float", "date": "date", "text list": "array<string>"}


class CatalogStore(FilesStore):
    Settings = CatalogSettings

    def __init__(self, name: str, settings: CatalogSettings) -> None:
        super().__init__(name, FilesSettings(path=settings.path, format="parquet"))
        self._database = settings.database

    def _publish(self, cluster: Cluster, publication: Publication, keep_previous: bool) -> None:
        with self._session(cluster) as spark:
            if spark.conf.get("spark.sql.catalogImplementation") == "in-memory":
                raise InputError(
                    f"store {self._name}: Spark's catalog would end with this job; set the Spark property "
                    "spark.sql.catalogImplementation to hive"
                )
            comments = self._comments(spark)
        for output in publication.outputs:
            if comments.get(output.name, COMMENT) != COMMENT:
                raise InputError(
                    f"store {self._name}: {self._database}.{output.name} exists and longtail did not "
                    "create it; choose another database"
                )
        super()._publish(cluster, publication, keep_previous)

    def _labelled(self, batch: pa.RecordBatch, run: str) -> pa.RecordBatch:
        return with_run(batch, run)

    def _went_live(self, cluster: Cluster, publication: Publication, version: Location) -> None:
        with self._session(cluster) as spark:
            if not spark.catalog.databaseExists(self._database):
                spark.sql(f"CREATE DATABASE {self._database}")
            ours = {name for name, comment in self._comments(spark).items() if comment == COMMENT}
            outputs = {output.name: output for output in publication.outputs}
            for name in sorted(ours | outputs.keys()):
                if not (version / name).children():
                    # Readers fail on a folder that is missing, and an object store has no empty ones.
                    empty = pa.table({RUN: pa.array([], pa.string())})
                    (version / name / "part-00000-00000.parquet").write_table(empty)
                self._point(spark, name, outputs.get(name), version / name, exists=name in ours)

    def _point(
        self, spark: SparkSession, name: str, output: Output | None, folder: Location, exists: bool
    ) -> None:
        """Make a table read this folder. A list that is gone has no output, and keeps its columns."""
        table, location = (
            f"{self._database}.{_identifier(name)}",
            _literal(f"{folder.root or 'file:'}{folder.path}"),
        )
        present = spark.table(table).columns if exists else []
        wanted = [*output.columns, (RUN, "text")] if output else []
        columns = ", ".join(f"{_identifier(n)} {_TYPES[kind]}" for n, kind in wanted if n not in present)
        if not exists:
            spark.sql(
                f"CREATE TABLE {table} ({columns}) USING parquet COMMENT '{COMMENT}' LOCATION {location}"
            )
            return
        if columns:
            spark.sql(f"ALTER TABLE {table} ADD COLUMNS ({columns})")
        spark.sql(f"ALTER TABLE {table} SET LOCATION {location}")

    def _comments(self, spark: SparkSession) -> dict[str, str | None]:
        tables = (
            spark.catalog.listTables(self._database) if spark.catalog.databaseExists(self._database) else []
        )
        return {table.name: table.description for table in tables if not table.isTemporary}

    @contextmanager
    def _session(self, cluster: Cluster) -> Iterator[SparkSession]:
        if not isinstance(cluster, SparkCluster):
            raise InputError(f"store {self._name}: a catalog is reached through Spark, which is not in use")
        try:
            yield cluster.spark
        except (PySparkException, Py4JError) as error:
            raise failure(self._name, " ".join(str(error).strip().splitlines()[:2])) from None


def _identifier(name: str) -> str:
    return "`{}`".format(name.replace("`", "``"))


def _literal(text: str) -> str:
    return "'{}'".format(text.replace("\\", "\\\\").replace("'", "\\'"))
