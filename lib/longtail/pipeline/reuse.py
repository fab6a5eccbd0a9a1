"""Deciding, once a night, what a run takes over from other runs. The run stores each decision and its reason.

A run's identities are hashes of all that a part of the work depends on. Another run with the same hash has
done the same work.
"""

from __future__ import annotations

import hashlib
import json

import pyarrow as pa

from longtail.config import Config, stored_config
from longtail.dataset.ratings import Ratings
from longtail.dataset.user_rows import knows_all
from longtail.evaluation.outcomes import have_fallen, outcomes_up_to
from longtail.history.ledger import Ledger
from longtail.history.version import HistoryVersion
from longtail.lake.records import FORMAT
from longtail.lake.results import EvaluateResult, Identities, Part, Reuse
from longtail.lake.runs import Run
from longtail.outputs.named import named_lists
from longtail.outputs.output import RECOMMENDATIONS
from longtail.pipeline.context import Context, history_of
from longtail.pipeline.inputs import Inputs

_OUTCOME_NIGHTS = 14


def identities_of(version: HistoryVersion, inputs: Inputs, config: Config) -> tuple[str, Identities]:
    """Return the identity of a whole run, and those of its parts."""
    # Another format's models may have been fitted in another way.
    fit = _hashed(FORMAT, version.digest, inputs.fit_fingerprint, config.fit_depends_on())
    files = list(inputs.fingerprints.values())
    return _hashed(fit, files, version.deliveries, config.results_depend_on()), Identities(
        fit=fit,
        comparison=_hashed(FORMAT, config.evaluation_depends_on()),
        rules=_hashed(files, config.model_dump(mode="json", include={"similarities", "rules"})),
    )


def decide_reuse(context: Context, listed_users: pa.Array) -> dict[Part, Reuse]:
    own = context.run.request.identities
    same_fit = [
        run
        for run, request in reversed(context.lake.requests().items())
        if run != context.run and request.identities.fit == own.fit and not run.damaged_files()
    ]
    same_fit.sort(key=lambda run: run != context.previous_run)
    fit, comparison = _fit(context, same_fit, listed_users), _comparison(context, same_fit)
    return {
        "fit": fit,
        "similarities": _similarities(context, fit),
        "comparison": comparison,
        "lists": _lists(context, fit, comparison),
    }


def _fit(context: Context, same_fit: list[Run], listed_users: pa.Array) -> Reuse:
    """Decide about the blocks of ratings, and the models that were fitted on them."""
    source = next((run for step in ("train", "ingest") for run in same_fit if run.step(step)), None)
    if source and knows_all(Ratings.of(source), listed_users):
        return Reuse(source=source.name, reason="the events, features and models' settings are the same")
    if source:
        return Reuse(reason="the users file or the exclusions name new users")
    if not (previous := context.previous_run):
        return Reuse(reason="there is no previous run")
    if history_of(previous).digest != history_of(context.run).digest:
        return Reuse(reason="the events have changed")
    return Reuse(reason="the features or the models' settings have changed")


def _similarities(context: Context, fit: Reuse) -> Reuse:
    if not fit.source:
        return fit
    source = context.lake.run(fit.source)
    if source.request.identities.rules != context.run.request.identities.rules:
        return Reuse(reason="the rules, their files or the settings of the similarities have changed")
    if not source.step("similarities"):
        return Reuse(reason=f"run {source.name} has not found them")
    return Reuse(source=source.name, reason="the fit and the rules are the same")


def _comparison(context: Context, same_fit: list[Run]) -> Reuse:
    """The comparison of the models holds for some days, and the blend's ranker with it."""
    run, previous, settings = context.run, context.previous_run, context.config.train
    wanted = run.request.identities.comparison
    for other in same_fit:
        if other.request.identities.comparison == wanted and other.step("evaluate"):
            return Reuse(source=other.name, reason="the events and the settings are the same")
    if not previous:
        return Reuse(reason="there is no previous run")
    result = previous.result(EvaluateResult)
    if previous.request.identities.comparison != wanted or not result.measured:
        return Reuse(reason="the settings of the models or of the evaluation have changed")
    if bool(previous.request.items) != bool(run.request.items):
        return Reuse(reason="an items file was added or left out")
    if (days := (run.date - result.measured).days) >= settings.compare_every_days:
        return Reuse(reason=f"the last one is {days} days old")
    if have_fallen(outcomes_up_to(context.lake, previous, _OUTCOME_NIGHTS), RECOMMENDATIONS.name):
        return Reuse(reason="the outcomes have fallen")
    changed = _rows_changed_since(context, previous, result) / history_of(run).rows
    reason = f"{changed:.0%} of the history has changed since {result.measured}"
    return Reuse(source=previous.name if changed <= settings.compare_after_growth else None, reason=reason)


def _rows_changed_since(context: Context, previous: Run, comparison: EvaluateResult) -> int:
    ledger, version = Ledger.load(context.lake.history), history_of(context.run)
    then, now = set(comparison.deliveries), set(version.deliveries)
    added = sum(ledger[number].new_rows or 0 for number in now - then)
    dropped = sum(ledger[number].new_rows or 0 for number in then - now if not ledger[number].is_replaced)
    return added + dropped + max(history_of(previous).rows - version.rows, 0)


def _lists(context: Context, fit: Reuse, comparison: Reuse) -> Reuse:
    previous, config = context.previous_run, context.config
    if not fit.source:
        return fit
    if not previous or not previous.name == fit.source == comparison.source:
        return Reuse(reason="the previous run has other models")
    if stored_config(previous.request.config).results_depend_on() != config.results_depend_on():
        return Reuse(reason="the settings have changed")
    if previous.request.identities.rules != context.run.request.identities.rules:
        return Reuse(reason="the items, the users or the rules' files have changed")
    if previous.alerts_of_steps or previous.decision.replaced_model:
        return Reuse(reason="a list or the model of the previous run failed")
    if context.command.replay:
        return Reuse(reason="a replayed night makes lists for other users")
    if name := next((named.name for named in named_lists(config.lists) if named.follows_the_date), None):
        return Reuse(reason=f"lists.{name} moves with the date")
    return Reuse(source=previous.name, reason="nothing has changed")


def _hashed(*essence: object) -> str:
    return hashlib.sha256(json.dumps(essence, sort_keys=True).encode()).hexdigest()[:32]
