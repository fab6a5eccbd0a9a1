"""DataFrames, catalog tables and SQL queries are written out as Parquet, and then read like any file."""

import logging
import re
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from longtail.compute.cluster import Cluster, SparkCluster
from longtail.compute.frames import write_frame
from longtail.errors import InputError
from longtail.lake.location import Location
from longtail.readers.files import find_files
from longtail.readers.reading import Reading
from longtail.readers.settings import InputSettings
from longtail.readers.survey import InputFile, find_layouts, is_query, source_name

_MISSING_CLASS = re.compile(r"(?:ClassNotFoundException|Failed to find the data source): ([\w.$]*\w)")
# Spark 3.5 wraps the error of a task that writes in one of its own, which says nothing.
_ERROR_CLASS = re.compile(r"\[(?!TASK_WRITE_FAILED)([A-Z][A-Z_.]{5,})\]")


def frame_source(frame: Any, folder: Location) -> str:
    """Write a pandas or Spark DataFrame under `folder`, and return the source that names it."""
    place = folder / f"frame-{uuid.uuid4().hex}"
    if hasattr(frame, "sparkSession"):
        write_frame(frame, place)
    elif hasattr(frame, "reset_index"):
        (place / "part-0.parquet").write_table(_from_pandas(frame))
    else:
        raise InputError(f"expected a pandas or Spark DataFrame, got {type(frame).__name__}")
    return str(place)


def arrow_column(column: Any) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # The types are mixed, or integers pass 64 bits.
        return pa.array(column.astype("string"), pa.string(), from_pandas=True)


def _from_pandas(frame: Any) -> pa.Table:
    import pandas as pd

    counted = frame.index.names == [None] and frame.index.equals(pd.RangeIndex(len(frame)))
    if not counted and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [arrow_column(column) for _, column in frame.items()]
    return pa.table(columns, names=[str(name) for name in frame.columns])


def query_files(
    cluster: Cluster,
    source: InputFile,
    settings: InputSettings,
    folder: Location,
    kept: Sequence[Reading] = (),
) -> list[InputFile]:
    """Run a `table:` or `sql:` source into files under `folder`."""
    assert source.query
    with _querying(source.query, cluster) as frame:
        written = frame_source(frame, folder)
    with _renaming(written, source.name):
        kind = source.query.partition(":")[0]
        files = find_files(written)
        layouts = find_layouts(files, settings, kept)
        return [InputFile(source.name, found, layouts[found.location], kind) for found in files]


@contextmanager
def as_files(source: str, cluster: Cluster | None, most_rows: int) -> Iterator[str]:
    """Yield a path for any source. The first rows of a table or a query are brought to this machine."""
    if not is_query(source):
        yield source
        return
    with tempfile.TemporaryDirectory() as folder, _renaming(str(Location.parse(folder)), source_name(source)):
        with _querying(source, cluster) as frame:
            first = frame.limit(most_rows)
            rows = first.toArrow() if hasattr(first, "toArrow") else _from_pandas(first.toPandas())
        (Location.parse(folder) / "rows.parquet").write_table(rows)
        yield folder


@contextmanager
def _renaming(folder: str, name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(re.sub(re.escape(folder) + r"[^\s:]*", lambda _: name, str(error))) from None


@contextmanager
def _querying(source: str, cluster: Cluster | None) -> Iterator[Any]:
    """Yield a source's DataFrame. Spark's errors and logs quote a query, which may hold a password."""
    if not isinstance(cluster, SparkCluster):
        raise InputError(f"{source_name(source)}: a table or a query can only be read with Spark")
    spark, (kind, _, text) = cluster.spark, source.partition(":")
    context, disabled = getattr(spark, "_sc", None), logging.root.manager.disable
    level = context and context._jvm.org.apache.log4j.LogManager.getRootLogger().getLevel().toString()
    logging.disable()
    try:
        if context:
            context.setLogLevel("OFF")
        yield spark.table(text) if kind == "table" else spark.sql(text)
    except Exception as error:  # Py4J, classic Spark and Spark Connect each have their own errors.
        raise InputError(f"{source_name(source)}: Spark cannot read it: {_cause(error, text)}") from None
    finally:
        logging.disable(disabled)
        if context:
            context.setLogLevel(level)


def _cause(error: Exception, query: str) -> str:
    """Return Spark's name for an error, or the driver that it misses, but none of the query."""
    message = str(error).replace(query, "")
    if (missing := _MISSING_CLASS.search(message)) or "No suitable driver" in message:
        return f"the driver {missing[1] if missing else 'for its JDBC URL'} is missing; add it to spark.jars"
    found = _ERROR_CLASS.search(message) or re.search(r"((?:\w+\.)+\w+Exception)", message)
    return found[1] if found else type(error).__name__
