"""A night on which nothing has changed copies the previous run's lists, and needs no Spark."""

from typing import Any

from longtail.lake.results import GateDecision, IngestResult, OutputSize, RecommendResult
from longtail.lake.runs import Run
from longtail.outputs.output import outputs_of
from longtail.outputs.vectors import ITEM_VECTORS, USER_VECTORS

SERVING_STATE = ("rules.arrow", "excluded", "lists", "serve")
"""The parts of a run's state that follow from the rules and the lists' settings, and not from the fit."""
_SERVING_COUNTS = {"servable_items", "blocked_items", "exclusions", "unlisted_items", "unlisted_share"}


def copy_serving(source: Run, run: Run) -> dict[str, Any]:
    """Copy what `prepare_serving` would store, and return what it would."""
    for name in SERVING_STATE:
        (source.state / name).copy_to(run.state / name)
    return source.result(IngestResult).model_dump(include=_SERVING_COUNTS)


def copy_lists(source: Run, run: Run) -> RecommendResult:
    for path in (*(output.path for output in outputs_of(source)), ITEM_VECTORS, USER_VECTORS):
        (source.folder / path).copy_to(run.folder / path)
    return source.result(RecommendResult).model_copy(update={"reused_from": source.name})


def sizes_of_copies(decision: GateDecision) -> dict[str, OutputSize]:
    return {name: size.model_copy(update={"changed": 0}) for name, size in decision.sizes.items()}
