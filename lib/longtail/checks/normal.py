"""How one `accept` makes a lasting change the new normal of a feed."""

from dataclasses import replace

from longtail.checks.registry import CHECKS, GateSettings, judge
from longtail.checks.subjects import NewDelivery
from longtail.lake.results import Finding


def judge_delivery(delivery: NewDelivery, settings: GateSettings) -> list[Finding]:
    """Make every check on a delivery. One that a person overrode in the feed's past is made more kindly.

    Say that a feed's ratings turn into likes on Monday, which is held for `stuck_values` and accepted.
    Tuesday's delivery fails in the same way as the one before it, and that is only a warning. A later one is
    held only if it also fails against the deliveries since Monday. All other checks go on as before.
    """
    return [_after_overrides(finding, delivery, settings) for finding in judge(delivery, settings)]


def _after_overrides(finding: Finding, delivery: NewDelivery, settings: GateSettings) -> Finding:
    overridden = [place for place, profile in enumerate(delivery.past) if finding.check in profile.failed]
    if not (finding.failed and overridden):
        return finding
    checks = [check for check in CHECKS if check.id == finding.check]
    since = replace(delivery, past=delivery.past[overridden[0] :])
    continues = overridden[-1] == len(delivery.past) - 1
    if continues or not any(again.failed for again in judge(since, settings, checks)):
        return finding.excused()
    return finding
