"""Replaying past nights from Python."""

from __future__ import annotations

from datetime import date
from typing import TYPE_CHECKING

import pandas as pd

from longtail.api.types import SettingValues, Source
from longtail.api.workspace import Workspace
from longtail.compute.threads import one_blas_thread
from longtail.config import config_from
from longtail.errors import InputError
from longtail.evaluation.backtest import Backtest
from longtail.evaluation.estimates import Interval
from longtail.pipeline import backtest as replaying

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@one_blas_thread()
def backtest(
    ratings: Source,
    nights: int = 14,
    *,
    items: Source | None = None,
    users: Source | None = None,
    settings: SettingValues | None = None,
    against: SettingValues | None = None,
    last_day: date | None = None,
    spark: SparkSession | None = None,
    folder: str | None = None,
) -> pd.DataFrame:
    """Replay the last nights and score their lists against the next day, as `longtail backtest` does.

    Args:
        ratings: The ratings or events, with times.
        nights: How many nights to replay.
        items: The items' titles and features.
        users: The customers and their columns.
        settings: Configuration keys, rules and lists among them.
        against: Keys that a second configuration changes.
        last_day: The last day to score. Without it, the last that has events.
        spark: The session to work on, as for `fit`.
        folder: On a cluster, storage that every executor reaches.

    Returns:
        A row for each list: its NDCG, the plain rule's, and with `against` the difference that this makes.
        A column `..._margin` holds half the width of a 95% interval.

    Example:
        >>> longtail.backtest(events, 7, against={"rules.repeats": True})["difference"]
    """
    if nights < 1:
        raise InputError(f"nights must be 1 or more, not {nights}")
    config = config_from(settings or {})
    other = None if against is None else config_from({**(settings or {}), **against})
    workspace = Workspace.for_source(ratings, config, spark, folder)
    with workspace.used_once(), workspace.sources(ratings, items=items, users=users) as sources:
        cluster, scratch = workspace.cluster, workspace.folder
        return _as_frame(replaying.backtest(cluster, sources, nights, last_day, scratch, config, other))


def _as_frame(result: Backtest) -> pd.DataFrame:
    def columns(name: str, interval: Interval | None) -> dict[str, float | None]:
        return {name: interval.mean, f"{name}_margin": interval.margin} if interval else {}

    rows, changes = {}, result.changes
    for name, score in result.own.scores.items():
        row = {"cases": score.ndcg.count, **columns(f"ndcg@{score.k}", Interval.of(score.ndcg))}
        row |= {
            "plain_rule": score.ndcg_of(score.plain) if score.plain else None,
            **columns("lead", score.lead),
        }
        change = changes.get(name)
        row |= columns("difference", change.ndcg if change else None)
        if score.possible_revenue:
            row |= {
                "revenue": score.revenue,
                **columns("revenue_difference", change.revenue if change else None),
            }
        rows[name] = row
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("list")
