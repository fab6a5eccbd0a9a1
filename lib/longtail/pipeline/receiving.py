"""Receiving: tonight's files are stored and audited, and those that pass join the history."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from longtail.compute.cluster import Cluster
from longtail.config import Config
from longtail.errors import InputError
from longtail.history.ledger import Cause, Delivery, Ledger
from longtail.history.update import update_history
from longtail.history.version import HistoryVersion
from longtail.lake.results import Audit, Finding, NightAudit
from longtail.lake.runs import Lake, latest_date
from longtail.pipeline.auditing import Verdict, audit_deliveries
from longtail.readers.survey import InputFile

_PLAUSIBLE_GAP = timedelta(days=31)


@dataclass(frozen=True)
class Received:
    version: HistoryVersion
    """The history that tonight's run sees."""
    audit: NightAudit
    fingerprints: dict[str, str]
    """The hash of each named file's content."""


def receive(
    lake: Lake,
    cluster: Cluster,
    files: Sequence[InputFile],
    config: Config,
    *,
    day: date,
    until: date | None,
    force: bool,
    confirm_lease: Callable[[], None],
) -> Received:
    """Add the files to the history on the night of `day`. The run sees no event after `until`."""
    with Ledger.edit(lake.history, confirm_lease) as ledger:
        update = update_history(cluster, lake.history, ledger, files, config.input, day, lake.forgotten())
        if until and not force:
            _refuse_leap(lake, ledger, day)
        due = [delivery for delivery in ledger.in_state("waiting") if delivery.is_visible(until)]
        # Running a refused night again must not pass just because its files are known by now. With --force,
        # the user may be running it again on a later date.
        held = [] if due else [delivery for delivery in update.named if delivery.state == "held"]
        night = max((delivery.night for delivery in held), default=day) if force else day
        again = [delivery for delivery in held if delivery.night == night]
        replaces = config.input.history == "replace" and bool(files)
        chosen = _chosen(ledger, update.named, [*due, *again], replaces)
        version = HistoryVersion.of(lake.history, ledger, chosen, until, config.history)
        if not version.rows:
            source = files[0].name if files else lake.root
            raise InputError(f"{source}: has no usable ratings" + (f" up to {until}" if until else ""))
        verdicts = audit_deliveries(cluster, lake, ledger, due, config.gate, chosen if replaces else None)
        audit = _apply(ledger, verdicts, again, day)
        if replaces and not audit.refused:
            ledger.replace_with({delivery.number for delivery in chosen}, day)
    return Received(version, audit, update.fingerprints)


def _apply(
    ledger: Ledger, verdicts: Sequence[Verdict], held_before: Sequence[Delivery], day: date
) -> NightAudit:
    """Accept or hold each audited delivery. Those `held_before` on this date fail again."""
    found = {
        delivery.number: (Finding(name="held", passed=False, figures=delivery.reason),)
        for delivery in held_before
    }
    for verdict in verdicts:
        delivery, found[verdict.number] = ledger[verdict.number], verdict.findings
        delivery.night, delivery.new_rows, delivery.profile = day, verdict.new_rows, verdict.profile
        (delivery.hold if verdict.is_held else delivery.accept)(Cause.AUDIT, verdict.reason)
    audits = (
        Audit(deliveries=(number,), label=ledger[number].label, checks=findings)
        for number, findings in found.items()
        if findings
    )
    return NightAudit(audits=tuple(audits))


def _chosen(
    ledger: Ledger, named: Sequence[Delivery], tonight: Sequence[Delivery], replaces: bool
) -> list[Delivery]:
    """Return the deliveries that the run would see if tonight's pass their audit."""
    if replaces:
        left_out = [delivery for delivery in named if delivery.state == "held" and delivery not in tonight]
        usable = [delivery for delivery in named if delivery.state != "dropped" or delivery.is_replaced]
        # While the newest delivery is held, the one before it stands in.
        chosen = [delivery for delivery in usable if delivery not in left_out] + (
            ledger.in_state("accepted") if left_out else []
        )
    else:
        chosen = [*ledger.in_state("accepted"), *tonight]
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
            "check the date, or give --force if it is meant"
        )
