"""The gate step checks the run, writes its manifest and report, and makes it live."""

from __future__ import annotations

import platform
from datetime import UTC, datetime
from importlib.metadata import distributions

from longtail.errors import GateRefusedError
from longtail.evaluation.gate import Checks, Figures, run_checks
from longtail.evaluation.outcomes import OUTCOMES_FILE
from longtail.history.ledger import Cause
from longtail.lake.results import (
    EvaluateResult,
    GateDecision,
    GateResult,
    IngestResult,
    Manifest,
    RecommendResult,
    SimilaritiesResult,
    TrainResult,
)
from longtail.lake.runs import FORMAT, write_stored
from longtail.pipeline.context import Context
from longtail.pipeline.deliveries import advice, held_lines, hold, what_stays_live
from longtail.pipeline.figures import collect_figures
from longtail.pipeline.going_live import go_live
from longtail.pipeline.outcomes import measure_outcomes
from longtail.report.page import write_report

_RESULTS = (IngestResult, SimilaritiesResult, TrainResult, EvaluateResult, RecommendResult)
_PACKAGES = ("longtail", "pyspark", "pyarrow", "numpy", "numba", "scipy")


def gate(context: Context) -> GateResult:
    # A run that was killed just after its commit is not checked again.
    if context.lake.current() != context.run:
        _decide(context)
    return GateResult(committed=go_live(context))


def _decide(context: Context) -> None:
    lake, run, before = context.lake, context.run, context.previous_run
    figures, recent, is_deliberate = collect_figures(context)
    checks = run_checks(figures, recent, context.config.gate)
    failed = [check for check in checks.all if check.failed]
    accepted, held = not failed or context.command.force, []
    if not accepted and before and _blames_the_data(checks, figures, recent):
        reason = f"the gate refused run {run.name} for {', '.join(check.name for check in failed)}"
        held = hold(lake, run, before, Cause.GATE, reason, context.confirm_lease)
    audited = [
        check.model_copy(update={"name": f"{audit.label}: {check.name}"})
        for audit in run.audit.audits
        for check in audit.checks
    ]
    decision = GateDecision(
        accepted=accepted,
        forced=accepted and (bool(failed) or run.audit.forced),
        compared_with=before.name if before else None,
        checks=(*audited, *checks.all),
        sizes=figures.sizes,
        deliberate=is_deliberate,
        held=held_lines(lake),
    )
    if outcomes := measure_outcomes(context):
        write_stored(run.folder / OUTCOMES_FILE, outcomes)
    manifest = _manifest(context, decision)
    run.work.delete()
    run.folder.delete_drafts()
    write_report(lake, run, manifest)
    write_stored(run.folder / "manifest.json", manifest)
    if not accepted:
        reasons = "; ".join(f"{check.name}: {check.figures}" for check in failed)
        mend = (
            "No delivery is held. Mend the items file, the rules or the settings, "
            "or give --force if it is meant"
        )
        if held:
            mend = f"Held is {', '.join(one.label for one in held)}. {advice(lake, held)}"
        raise GateRefusedError(
            f"the gate refused run {run.name}, so {what_stays_live(lake)}. {reasons}. {mend}"
        )


def _blames_the_data(checks: Checks, run: Figures, recent: list[Figures]) -> bool:
    """The main lists shrink because of the events only if as many items may be served as before."""
    if any(check.failed for check in checks.data):
        return True
    is_catalogue_steady = bool(recent) and (run.servable_items or 0) >= 0.95 * (recent[0].servable_items or 0)
    main_failed = any(check.failed and check.name.startswith("recommendations") for check in checks.lists)
    return main_failed and is_catalogue_steady and not any(check.failed for check in checks.catalogue)


def _manifest(context: Context, decision: GateDecision) -> Manifest:
    run = context.run
    request, data, lists = run.request, run.result(IngestResult), run.result(RecommendResult)
    counts = data.model_dump(
        include={"rows", "rejected", "guests", "returns", "orders", "ratings", "users", "items"}
    )
    return Manifest(
        format=FORMAT,
        run=run.name,
        started=request.started,
        finished=datetime.now(UTC).replace(microsecond=0),
        served=lists.served,
        config=context.config.storable(),
        inputs=request.fingerprints,
        versions=_versions(),
        counts=counts | {"recommendations": lists.rows, "similar_items": run.result(SimilaritiesResult).rows},
        outputs={name: size.places for name, size in decision.sizes.items()},
        timings={kind.step: run.result(kind).seconds for kind in _RESULTS},
        gate=decision,
    )


def _versions() -> dict[str, str | None]:
    """A package that was shipped without its metadata, as Spark ships its own pyspark, has None."""
    found = {name: next((one.version for one in distributions(name=name)), None) for name in _PACKAGES}
    return {"python": platform.python_version(), **found}
