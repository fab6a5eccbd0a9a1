"""Opening a run: it gets its name, its version of the history and its identities."""

from __future__ import annotations

from datetime import UTC, date, datetime

from longtail.history.version import HistoryVersion
from longtail.lake.inventory import INVENTORY_FILE
from longtail.lake.records import read_stored, write_stored
from longtail.lake.results import NightAudit, RunRequest
from longtail.lake.runs import Run
from longtail.pipeline.context import HISTORY_FILE, Night
from longtail.pipeline.inputs import Inputs
from longtail.pipeline.receiving import Received
from longtail.pipeline.reuse import identities_of
from longtail.pipeline.rule_files import BAN_ROLES
from longtail.pipeline.vanishing import count_conf_files


def dates_of(night: Night, origin: Run | None) -> tuple[date, date | None]:
    """Return the date that names tonight's run, and the last day whose events it sees, or None for all."""
    if day := night.command.day:
        version = read_stored(origin.folder / HISTORY_FILE, HistoryVersion) if origin else None
        return day, version.until if version else day
    if origin:
        # After a rollback the settings are the live run's, but time has not gone back.
        runs = [run for run, request in night.lake.requests().items() if not request.preview]
        newest = max([origin, *runs, night.lake.pointed_at() or origin], key=lambda run: run.order)
        version = read_stored(newest.folder / HISTORY_FILE, HistoryVersion)
        return newest.date, version.until if version else newest.date
    today, live = datetime.now(UTC).date(), night.lake.current()
    return max(today, live.date if live and live.order[0] else today), None


def open_run(night: Night, day: date, received: Received, inputs: Inputs, origin: Run | None) -> Run:
    """Return tonight's run. The same date, data and settings as last time mean the same run."""
    lake = night.lake
    findings = (*received.audit.audits, *inputs.audit.audits)
    audit = NightAudit(
        audits=findings,
        forced=received.audit.forced or any(check.is_excused for found in findings for check in found.checks),
        alerts=(*received.audit.alerts, *inputs.audit.alerts),
    )
    identity, identities = identities_of(received.version, inputs, night.config)
    if run := _same_run(night, day, identity):
        if run.audit.alerts != audit.alerts:
            write_stored(run.folder / "audit.json", audit)
        if run.request.preview and not night.command.preview:
            # The real night takes its preview over, and checks it against what is live now.
            request = run.request.model_copy(update={"preview": False})
            for name in ("steps/gate.json", INVENTORY_FILE, "manifest.json"):
                (run.folder / name).delete()
            write_stored(run.folder / "request.json", request)
        return run
    run = lake.new_run(day)
    write_stored(run.folder / HISTORY_FILE, received.version)
    write_stored(run.folder / "audit.json", audit)
    known = origin.request.fingerprints if origin else {}
    request = RunRequest(
        number=max((other.number for other in lake.requests().values()), default=0) + 1,
        started=datetime.now(UTC).replace(microsecond=0),
        config=night.config.storable(),
        items=inputs.sources.get("items"),
        users=inputs.sources.get("users"),
        rule_files={role: inputs.sources[role] for role in BAN_ROLES if role in inputs.sources},
        fingerprints=known | received.fingerprints | inputs.fingerprints,
        identity=identity,
        identities=identities,
        conf_files=origin.request.conf_files if origin else count_conf_files(night.command),
        preview=night.command.preview,
    )
    write_stored(run.folder / "request.json", request)
    return run


def _same_run(night: Night, day: date, identity: str) -> Run | None:
    """Return the run that this very night made before, unless it is damaged or is to be decided anew."""
    lake, command = night.lake, night.command
    latest, live = lake.latest(day), lake.current()
    candidates = [lake.latest(day, previews=True)]
    if not command.preview:
        is_settled = live and live.date == day and latest and latest.accepted
        candidates = [live if is_settled else None, latest, *candidates]
    for run in filter(None, candidates):
        if run.request.identity != identity or (command.preview and not run.request.preview):
            continue
        has_other_limits = run.request.config["gate"] != night.config.storable()["gate"]
        is_retried = any(
            has_other_limits or command.overrides(alert.subject) for alert in run.alerts_of_steps
        )
        has_lost_its_place = run.step("gate") and not (live or run.request.preview)
        if not (is_retried or has_lost_its_place or run.damaged_files()):
            return run
    return None
