"""Fitting a model, loading one, and comparing several."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, overload

import pandas as pd

from longtail.api.recommender import Recommender
from longtail.api.types import SettingValues, Source
from longtail.api.workspace import Workspace
from longtail.compute.cluster import Cluster
from longtail.compute.threads import one_blas_thread
from longtail.config import config_from, stored_config
from longtail.dataset.ratings import Ratings
from longtail.dataset.splits import Split, settle_nightly_method
from longtail.errors import InputError
from longtail.lake.location import Location
from longtail.lake.records import FORMAT, read_record
from longtail.lake.results import IngestResult
from longtail.lake.runs import Lake
from longtail.models.base import fit_models
from longtail.models.content.lookalike import Lookalike
from longtail.outputs.settings import RulesSettings
from longtail.pipeline import compare as comparing
from longtail.pipeline.serving import Serving

if TYPE_CHECKING:
    from pyspark.sql import DataFrame as SparkFrame
    from pyspark.sql import SparkSession


@one_blas_thread()
def fit(
    ratings: Source,
    model: str = "blend",
    *,
    items: Source | None = None,
    users: Source | None = None,
    settings: SettingValues | None = None,
    spark: SparkSession | None = None,
    folder: str | None = None,
    **model_settings: object,
) -> Recommender:
    """Fit one model.

    Args:
        ratings: The ratings or events. A Spark DataFrame is fitted on its own cluster.
        model: The name of a model.
        items: The items' titles and features.
        users: The users' attributes. Each of these users gets a list.
        settings: Configuration keys, such as `{"input.scale": (1, 5)}`.
        spark: The session to fit on. Without one, anything but a Spark DataFrame is fitted in this process.
        folder: On a cluster, storage that every executor reaches.
        model_settings: The model's own settings, such as `rank=16`.

    Returns:
        The fitted model.

    Example:
        >>> model = longtail.fit(ratings, "ials", rank=32)
    """
    own = {f"models.{model}.{key}": value for key, value in model_settings.items()}
    keys = {**(settings or {}), **own, "serve.model": model}
    asked = config_from(keys)
    if asked.rules != RulesSettings() or asked.lists:
        raise InputError(
            "rules.* and lists.* apply to `longtail run`; load its lake, or give recommend(items=...)"
        )
    workspace, config, built = Workspace.with_ratings(ratings, items, keys, folder, spark, users)
    split = settle_nightly_method(workspace.cluster, built, config.asked_split, config.seed)
    plan = config.plan(split)
    models = plan.models(workspace.cluster, [model], built)
    fit_models(workspace.cluster, [*models, *Lookalike.to_fit(built, plan)])
    built.scratch.delete()
    return Recommender(workspace, config, split, built)


@overload
def load(
    path: str | PathLike[str], spark: None = None, folder: str | None = None
) -> Recommender[pd.DataFrame]: ...
@overload
def load(
    path: str | PathLike[str], spark: SparkSession, folder: str | None = None
) -> Recommender[SparkFrame]: ...
def load(
    path: str | PathLike[str], spark: SparkSession | None = None, folder: str | None = None
) -> Recommender:
    """Open a saved model, or the served model of a lake's live run with its rules and lists, where it lies.

    Args:
        path: A folder that `Recommender.save` wrote, or a lake.
        spark: With a session, the model answers on it with Spark DataFrames.
        folder: On a cluster, storage that every executor reaches.

    Returns:
        The model.

    Example:
        >>> longtail.load("lake").recommend("alice")
    """
    place, workspace = Location.parse(str(path)), Workspace(spark, folder)
    if Lake(place).exists:
        live = Serving.of_finished(Lake(place).live(), Cluster())
        serve = live.config.serve.model_copy(update={"model": live.served})
        config = live.config.model_copy(update={"serve": serve})
        split = Split(**live.run.result(IngestResult).split)
        return Recommender(workspace, config, split, Ratings.open(live.run.state, workspace.folder), live.run)
    if (saved := read_record(place / "recommender.json")) is None or saved["format"] > FORMAT:
        raise InputError(f"{place} holds no model that this longtail can read")
    config, ratings = stored_config(saved["config"]), Ratings.open(place, workspace.folder)
    return Recommender(workspace, config, Split(**saved["split"]), ratings)


@one_blas_thread()
def compare(
    ratings: Source,
    models: Sequence[str] | None = None,
    *,
    items: Source | None = None,
    users: Source | None = None,
    test: Source | None = None,
    folds: int | None = None,
    settings: SettingValues | None = None,
    spark: SparkSession | None = None,
    folder: str | None = None,
) -> pd.DataFrame:
    """Fit models on the same split and measure them, as `longtail compare` does.

    Args:
        ratings: The ratings or events.
        models: The models' names. Without any, those that a nightly run would fit.
        items: The items' titles and features.
        users: The users' attributes.
        test: Ratings to test on, in place of a split.
        folds: The number of folds to cross-validate with, in place of a split.
        settings: Configuration keys, such as `{"evaluation.k": 20}`.
        spark: The session to fit on, as for `fit`.
        folder: On a cluster, storage that every executor reaches.

    Returns:
        A row for each model and a column for each metric.

    Example:
        >>> longtail.compare(ratings, ["popular", "ials"])["ndcg@10"]
    """
    config = config_from(settings or {})
    names = models.split(",") if isinstance(models, str) else models or ()
    workspace = Workspace.for_source(ratings, config, spark, folder)
    with workspace.used_once(), workspace.sources(ratings, items=items, users=users, test=test) as sources:
        metrics = comparing.compare(workspace.cluster, config, sources, names, folds, workspace.folder)
    return pd.DataFrame.from_dict(metrics, orient="index").rename_axis("model")
