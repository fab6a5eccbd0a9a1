"""From a notebook's DataFrames to blocks."""

import os
import re
import shutil
import tempfile
import uuid
import warnings
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from longtail.compute.cluster import Cluster, SparkCluster
from longtail.compute.frames import read_frame
from longtail.compute.session import spark_cluster
from longtail.compute.stages import is_local
from longtail.config import Config, config_from
from longtail.dataset.ratings import Ratings
from longtail.errors import InputError
from longtail.lake.location import Location
from longtail.pipeline.without_lake import Sources, ratings_without_lake
from longtail.readers.dataframes import frame_source
from longtail.readers.survey import is_query


def is_spark(frame: Any) -> bool:
    return hasattr(type(frame), "sparkSession")


class Workspace:
    """Where tasks run, and a folder that they reach. A temporary one goes when this object does."""

    def __init__(self, spark: Any, folder: str | None) -> None:
        self.spark = spark
        self.cluster: Cluster = SparkCluster(lambda: spark) if spark else Cluster()
        if folder:
            self.folder = Location.parse(folder) / f"longtail-{uuid.uuid4().hex}"
            return
        if spark and not is_local(spark):
            raise InputError("on a cluster, give folder=, on storage that every executor reaches")
        path = tempfile.mkdtemp(prefix="longtail-")
        self.folder = Location.parse(path).as_scratch()
        # Spark reads results lazily, so they must outlast the model.
        weakref.finalize(spark or self, shutil.rmtree, path, ignore_errors=True)

    def fresh(self) -> Location:
        return self.folder / "results" / uuid.uuid4().hex

    @contextmanager
    def used_once(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.folder.delete()

    @contextmanager
    def sources(self, ratings: Any, **others: Any) -> Iterator[Sources]:
        """Yield a source for each path or DataFrame. Messages name a DataFrame, not its temporary file."""
        paths, frames = {}, {}
        for role, data in {"ratings": ratings, **others}.items():
            if isinstance(data, str | os.PathLike):
                paths[role] = os.fspath(data)
            elif data is not None or role == "ratings":
                paths[role] = frames[role] = frame_source(data, self.folder / "input")
        try:
            yield Sources([paths.pop("ratings")], **paths)
        except InputError as error:
            message = str(error)
            for role, path in frames.items():
                message = re.sub(rf"{re.escape(path)}[^\s:,]*", f"the {role} DataFrame", message)
            raise InputError(message) from None
        finally:
            (self.folder / "input").delete()

    @classmethod
    def for_source(cls, ratings: Any, config: Config, spark: Any, folder: str | None) -> "Workspace":
        """Return a workspace on the Spark that these ratings need, if any."""
        spark = ratings.sparkSession if is_spark(ratings) else spark
        if not spark and isinstance(ratings, str) and is_query(ratings):
            spark = spark_cluster(config.spark).spark
        return cls(spark, folder)

    @classmethod
    def with_ratings(
        cls,
        ratings: Any,
        items: Any,
        settings: Mapping[str, Any],
        folder: str | None,
        spark: Any = None,
        users: Any = None,
    ) -> tuple["Workspace", Config, Ratings]:
        config = config_from(settings)
        self = cls.for_source(ratings, config, spark, folder)
        with self.sources(ratings, items=items, users=users) as sources:
            built, complaint = ratings_without_lake(self.cluster, config, sources, self.folder)
        if complaint:
            warnings.warn(complaint, stacklevel=4)
        return self, config, built

    def frame(self, folder: Location) -> Any:
        """Return the Parquet files of a folder, as the kind of DataFrame that the ratings came in."""
        if self.spark:
            return read_frame(self.spark, folder)
        frame = pa.concat_tables(file.read_table() for file in folder.children()).to_pandas()
        folder.delete()
        return frame
