"""Receiving: tonight's files are stored and audited, and those that pass join the history."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from longtail.errors import InputError
from longtail.history.ledger import Cause, Delivery, Ledger
from longtail.history.update import Update, drop_corrected, update_history
from longtail.history.version import HistoryVersion
from longtail.lake.results import Alert, Audit, NightAudit
from longtail.lake.runs import Lake, latest_date
from longtail.pipeline.auditing import audit_deliveries, audit_replacement
from longtail.pipeline.context import Night
from longtail.pipeline.deliveries import advice, warn_of_rows_left_out
from longtail.readers.survey import InputFile

_PLAUSIBLE_GAP = timedelta(days=31)
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Received:
    version: HistoryVersion
    """The history that tonight's run sees. What is held is not in it."""
    audit: NightAudit
    fingerprints: dict[str, str]
    """The hash of each named file's content."""


def receive(night: Night, files: Sequence[InputFile], day: date, until: date | None) -> Received:
    """Add the files to the history on the night of `day`. The run sees no event after `until`."""
    lake, config = night.lake, night.config
    with Ledger.edit(lake.history, night.confirm_lease) as ledger:
        settled = ledger.feedback, ledger.feedback_settings, ledger.readings
        update = update_history(
            night.cluster, lake.history, ledger, files, config.input, day, lake.forgotten()
        )
        if until and not night.command.overrides("date"):
            _refuse_leap(lake, ledger, day)
        # A preview decides on a copy. Its deliveries are stored, and wait for `promote` or a real night.
        decided = ledger.model_copy(deep=True) if night.command.preview else ledger
        audit, chosen = _decide(night, decided, update, day, until)
        version = HistoryVersion.of(lake.history, decided, chosen, until, config.history)
        if not version.rows:
            source = files[0].name if files else lake.root
            raise InputError(f"{source}: has no usable ratings" + (f" up to {until}" if until else ""))
        if night.command.preview:
            for delivery in update.new:
                audited = decided[delivery.number]
                delivery.new_rows, delivery.profile = audited.new_rows, audited.profile
                delivery.preview()
            if settled[0]:
                ledger.feedback, ledger.feedback_settings, ledger.readings = settled
    return Received(version, audit, update.fingerprints)


def _decide(
    night: Night, ledger: Ledger, update: Update, day: date, until: date | None
) -> tuple[NightAudit, list[Delivery]]:
    """Accept or hold the deliveries that are due. Return their audit, and those that the run sees."""
    named = [ledger[delivery.number] for delivery in update.named]
    replaces = night.config.input.history == "replace" and bool(named)
    due = [
        delivery for delivery in ledger.in_state("waiting") if delivery.counts and delivery.is_visible(until)
    ]
    replacement = _replacement(ledger, named) if replaces else None
    audits = []
    for verdict in audit_deliveries(night.cluster, night.lake, ledger, due, night.config.gate, replacement):
        delivery = ledger[verdict.number]
        delivery.night, delivery.new_rows, delivery.profile = day, verdict.new_rows, verdict.profile
        (delivery.hold if verdict.is_held else delivery.accept)(Cause.AUDIT, verdict.reason)
        if verdict.findings:
            audits.append(Audit(deliveries=(delivery.number,), label=delivery.label, checks=verdict.findings))
    drop_corrected(ledger, [ledger[delivery.number] for delivery in update.new])
    for delivery in due:
        warn_of_rows_left_out(night.lake, delivery)

    # Running a night again must not pass in silence just because its files are known by now.
    held = [d for d in ledger.in_state("held") if d.night == day and d.cause in (Cause.AUDIT, Cause.DOUBT)]
    if is_forced := bool(held) and night.command.overrides("deliveries"):
        for delivery in held:
            _log.warning("Overridden: %s: %s", delivery.label, delivery.reason)
            delivery.accept(Cause.FORCE, f"overridden: {delivery.reason}")
    alerts = tuple(
        Alert(
            subject="deliveries",
            message=f"{d.label} is held: {d.reason}. {advice(night.lake, [d])}",
            delivery=d.number,
        )
        for d in held
        if not is_forced
    )
    audits = [audit for audit in audits if ledger[audit.deliveries[0]].state != "dropped"]
    chosen = _replacement(ledger, named) if replaces else ledger.in_state("accepted")
    if replaces and not due and (alert := _large_loss(night, ledger, chosen)):
        alerts, chosen = (*alerts, alert), ledger.in_state("accepted")
    elif replaces:
        ledger.replace_with({delivery.number for delivery in chosen}, day)
    return NightAudit(audits=tuple(audits), forced=is_forced, alerts=alerts), chosen


def _large_loss(night: Night, ledger: Ledger, replacement: Sequence[Delivery]) -> Alert | None:
    """Files that have only gone leave no delivery to hold, so the history stays as it is."""
    findings = audit_replacement(night.cluster, night.lake, ledger, replacement, night.config.gate)
    if not (reason := "; ".join(finding.line for finding in findings if finding.failed)):
        return None
    if night.command.overrides("deliveries"):
        _log.warning("Overridden: %s", reason)
        return None
    message = f"tonight's files did not replace the history: {reason}"
    return Alert(subject="deliveries", message=f"{message}. If that is meant, give --allow deliveries")


def _replacement(ledger: Ledger, named: Sequence[Delivery]) -> list[Delivery]:
    """Return the deliveries that are the whole history under `input.history=replace`."""
    chosen = [delivery for delivery in named if delivery.counts or delivery.is_replaced]
    if any(delivery.state == "held" for delivery in named):
        # While the newest delivery is held, the one before it stands in.
        chosen += ledger.in_state("accepted")
    return [ledger[number] for number in sorted({delivery.number for delivery in chosen})]


def _refuse_leap(lake: Lake, ledger: Ledger, day: date) -> None:
    """A mistyped year or month would go live, and make backfills of all the nights up to it."""
    live = lake.current()
    if not live or day >= latest_date() - timedelta(days=3):
        return
    days = [
        datetime.fromtimestamp(delivery.last / 1000, UTC).date() if delivery.timed else delivery.day
        for delivery in ledger.deliveries
    ]
    if any(days) and day - (newest := max(live.date, *filter(None, days))) > _PLAUSIBLE_GAP:
        raise InputError(
            f"--date {day} is {(day - newest).days} days after the live run and the newest event; "
            "check the date, or give --allow date if it is meant"
        )
