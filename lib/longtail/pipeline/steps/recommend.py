"""The recommend step writes `recommendations`, `unknown_user` and every named list."""

from __future__ import annotations

from longtail.config import Config, stored_config
from longtail.lake.results import EvaluateResult, RecommendResult
from longtail.lake.runs import Run
from longtail.outputs.fallback import copy_fallback, store_fallback
from longtail.outputs.named import write_lists
from longtail.outputs.vectors import store_vectors
from longtail.pipeline.context import Context
from longtail.pipeline.serving import Serving
from longtail.pipeline.unchanged import copy_lists


def wanted_model(context: Context) -> str:
    return context.config.serve.model or context.run.result(EvaluateResult).served


def recommend(context: Context, served: str | None = None) -> RecommendResult:
    """`served` names a model to serve in place of the chosen one, which scores every user afresh."""
    config, run, cluster = context.config, context.run, context.cluster
    if not served and (source := context.reused("lists")):
        return copy_lists(source, run)
    wanted = served or wanted_model(context)
    replay = context.command.replay
    only_users = replay.users if replay else None
    same = None if served or replay else _run_with_same_models(context, wanted)
    serving = Serving(run, config, wanted, cluster, context.previous_run, only_users, same)
    if same:
        copy_fallback(same.state, run.state)
    else:
        store_fallback(cluster, serving.ratings, config.rules.min_users)
    totals, failed = write_lists(serving)
    model = serving.model(wanted)
    if config.serve.vectors:
        others = list(map(serving.model, config.candidates(model.ratings.feedback)[::-1]))
        store_vectors(cluster, run, model, others)
    return RecommendResult(served=model.name, personal=model.personal, failed_lists=failed, **totals)


def _run_with_same_models(context: Context, served: str) -> Run | None:
    """Return the run that the models come from, if its lists are as they made them under these settings."""
    source = context.reused("fit")
    # A run loses the identity of its rules once rows are withdrawn from it.
    if not (source and source.manifest and source.request.identities.rules) or source.damaged_files():
        return None
    lists, before = source.result(RecommendResult), stored_config(source.request.config)
    is_same = lists.served == served and _shaping(before) == _shaping(context.config)
    return source if is_same and not lists.failed_lists else None


def _shaping(config: Config) -> list[object]:
    """Return the settings of the lists, less those that only say which items or pairs are forbidden."""
    rules = config.rules.model_dump(exclude={"blocked", "exclusions", "available_column", "listed_only"})
    return [rules, config.serve, config.lists]
