"""The recommend step writes `recommendations`, `unknown_user` and every named list."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa

from longtail.compute.cluster import Sums
from longtail.dataset.ratings import Ratings
from longtail.lake.results import EvaluateResult, RecommendResult
from longtail.outputs.earlier import Earlier
from longtail.outputs.fallback import store_fallback
from longtail.outputs.for_user import UserLists
from longtail.outputs.freshness import REFRESH_NIGHTS, Steadiness
from longtail.outputs.kinds.for_user import ForUser
from longtail.outputs.output import RECOMMENDATIONS, UNKNOWN_USER
from longtail.outputs.rules import Rules
from longtail.outputs.scope import Scope
from longtail.outputs.tables import recommendations
from longtail.outputs.vectors import store_vectors
from longtail.pipeline.context import Context
from longtail.pipeline.serving import Serving

_GAIN_TO_REFRESH = 0.02


def recommend(context: Context) -> RecommendResult:
    config, run, cluster = context.config, context.run, context.cluster
    served = config.serve.model or run.result(EvaluateResult).served
    serving = Serving(run, config, served, cluster, context.previous_run)
    store_fallback(cluster, serving.ratings, config.seed)
    counts = []
    for named in serving.lists.values():
        if isinstance(named, ForUser):
            counts.append(_write_user_lists(context, serving, named))
        else:
            named.write(serving)
    totals = counts[0] | {"non_finite": sum(count["non_finite"] for count in counts)}
    _write_unknown_user(serving)
    model = serving.model(serving.served)
    if config.serve.vectors:
        store_vectors(
            cluster, run, model, list(map(serving.model, config.candidates(model.ratings.feedback)[::-1]))
        )
    return RecommendResult(served=model.name, personal=model.personal, **totals)


def _write_user_lists(context: Context, serving: Serving, named: ForUser) -> Sums:
    lists, earlier = named.rotating(serving), named.earlier(serving)
    if earlier and not lists.rotation and _continues(context, serving, earlier):
        turn = (
            None
            if _is_refresh_due(context, lists, earlier)
            else context.run.date.toordinal() % REFRESH_NIGHTS
        )
        lists = replace(lists, steadiness=Steadiness(earlier, turn))
    counts = context.cluster.map(f"Writing {named.name}", lists.write, serving.ratings.blocks)
    return sum(counts[1:], counts[0])


def _continues(context: Context, serving: Serving, earlier: Earlier) -> bool:
    return (
        context.reused("lists") == earlier.run
        and earlier.run.result(RecommendResult).served == serving.served
    )


def _is_refresh_due(context: Context, lists: UserLists, earlier: Earlier) -> bool:
    """Every list is made again when the models are compared afresh, or when many more items may be served."""

    def servable(ratings: Ratings) -> np.ndarray:
        allowed = Rules.load(ratings, context.config.rules).allowed
        if lists.scope:
            allowed = allowed & Scope(ratings, lists.scope.name).allowed_for_anyone()
        return np.asarray(ratings.items["keys"][allowed])

    gained = ~np.isin(servable(earlier.tonight), servable(earlier.ratings))
    return not context.reused("comparison") or gained.sum() > _GAIN_TO_REFRESH * len(gained)


def _write_unknown_user(serving: Serving) -> None:
    maker = serving.user_lists(RECOMMENDATIONS.name, "popular").maker
    table = recommendations(maker, serving.ratings.users(0).take(np.array([-1])), pa.array([""]))
    UNKNOWN_USER.file(serving.run, 0).write_table(table.select(UNKNOWN_USER.column_names))
