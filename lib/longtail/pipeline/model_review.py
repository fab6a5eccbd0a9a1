"""Checking the served model, and serving the next best one if it fails."""

from __future__ import annotations

import logging
from dataclasses import replace

from longtail.checks.registry import judge
from longtail.checks.subjects import ServedModel
from longtail.lake.results import EvaluateResult, Finding, RecommendResult
from longtail.pipeline.context import Context
from longtail.pipeline.previous import Previous
from longtail.pipeline.steps.recommend import recommend
from longtail.pipeline.tolerance import tolerating

_log = logging.getLogger(__name__)


def review_model(context: Context, previous: Previous | None) -> list[Finding]:
    """Make the lists again with the next best model until one passes. Return what was found about each."""
    run = context.run
    findings: list[Finding] = []
    evaluation = run.result(EvaluateResult)
    # A comparison that is carried forward from format 2 has no ranking.
    untried = list(evaluation.ranking) or ["popular"]
    while True:
        lists = run.result(RecommendResult)
        found = judge(_subject(context, lists, previous), context.config.gate)
        untried = [name for name in untried if name != lists.served]
        if not (untried and any(finding.failed for finding in found)):
            return findings + found
        findings += found
        _log.info("%s is served in place of %s, so the lists are made again", untried[0], lists.served)
        result = recommend(context, untried[0]).model_copy(update={"seconds": lists.seconds})
        context.confirm_lease()
        run.finish_step(result)


def _subject(context: Context, lists: RecommendResult, previous: Previous | None) -> ServedModel:
    name = lists.served
    model = ServedModel(
        name=name,
        details=context.run.result(EvaluateResult).details.get(name),
        is_pinned=context.config.serve.model == name,
        non_finite=lists.non_finite,
        places=lists.rows,
        own_places=lists.model_rows,
    )
    if previous:
        with tolerating(f"The model was not compared with run {previous.run.name}"):
            model = replace(model, was_replaced=previous.run.decision.replaced_model == name)
            if (then := previous.run.result(RecommendResult)).served == name:
                model = replace(
                    model,
                    earlier_details=previous.run.result(EvaluateResult).details.get(name),
                    earlier_own_places=round(then.model_rows * previous.share_left)
                    if previous.is_comparable
                    else None,
                )
    return model
