"""Auditing tonight's deliveries before they join the history. Nothing here writes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from longtail.checks.familiarity import with_familiarity
from longtail.checks.normal import judge_delivery
from longtail.checks.profiling import count_copies, describe, sample_events, shares_left
from longtail.checks.registry import GateSettings, judge
from longtail.checks.subjects import NewDelivery, Removal
from longtail.compute.cluster import Cluster
from longtail.history.claims import Claims, Selection
from longtail.history.ledger import Delivery, Ledger, Part
from longtail.history.profile import Profile
from longtail.history.replay import replay
from longtail.lake.results import Finding
from longtail.lake.runs import Lake
from longtail.outputs.lookup import Lookup
from longtail.pipeline.tolerance import tolerating
from longtail.times import NO_TIME

RECENT = 28
"""A delivery is compared with this many of the accepted ones before it."""

_REMOVAL_WORTH_COUNTING = 0.01
"""Counting lost users and pairs reads the whole history, so it is done from this share of rows on."""


@dataclass(frozen=True)
class Verdict:
    number: int
    new_rows: int
    profile: Profile | None = None
    findings: tuple[Finding, ...] = ()

    @property
    def is_held(self) -> bool:
        return any(finding.failed for finding in self.findings)

    @property
    def reason(self) -> str:
        return "; ".join(finding.line for finding in self.findings if finding.failed)


def audit_deliveries(
    cluster: Cluster,
    lake: Lake,
    ledger: Ledger,
    due: Sequence[Delivery],
    settings: GateSettings,
    replacement: Sequence[Delivery] | None = None,
) -> list[Verdict]:
    """Judge each delivery that is `due`, in order, as if those before it that pass had joined the history.

    `replacement` holds the deliveries that are to be the whole history, as `input.history=replace` asks.
    """
    if not due:
        return []
    accepted, measurer = ledger.in_state("accepted"), _Measurer(cluster, lake, ledger)
    pasts = [(delivery.feed, delivery.profile) for delivery in accepted if delivery.profile]
    history = replay(lake.history, ledger, accepted)
    replaced = measurer.replacing(history, replacement) if replacement else None
    verdicts = []
    for position, delivery in enumerate(due):
        claims = Claims.load(lake.history, delivery)
        added, after = claims.keeps - history, (history - claims.removes) | claims.keeps
        verdict = Verdict(delivery.number, 0 if delivery.read_again else len(added))
        # A first night may bring years of files. Its last ones are the measure for the next night.
        if not delivery.read_again and (accepted or position >= len(due) - RECENT):
            past = [profile for feed, profile in pasts if feed == delivery.feed][-RECENT:]
            other_feeds = [profile for feed, profile in pasts if feed != delivery.feed][-RECENT:]
            removal = replaced or measurer.removal(history, after, delivery.first)
            profile = measurer.profile(added, claims.keeps)
            findings = judge_delivery(NewDelivery(profile, past, other_feeds, bool(removal)), settings)
            # Each removal takes more away, so one that was accepted does not excuse the next.
            findings += judge(replace(removal, past=past), settings) if removal else []
            profile = _to_remember(profile, removal, findings)
            verdict = replace(verdict, profile=profile, findings=tuple(findings))
        verdicts.append(verdict)
        if not verdict.is_held:
            history = after
            pasts += [(delivery.feed, verdict.profile)] if verdict.profile else []
    if not accepted and all(verdict.is_held for verdict in verdicts):
        # There are no good lists to protect yet, and holding everything would leave none at all.
        return [replace(v, findings=tuple(finding.excused() for finding in v.findings)) for v in verdicts]
    return verdicts


def audit_replacement(
    cluster: Cluster, lake: Lake, ledger: Ledger, replacement: Sequence[Delivery], settings: GateSettings
) -> list[Finding]:
    """Judge making these deliveries the whole history, on a night when files have gone and none is new."""
    accepted = ledger.in_state("accepted")
    if {delivery.number for delivery in accepted} <= {delivery.number for delivery in replacement}:
        return []
    removal = _Measurer(cluster, lake, ledger).replacing(replay(lake.history, ledger, accepted), replacement)
    return judge(removal, settings) if removal else []


def _to_remember(profile: Profile, removal: Removal | None, findings: Sequence[Finding]) -> Profile:
    failed = tuple(finding.check for finding in findings if finding.failed or finding.is_excused)
    profile = profile.model_copy(
        update={"failed": failed, "users_left": removal.users_left if removal else 1}
    )
    # The live model has learned from rows that are only restated, and foresees them better than any news.
    if removal and 2 * removal.removed > (profile.new_rows or 0):
        return profile.model_copy(update={"predictability": None})
    return profile


@dataclass(frozen=True)
class _Measurer:
    cluster: Cluster
    lake: Lake
    ledger: Ledger

    @cached_property
    def _parts(self) -> dict[str, Part]:
        return self.ledger.parts

    @cached_property
    def _live(self) -> Lookup | None:
        return Lookup(run) if (run := self.lake.current()) else None

    def _parts_of(self, rows: Selection) -> list[Part]:
        return [self._parts[path] for path in rows if path in self._parts]

    def profile(self, added: Selection, kept: Selection) -> Profile:
        """Describe the rows that a delivery adds. Copies are counted among all of its rows."""
        events = whole = sample_events(self.lake.history, self._parts_of(added), added)
        if 0 < len(added) < len(kept):
            whole = sample_events(self.lake.history, self._parts_of(kept), kept)
        profile = describe(events, len(added)).model_copy(update={"copies": count_copies(whole)})
        if self._live:
            with tolerating("Tonight's events were not compared with the live run"):
                return with_familiarity(profile, events, self._live)
        return profile

    def replacing(self, history: Selection, replacement: Sequence[Delivery]) -> Removal | None:
        since = min((delivery.first for delivery in replacement if delivery.rows), default=NO_TIME)
        return self.removal(history, replay(self.lake.history, self.ledger, replacement), since)

    def removal(self, before: Selection, after: Selection, since: int) -> Removal | None:
        """Return what is taken from the history by a delivery that begins at `since`, if anything is."""
        if not (removed := len(before - after)):
            return None
        if removed < _REMOVAL_WORTH_COUNTING * len(before):
            return Removal(len(before), removed, len(after))
        left = shares_left(
            self.cluster, self.lake.history, self._parts_of(before | after), before, after, since
        )
        return Removal(len(before), removed, len(after), *left)
