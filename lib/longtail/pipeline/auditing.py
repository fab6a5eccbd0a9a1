"""Auditing tonight's deliveries before they join the history."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from datetime import date

from longtail.config import Config
from longtail.history.audit import RECENT, Limits, Profile, check_correction, check_profile, check_volume
from longtail.history.claims import Claims, replay
from longtail.history.ledger import Cause, Delivery, Ledger
from longtail.lake.results import Audit, Check, NightAudit
from longtail.lake.runs import Lake
from longtail.pipeline.profiling import profile_of, sample_events


def audit_night(
    lake: Lake,
    ledger: Ledger,
    due: Sequence[Delivery],
    held_before: Sequence[Delivery],
    night: date,
    config: Config,
) -> NightAudit:
    """Accept or hold each delivery that is `due`. Those `held_before` on this date fail again."""
    assert ledger.feedback
    audits = [_audit(one, [Check(name="held", passed=False, figures=one.reason)]) for one in held_before]
    accepted, live_run = ledger.in_state("accepted"), lake.current()
    limits = Limits(config.gate.min_new_volume, config.gate.standard_errors)
    recent: list[Profile] = [one.profile for one in accepted if one.profile][-RECENT:]
    live = replay(lake.history, ledger, accepted if due else ())
    for delivery in due:
        claims = Claims.load(lake.history, delivery)
        added, removed = claims.keeps - live, claims.removes & live
        delivery.night, delivery.new_rows = night, 0 if delivery.read_again else len(added)
        checks = []
        # A first night has nothing to be compared with. Its last deliveries are the measure for the next.
        if delivery.new_rows and (accepted or delivery in due[-RECENT:]):
            events = sample_events(lake.history, ledger, added)
            delivery.profile = profile_of(events, ledger.feedback.explicit, live_run)
            checks += check_profile(delivery.profile, recent, limits) if accepted else []
        if delivery.revises and not delivery.read_again and len(removed):
            checks.append(check_correction(len(removed), len(added), ledger[delivery.revises].rows))
        if checks and config.gate.enabled:
            audits.append(_audit(delivery, checks))
        if not (config.gate.enabled and any(check.failed for check in checks)):
            live = (live - removed) | added
    if accepted and config.gate.enabled and (fresh := [one for one in due if _is_fresh(one, ledger, night)]):
        check = check_volume(
            sum(one.new_rows or 0 for one in fresh), _usual_volumes(accepted, ledger), limits
        )
        numbers, label = tuple(one.number for one in fresh), ", ".join(one.label for one in fresh)
        audits.append(Audit(deliveries=numbers, label=label, checks=(check,)))
    for delivery in due:
        failed = [
            c for audit in audits if delivery.number in audit.deliveries for c in audit.checks if c.failed
        ]
        if failed:
            delivery.hold(Cause.AUDIT, "; ".join(f"{c.name}: {c.figures}" for c in failed))
        else:
            delivery.accept(Cause.AUDIT)
    return NightAudit(audits=tuple(audits))


def _audit(delivery: Delivery, checks: Sequence[Check]) -> Audit:
    return Audit(deliveries=(delivery.number,), label=delivery.label, checks=tuple(checks))


def _brings_new_period(delivery: Delivery, ledger: Ledger) -> bool:
    """A correction or a repacked file may have any number of new rows."""
    is_correction = (
        delivery.revises and delivery.last <= ledger[delivery.revises].last and not delivery.builds_on
    )
    return not is_correction and bool(delivery.new_rows or not delivery.rows)


def _is_fresh(delivery: Delivery, ledger: Ledger, night: date) -> bool:
    """Only a new date counts as a night: a second file of one day, or a late one, may be of any size."""
    earlier = [one for one in ledger.in_state("accepted") if one.number < delivery.number]
    if delivery.day:
        is_late = any(one.day and one.day >= delivery.day for one in earlier)
    else:
        is_late = delivery.is_timed and any(delivery.last < one.middle for one in earlier)
    return _brings_new_period(delivery, ledger) and not is_late and all(one.night < night for one in earlier)


def _usual_volumes(accepted: Sequence[Delivery], ledger: Ledger) -> list[int]:
    """Return the new rows of recent days. The first is left out, as it may hold years of history."""
    volumes: Counter[date] = Counter()
    for delivery in accepted:
        if delivery.new_rows and _brings_new_period(delivery, ledger):
            volumes[delivery.day or delivery.night] += delivery.new_rows
    return [volumes[day] for day in sorted(volumes)][1:][-RECENT:]
