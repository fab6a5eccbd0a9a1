"""Longtail's side of the speed table. Each time runs from the ratings file to stored results."""

import shutil
import time
import timeit
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import longtail
from longtail.api.workspace import Workspace
from longtail.compute.session import SparkSettings, spark_cluster
from longtail.config import config_from
from longtail.kernels.sparse import Rows
from longtail.kernels.top_n import top_products
from longtail.lake.location import Location
from longtail.outputs.rules import Rules
from longtail.outputs.similar_items import store_similar_items
from longtail.pipeline.compare import compare
from longtail.pipeline.without_lake import Sources

EVERY_RATING = {"input.feedback": "implicit"}
"""The peers take every rating as a like. Longtail would leave dislikes out, and so do less work."""
EXACT = {"similarities.k": 100, "similarities.shrinkage": 0, "similarities.min_support": 1}
KNN = {"similarity": "msd", "shrinkage": 0, "min_support": 1}


def _round(
    train: Path, test: Path, out: Path, audience: list[int], settings: dict[str, Any], steps: list[str]
) -> dict[str, Any]:
    cluster, results = spark_cluster(SparkSettings()), {}
    began = time.perf_counter()

    def lap(name: str) -> None:
        results[name] = time.perf_counter() - began

    for model, feedback in (("ials", EVERY_RATING), ("als", {})):
        if model in steps:
            began = time.perf_counter()
            fitted = longtail.fit(
                train,
                model,
                settings=settings | feedback | {"serve.reasons": 0},
                spark=cluster.spark,
                rank=64,
                iterations=10,
            )
            lap(model)
            if model == "als":
                fitted.predict(pd.read_parquet(test)).to_parquet(out / "predictions")
                continue
            began = time.perf_counter()
            lists = fitted.recommend()
            lap("top_n")
            lists.where(lists.user_id.isin(list(map(str, audience)))).toPandas().to_parquet(out / "lists")
    if "similarities" in steps:
        began = time.perf_counter()
        workspace, config, ratings = Workspace.with_ratings(
            train, None, settings | EXACT, None, cluster.spark
        )
        rules = Rules.none(ratings)
        shutil.rmtree(out / "similar", ignore_errors=True)
        folder = Location.parse(out / "similar")
        store_similar_items(
            workspace.cluster,
            ratings,
            config.plan(config.asked_split),
            config.similarities,
            rules,
            folder,
        )
        lap("similarities")
    for model in {"svd", "item_knn"} & set(steps):
        # Surprise makes no lists, so one user's is all that is made here.
        keys = {f"models.item_knn.{key}": value for key, value in KNN.items()} | {"evaluation.max_users": 1}
        began = time.perf_counter()
        config, sources = config_from(settings | keys), Sources([str(train)], test=str(test))
        metrics = compare(cluster, config, sources, [model], None, Location.parse(out))
        lap(model)
        results[f"{model}_rmse"] = metrics[model]["rmse"]
    return results


def run(
    train: Path,
    test: Path,
    warm_up: tuple[Path, Path],
    out: Path,
    audience: list[int],
    steps: list[str],
    rounds: int,
) -> dict[str, Any]:
    """Medians, on a session that has done the same on a little data, as MLlib's has."""
    began = time.perf_counter()
    spark_cluster(SparkSettings()).map("Starting", abs, range(2))
    start = time.perf_counter() - began
    _round(*warm_up, out, audience, {"engine.blocks": 2, "models.svd.epochs": 1}, steps)
    results = [_round(train, test, out, audience, {}, steps) for _ in range(rounds)]
    return {"spark_start": start} | {
        key: float(np.median([result[key] for result in results])) for key in results[0]
    }


def kernel_against_sgemm(users: int = 20_000, items: int = 10_000, rank: int = 64) -> dict[str, float]:
    """GFLOP/s on one core. `sgemm` gets the best of several tile shapes, and keeps nothing."""
    random = np.random.default_rng(0)
    left, right = (random.standard_normal((rows, rank), np.float32) for rows in (users, items))
    seen = np.sort(random.integers(items, size=(users, 140), dtype=np.int32), axis=1)
    banned = Rows(np.arange(users + 1) * 140, seen.ravel(), np.ones(seen.size, np.float32))

    def sgemm(height: int, width: int) -> None:
        scores = np.empty((height, width), np.float32)
        for first in range(0, users, height):
            for start in range(0, items, width):
                np.matmul(left[first : first + height], right[start : start + width].T, out=scores)

    def rate(work: Any) -> float:
        return 2e-9 * users * items * rank / min(timeit.repeat(work, number=1, repeat=4))

    columns, offsets = np.arange(items, dtype=np.int32), np.zeros(items, np.float32)
    with threadpool_limits(1):
        plain = max(
            rate(lambda shape=shape: sgemm(*shape)) for shape in ((250, 500), (1000, 2000), (2000, items))
        )
        return {
            "kernel": rate(lambda: top_products(left, right, columns, offsets, banned, 10)),
            "sgemm": plain,
        }
