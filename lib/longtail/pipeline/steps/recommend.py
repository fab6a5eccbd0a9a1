"""The recommend step writes `recommendations`, `unknown_user` and every named list."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa

from longtail.compute.cluster import Sums
from longtail.config import stored_config
from longtail.dataset.ratings import Ratings
from longtail.lake.results import EvaluateResult, RecommendResult
from longtail.outputs.audience import Audiences
from longtail.outputs.bought_together import store_bought_together
from longtail.outputs.earlier import Earlier
from longtail.outputs.fallback import store_fallback
from longtail.outputs.for_user import UserLists
from longtail.outputs.freshness import REFRESH_NIGHTS, Rotation, Steadiness
from longtail.outputs.output import RECOMMENDATIONS, UNKNOWN_USER, named_output
from longtail.outputs.rules import Rules
from longtail.outputs.scope import Scope
from longtail.outputs.similar_items import store_similar_items
from longtail.outputs.tables import recommendations
from longtail.outputs.trending import store_trending
from longtail.outputs.vectors import store_vectors
from longtail.pipeline.context import Context
from longtail.pipeline.serving import Serving

_GAIN_TO_REFRESH = 0.02


def recommend(context: Context) -> RecommendResult:
    config, run, cluster = context.config, context.run, context.cluster
    serving = Serving(run, config, config.serve.model or run.result(EvaluateResult).served, cluster)
    store_fallback(cluster, serving.ratings, config.seed)
    totals = _write_user_lists(context, serving, RECOMMENDATIONS.name)
    _write_unknown_user(serving)
    for name, settings in config.lists.items():
        if settings.kind == "for_user":
            totals["non_finite"] += _write_user_lists(context, serving, name)["non_finite"]
        else:
            _write_item_lists(context, serving, name)
    model = serving.model(serving.served)
    if config.serve.vectors:
        store_vectors(
            cluster, run, model, list(map(serving.model, config.candidates(model.ratings.feedback)[::-1]))
        )
    return RecommendResult(served=model.name, personal=model.personal, **totals)


def _write_user_lists(context: Context, serving: Serving, name: str) -> Sums:
    lists, before = serving.user_lists(name), context.previous_run
    then = stored_config(before.request.config) if before else None
    had_list = then is not None and (
        name == RECOMMENDATIONS.name or (name in then.lists and then.lists[name].kind == "for_user")
    )
    earlier = Earlier(before, serving.ratings) if before and had_list else None
    if lists.scope and (nights := lists.settings.rotate_after):
        is_new_night = before is not None and before.date < context.run.date
        n, rest = lists.settings.n, lists.settings.rest_nights
        lists = replace(
            lists, rotation=Rotation(lists.scope, lists.output, n, nights, rest, earlier, is_new_night)
        )
    elif earlier and _continues(context, serving, earlier):
        turn = (
            None
            if _is_refresh_due(context, lists, earlier)
            else context.run.date.toordinal() % REFRESH_NIGHTS
        )
        lists = replace(lists, steadiness=Steadiness(earlier, turn))
    counts = context.cluster.map(f"Writing {name}", lists.write, serving.ratings.blocks)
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


def _write_item_lists(context: Context, serving: Serving, name: str) -> None:
    settings, cluster, run, ratings = (
        context.config.lists[name],
        context.cluster,
        context.run,
        serving.ratings,
    )
    output, scope, rules = named_output(name, settings), Scope(ratings, name), serving.rules
    narrowed = replace(rules, allowed=rules.allowed & scope.allowed_for_anyone())
    if settings.kind == "similar":
        similarities = context.config.similarities.model_copy(update={"k": settings.n})
        store_similar_items(cluster, ratings, context.plan, similarities, narrowed, output.folder(run))
    elif settings.kind == "bought_together":
        store_bought_together(cluster, ratings, narrowed, settings.n, serving.now, output.folder(run))
    elif settings.kind == "trending":
        store_trending(cluster, run, output, scope, settings, rules, serving.now)
    else:
        Audiences(serving.model(serving.served), scope, settings, rules, serving.now).store(
            cluster, run, output
        )
