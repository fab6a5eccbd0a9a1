"""The recommend step writes `recommendations`, `unknown_user` and every named list."""

from __future__ import annotations

from longtail.lake.results import EvaluateResult, RecommendResult
from longtail.outputs.fallback import store_fallback
from longtail.outputs.named import write_lists
from longtail.outputs.vectors import store_vectors
from longtail.pipeline.context import Context
from longtail.pipeline.serving import Serving
from longtail.pipeline.unchanged import copy_lists


def recommend(context: Context, served: str | None = None) -> RecommendResult:
    """Score every user afresh. `served` names a model to serve in place of the chosen one."""
    config, run, cluster = context.config, context.run, context.cluster
    if not served and (source := context.reused("lists")):
        return copy_lists(source, run)
    served = served or config.serve.model or run.result(EvaluateResult).served
    replay = context.command.replay
    serving = Serving(run, config, served, cluster, context.previous_run, replay.users if replay else None)
    store_fallback(cluster, serving.ratings, config.seed, config.rules.min_users)
    totals, failed = write_lists(serving)
    model = serving.model(served)
    if config.serve.vectors:
        others = list(map(serving.model, config.candidates(model.ratings.feedback)[::-1]))
        store_vectors(cluster, run, model, others)
    return RecommendResult(served=model.name, personal=model.personal, failed_lists=failed, **totals)
