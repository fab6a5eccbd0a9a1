"""Each item's nearest items by centered cosine, the two ways that Spark offers.

Both write Parquet with item, neighbor, similarity and rank: positive similarities, without shrinkage.
"""

from pathlib import Path

from pyspark.mllib.linalg import Vectors
from pyspark.mllib.linalg.distributed import RowMatrix
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from benchmarks.peers.mllib import read_ratings
from benchmarks.peers.timing import timed


def _unit_columns(ratings: DataFrame) -> DataFrame:
    """Ratings less their item's mean, scaled so that every item has length 1."""
    norm = F.sqrt(F.var_pop("rating") * F.count("rating"))
    items = ratings.groupBy("item").agg(F.avg("rating").alias("mean"), norm.alias("norm")).where("norm > 0")
    value = (F.col("rating") - F.col("mean")) / F.col("norm")
    return ratings.join(F.broadcast(items), "item").select("user", "item", value.alias("value"))


def _write_nearest(pairs: DataFrame, out: Path, k: int) -> None:
    """`pairs` holds each pair once, as i, j and similarity."""
    both_ways = pairs.where("similarity > 0").selectExpr(
        "stack(2, i, j, j, i) as (item, neighbor)", "similarity"
    )
    nearest_first = Window.partitionBy("item").orderBy(F.desc("similarity"), "neighbor")
    ranked = both_ways.withColumn("rank", F.row_number().over(nearest_first))
    ranked.where(F.col("rank") <= k).write.parquet(str(out), mode="overwrite")


@timed
def self_join(spark: SparkSession, ratings: Path, out: Path, k: int = 100, partitions: int = 64) -> None:
    """One side is broadcast and the other split by item, so that a pair's products meet in one task."""
    unit = _unit_columns(read_ratings(spark, ratings))
    left = unit.toDF("user", "i", "x").repartition(partitions, "i")
    products = left.join(F.broadcast(unit.toDF("user", "j", "y")), "user").where("i < j")
    _write_nearest(products.groupBy("i", "j").agg(F.expr("sum(x * y) as similarity")), out, k)


@timed
def column_similarities(
    spark: SparkSession, ratings: Path, out: Path, k: int = 100, partitions: int = 2
) -> None:
    """Exact, with no sampling threshold."""
    rows = read_ratings(spark, ratings)
    width = rows.agg(F.max("item")).first()[0] + 1
    by_user = _unit_columns(rows).repartition(partitions, "user").groupBy("user")
    cells = by_user.agg(F.sort_array(F.collect_list(F.struct("item", "value"))).alias("cells"))
    vectors = cells.select("cells.item", "cells.value").rdd.map(lambda row: Vectors.sparse(width, *row))
    matrix = RowMatrix(vectors.cache(), numCols=width).columnSimilarities()
    # `matrix.entries` would carry every pair through Python; this stays in the JVM.
    entries = spark._jvm.org.apache.spark.mllib.api.python.PythonMLLibAPI().getMatrixEntries(
        matrix._java_matrix_wrapper._java_model
    )
    _write_nearest(DataFrame(entries, spark).toDF("i", "j", "similarity"), out, k)
    vectors.unpersist()
