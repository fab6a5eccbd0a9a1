"""MLlib's ALS and its top-N. Ratings have the columns user, item and rating, with integer ids."""

import os
from pathlib import Path
from typing import Any

from pyspark.ml.recommendation import ALS, ALSModel
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from benchmarks.metrics import TOP
from benchmarks.peers.timing import timed

# MLlib cannot leave out seen items, so its users ask for more than they need. An exact result would take
# as many as the longest history; with this few, the most active users get short lists.
CANDIDATES = 100


def read_ratings(spark: SparkSession, path: Path) -> DataFrame:
    if path.suffix == ".csv":
        schema = "user int, item int, rating float, timestamp long"
        return spark.read.csv(str(path), schema=schema, header=True).drop("timestamp")
    return spark.read.parquet(str(path)).select("user", "item", "rating")


def estimator(implicit: bool, blocks: int | None = None, **settings: Any) -> ALS:
    blocks = blocks or os.cpu_count()
    matched = {"rank": 64, "maxIter": 10, "seed": 0, "regParam": 0.1}
    return ALS(implicitPrefs=implicit, numUserBlocks=blocks, numItemBlocks=blocks, **matched | settings)


@timed
def fit_als(
    spark: SparkSession, ratings: Path, out: Path, implicit: bool, blocks: int | None = None, **settings: Any
) -> None:
    """Saves the model: `out`/userFactors and itemFactors are Parquet with id and features."""
    model = estimator(implicit, blocks, **settings).fit(read_ratings(spark, ratings))
    model.write().overwrite().save(str(out))


def _write_lists(model: ALSModel, seen: DataFrame, out: Path, candidates: int) -> None:
    offered = model.recommendForAllUsers(candidates).select("user", F.inline("recommendations"))
    best_first = Window.partitionBy("user").orderBy(F.desc("rating"), "item")
    unseen = offered.join(seen.select("user", "item").hint("shuffle_hash"), ["user", "item"], "left_anti")
    ranked = unseen.withColumn("rank", F.row_number().over(best_first)).where(F.col("rank") <= TOP)
    ranked.withColumnRenamed("rating", "score").write.parquet(str(out), mode="overwrite")


@timed
def recommend(
    spark: SparkSession, model: Path, ratings: Path, out: Path, candidates: int = CANDIDATES
) -> None:
    """Writes user, item, score and rank from the model that `fit_als` saved."""
    _write_lists(ALSModel.load(str(model)), read_ratings(spark, ratings), out, candidates)


@timed
def file_to_lists(
    spark: SparkSession,
    ratings: Path,
    out: Path,
    blocks: int | None = None,
    candidates: int = CANDIDATES,
    **settings: Any,
) -> None:
    """The nightly script of an MLlib user: read, fit implicit ALS, write every user's unseen top 10."""
    rows = read_ratings(spark, ratings).dropna().cache()
    _write_lists(estimator(True, blocks, **settings).fit(rows), rows, out, candidates)
    rows.unpersist()
