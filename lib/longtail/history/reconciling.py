"""Working out the claims of new deliveries, so that no event is lost and none counts twice."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.history.claims import Claims, Selection, save_claims
from longtail.history.evidence import Circumstances, understand
from longtail.history.ledger import Cause, Delivery, Effect, Ledger, Part
from longtail.history.matching import ComparedPart, Findings, match, sample_rows
from longtail.history.pairing import Finding, Understanding, pair_rows
from longtail.history.replay import Standing
from longtail.history.rows import COARSE, NEVER, WIDEST_ZONE, Newcomer
from longtail.lake.location import Location
from longtail.times import DAY, NO_TIME

# A change of zone moves a time by less than this, and so does rounding it to its day.
_MARGIN = DAY + 2 * 3_600_000


@dataclass(frozen=True)
class Staged:
    """A new delivery whose rows are all stored, and not yet compared."""

    delivery: Delivery
    circumstances: Circumstances = field(default_factory=Circumstances)
    outdated: Selection = field(default_factory=Selection)
    """The rows of the files that it takes the place of."""
    returning: Selection = field(default_factory=Selection)
    """The rows of files that left its table in a version that is not accepted."""
    remaining: Selection = field(default_factory=Selection)
    """The rows of the files that its table still holds."""


def reconcile(cluster: Cluster, folder: Location, ledger: Ledger, new: Sequence[Staged]) -> None:
    """Add the deliveries to the ledger, cut them down to their new rows, and store their claims.

    One that is in doubt is held. The others wait for their audit.
    """
    counting = [delivery for delivery in ledger.deliveries if delivery.counts]
    ledger.deliveries += [staged.delivery for staged in new]
    for delivery in (staged.delivery for staged in new):
        delivery.effect = Effect(added=delivery.rows)
    places, newcomers = _Reach(ledger).of(new)
    if not newcomers:
        return
    standing, by_number = Standing.after(folder, ledger, counting), {s.delivery.number: s for s in new}
    parts = [
        _compared(place, ledger[owner], part, standing, by_number)
        for place, (owner, part) in enumerate(places)
    ]
    sample, understood = sample_rows(cluster, folder, parts, newcomers), []
    for newcomer in newcomers:
        understanding = understand(sample, newcomer, ledger, by_number[newcomer.number].circumstances)
        if newcomer is not newcomers[-1]:
            pair_rows(sample, newcomer, understanding)
        understood.append((newcomer, understanding))
    del sample
    outcome = match(cluster, folder, parts, understood)
    for newcomer, understanding in understood:
        staged, delivery = by_number[newcomer.number], ledger[newcomer.number]
        delivery.parts = list(filter(None, (outcome.parts[part.path] for part in delivery.parts)))
        expired = _expired_whole(ledger, delivery.number, understanding, outcome.findings)
        _describe(
            ledger, delivery, understanding, outcome.counts[delivery.number], len(expired & standing.live)
        )
        save_claims(folder, delivery, _alternatives(staged, outcome.findings, expired))
    for path, part in outcome.parts.items():
        if part is None or part.path != path:
            (folder / path).delete()
    standing.save(folder)


@dataclass(frozen=True)
class _Reach:
    """Finds the parts that new deliveries must be compared with. A night of new days needs none."""

    ledger: Ledger

    @cached_property
    def parts(self) -> list[tuple[int, Part]]:
        return [(delivery.number, part) for delivery in self.ledger.deliveries for part in delivery.parts]

    @cached_property
    def facts(self) -> np.ndarray:
        resolutions = [delivery.resolution for delivery in self.ledger.deliveries]
        facts = [
            (
                owner,
                resolutions[owner - 1],
                part.first,
                part.last,
                part.timed,
                part.rows - part.timed - part.erased,
                "event_id" in part.columns,
            )
            for owner, part in self.parts
        ]
        return np.array(facts, np.int64).reshape(-1, 7).T

    def of(self, new: Sequence[Staged]) -> tuple[list[tuple[int, Part]], list[Newcomer]]:
        """Return the parts to compare, each with its owner, and the new deliveries that take part."""
        owners, found = self.facts[0], [self._newcomer(staged) for staged in new]
        is_compared = np.zeros(len(owners), bool)
        for staged, newcomer in zip(new, found, strict=True):
            if len(newcomer.reach) or "event_id" in staged.delivery.columns:
                is_compared[np.concatenate([newcomer.parts, newcomer.reach, newcomer.id_reach])] = True
        for newcomer in found:
            is_compared[newcomer.parts] = is_compared[newcomer.parts].any()
        place = is_compared.cumsum() - 1
        newcomers = [
            replace(own, parts=place[own.parts], reach=place[own.reach], id_reach=place[own.id_reach])
            for own in found
            if len(own.reach) or is_compared[own.parts].any()
        ]
        return [self.parts[index] for index in np.flatnonzero(is_compared)], newcomers

    def _newcomer(self, staged: Staged) -> Newcomer:
        assert self.ledger.feedback
        new, explicit = staged.delivery, self.ledger.feedback.explicit
        owners, resolutions, firsts, lasts, timed, untimed, has_ids = self.facts
        earlier = self.ledger.deliveries[: new.number - 1]
        same_table = [other.number for other in earlier if other.is_of_table(new.name, new.table_id)]
        dated_later = [other.number for other in earlier if other.day and new.day and other.day > new.day]
        ignored = same_table + (dated_later if explicit and not new.is_timed else [])

        def within(first: int, last: int, margin: int) -> np.ndarray:
            return np.asarray((timed > 0) & (firsts <= last + margin) & (lasts >= first - margin))

        is_other = (owners < new.number) & ~np.isin(owners, same_table)
        reach = is_other & (untimed > 0) & (new.timed < new.rows)
        # A row that is dated by its day may stand for any time of that day.
        steps = np.maximum(resolutions, new.resolution) - 1
        # A short file that comes again in another zone may not overlap its first version at all.
        moves = np.array([firsts - new.first, lasts - new.last])
        is_moved = (timed > 0) & (abs(moves) <= WIDEST_ZONE).all(axis=0) & (moves % COARSE == 0).any(axis=0)
        is_moved &= new.resolution < COARSE
        if new.timed and (is_other & (within(new.first, new.last, steps) | is_moved)).any():
            reach |= is_other & within(new.first, new.last, _MARGIN)
        if marked := staged.outdated.bits.keys() | staged.returning.bits.keys():
            is_marked = np.array([part.path in marked for _, part in self.parts], bool)
            # What a table still holds up to the end of the outdated rows shows which of them have expired.
            remains = np.array([part.path in staged.remaining.bits for _, part in self.parts], bool)
            reach |= is_marked | (remains & (firsts <= lasts[is_marked].max(initial=NO_TIME)))
        return Newcomer(
            number=new.number,
            parts=np.flatnonzero(owners == new.number),
            reach=np.flatnonzero(reach),
            id_reach=np.flatnonzero((owners < new.number) & (has_ids > 0) & ("event_id" in new.columns)),
            resolution=new.resolution,
            explicit=explicit,
            ignored=tuple(ignored),
        )


def _compared(
    place: int, owner: Delivery, part: Part, standing: Standing, new: Mapping[int, Staged]
) -> ComparedPart:
    marks = {
        sign * number: rows.only(part)
        for number, staged in new.items()
        for sign, rows in ((1, staged.outdated), (-1, staged.returning))
        if part.path in rows.bits
    }
    is_new, remaining = owner.number in new, Selection()
    for staged in new.values():
        remaining |= staged.remaining.only(part)
    counts, vouchers = owner.counts and not is_new, standing.vouchers.get(part.path)
    return ComparedPart(place, part, owner.number, is_new, counts, vouchers, marks, remaining)


def _expired_whole(
    ledger: Ledger, number: int, understanding: Understanding, findings: Findings
) -> Selection:
    """Return the lacking rows that only a fast clock put into the period. The rest of their part expired."""
    starts = [own.period.start for own in understanding.restates.values() if own.period != NEVER]
    lacks, parts = findings[number, Finding.LACKS], ledger.parts
    found = (Finding.KEEPS, Finding.MAY_KEEP, Finding.REMOVES, Finding.MAY_REMOVE)
    untouched = set(lacks).difference(*(findings[number, finding] for finding in found))
    expired = {path for path in untouched if parts[path].timed and parts[path].middle < min(starts)}
    return lacks.in_parts(expired)


def _alternatives(staged: Staged, findings: Findings, expired: Selection) -> list[Claims]:
    """Return a delivery's claims, or those of each `Meaning` if it is in doubt."""
    found = {finding: findings[staged.delivery.number, finding] for finding in Finding}
    lacks = found[Finding.LACKS] - expired
    keeps, removes = found[Finding.KEEPS], found[Finding.REMOVES] | (lacks & staged.outdated)
    if not staged.delivery.doubt:
        return [Claims(keeps, removes | lacks)]
    merged = Claims(
        keeps | found[Finding.MAY_KEEP], removes | found[Finding.MAY_REMOVE] | found[Finding.SPARE]
    )
    return [merged, Claims(keeps, removes), Claims(merged.keeps, merged.removes | lacks)]


def _describe(
    ledger: Ledger, delivery: Delivery, understanding: Understanding, counts: np.ndarray, expired: int
) -> None:
    added, removed, amended, left_out = counts.tolist()
    restated = [number for number in sorted(understanding.restates) if number and ledger[number].counts]
    delivery.effect = Effect(
        added=added,
        repeated=delivery.rows - added - left_out,
        removed=removed - expired,
        amended=amended,
        left_out=left_out,
        restates=tuple(number for number in sorted(understanding.restates) if number),
        carries=tuple(sorted(understanding.carries)) if left_out else (),
    )
    if restated and not delivery.revises:
        delivery.revises = restated[-1]
    if delivery.revises and delivery.feed not in {
        other.feed for other in ledger.deliveries[: delivery.number - 1]
    }:
        delivery.feed = ledger[delivery.revises].feed
    for number, doubt in understanding.doubts.items():
        delivery.doubt = f"it may replace rows of {ledger[number].label} or add to them: {doubt}"
        delivery.hold(Cause.DOUBT, delivery.doubt)
