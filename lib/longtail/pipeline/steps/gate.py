"""The gate step checks the model and the lists, writes the manifest and the report, and goes live."""

from __future__ import annotations

import logging
import platform
from datetime import UTC, datetime
from importlib.metadata import distributions

from longtail.checks.lists import list_errors
from longtail.errors import GateRefusedError
from longtail.evaluation.outcomes import OUTCOMES_FILE
from longtail.lake.records import FORMAT, write_stored
from longtail.lake.results import (
    Alert,
    EvaluateResult,
    GateDecision,
    GateResult,
    IngestResult,
    Manifest,
    RecommendResult,
    SimilaritiesResult,
    TrainResult,
)
from longtail.outputs.output import RECOMMENDATIONS, outputs_of
from longtail.outputs.overlaps import remove_overlaps
from longtail.outputs.sizes import measure_output
from longtail.pipeline.context import Context
from longtail.pipeline.deliveries import held_lines
from longtail.pipeline.going_live import go_live
from longtail.pipeline.list_review import review_list
from longtail.pipeline.model_review import review_model
from longtail.pipeline.outcomes import measure_outcomes
from longtail.pipeline.previous import Previous
from longtail.pipeline.steps.recommend import wanted_model
from longtail.pipeline.tolerance import tolerating
from longtail.pipeline.unchanged import sizes_of_copies
from longtail.report.page import write_report

_RESULTS = (IngestResult, SimilaritiesResult, TrainResult, EvaluateResult, RecommendResult)
_PACKAGES = ("longtail", "pyspark", "pyarrow", "numpy", "numba", "scipy")
_log = logging.getLogger(__name__)


def gate(context: Context) -> GateResult:
    # A run that was killed just after its commit is not checked again.
    if context.lake.current() != context.run:
        _record(context, _decide(context))
    decision = context.run.decision
    for line in decision.warnings:
        _log.warning("Warning: %s", line)
    alerts = _alerts(decision)
    if not decision.accepted:
        reasons = ". ".join(alert.message for alert in alerts)
        raise GateRefusedError(f"run {context.run.name} is refused, and does not go live. {reasons}")
    return GateResult(committed=go_live(context), alerts=alerts)


def _decide(context: Context) -> GateDecision:
    run, previous = context.run, Previous.of(context)
    audited = [
        finding.model_copy(update={"name": f"{audit.label}: {finding.name}", "about": audit.label})
        for audit in run.audit.audits
        for finding in audit.checks
    ]
    if (source := context.reused("lists")) and source == context.previous_run:
        return GateDecision(
            accepted=True,
            forced=run.audit.forced,
            compared_with=source.name,
            checks=tuple(audited),
            sizes=sizes_of_copies(source.decision),
            held=held_lines(context.lake),
        )
    # The model comes first, since another one makes the lists again.
    of_models, wanted = review_model(context, previous), wanted_model(context)
    reviews = [review_list(context, output, previous) for output in outputs_of(run)]
    kept = {review.output.name: review.kept_from for review in reviews if review.kept_from}
    sizes = {review.output.name: review.size for review in reviews}
    for output in remove_overlaps(context.cluster, run, context.config.lists, kept):
        sizes[output.name] = measure_output(context.cluster, output, run, None)[0]
    return GateDecision(
        accepted=not any(review.is_missing and review.output == RECOMMENDATIONS for review in reviews),
        forced=run.audit.forced or any(review.is_overridden for review in reviews),
        compared_with=context.previous_run.name if context.previous_run else None,
        checks=(*audited, *of_models, *(finding for review in reviews for finding in review.findings)),
        sizes=sizes,
        held=held_lines(context.lake),
        kept_lists=kept,
        replaced_model=wanted if run.result(RecommendResult).served != wanted else None,
    )


def _record(context: Context, decision: GateDecision) -> None:
    lake, run = context.lake, context.run
    with tolerating("The outcomes of earlier lists were not measured"):
        if outcomes := measure_outcomes(context):
            write_stored(run.folder / OUTCOMES_FILE, outcomes)
    manifest = _manifest(context, decision)
    run.work.delete()
    run.folder.delete_drafts()
    if not context.command.replay:
        with tolerating("The report was not drawn"):
            write_report(lake, run, manifest)
    context.confirm_lease()
    write_stored(run.folder / "manifest.json", manifest)


def _alerts(decision: GateDecision) -> tuple[Alert, ...]:
    """Return an alert for each list that failed."""
    alerts = []
    for name in decision.sizes:
        failed = [
            finding
            for finding in decision.checks
            if finding.failed and (finding.subject, finding.about) == ("list", name)
        ]
        if failed:
            source = decision.kept_lists.get(name)
            served = f"keeps the rows of run {source}" if source else "has no earlier rows to keep"
            reasons = "; ".join(f"{finding.check}: {finding.figures}" for finding in failed)
            may_be_meant = all(finding.check != list_errors.id for finding in failed)
            advice = f". If that is meant, run again with --allow {name}" if may_be_meant else ""
            alerts.append(Alert(subject=name, message=f"{name} {served}, as it failed {reasons}{advice}"))
    return tuple(alerts)


def _manifest(context: Context, decision: GateDecision) -> Manifest:
    run = context.run
    request, data, lists = run.request, run.result(IngestResult), run.result(RecommendResult)
    counts = data.model_dump(
        include={"rows", "rejected", "guests", "returns", "orders", "ratings", "users", "items"}
    )
    places = {name: size.places for name, size in decision.sizes.items()}
    return Manifest(
        format=FORMAT,
        run=run.name,
        started=request.started,
        finished=datetime.now(UTC).replace(microsecond=0),
        served=lists.served,
        config=context.config.storable(),
        inputs=request.fingerprints,
        versions=_versions(),
        counts=counts | {name: places[name] for name in ("recommendations", "similar_items")},
        outputs=places,
        timings={kind.step: run.result(kind).seconds for kind in _RESULTS},
        gate=decision,
    )


def _versions() -> dict[str, str | None]:
    """A package that was shipped without its metadata, as Spark ships its own pyspark, has None."""
    found = {name: next((one.version for one in distributions(name=name)), None) for name in _PACKAGES}
    return {"python": platform.python_version(), **found}
