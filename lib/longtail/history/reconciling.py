"""Working out the claims of new deliveries, so that no event is lost and none counts twice."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.history import untimed
from longtail.history.claims import Claims, Selection
from longtail.history.corrections import predecessors, taken_back
from longtail.history.keys import COMPARED
from longtail.history.ledger import Delivery, Ledger
from longtail.history.matching import Findings, Match
from longtail.history.pairing import KEEPS, REMOVES, RESTATES, Policy
from longtail.lake.location import Location


def reconcile(
    cluster: Cluster,
    folder: Location,
    ledger: Ledger,
    new: Sequence[Delivery],
    still_there: Sequence[Delivery],
    rule: str,
    refuse_unclear: bool = True,
) -> None:
    """Cut the staged deliveries down to their new rows, store their claims, and add them to the ledger.

    `still_there` are the earlier deliveries whose files were named again tonight. `rule` is `input.history`.
    """
    assert ledger.feedback
    scratch = (folder / "matching").as_scratch()
    match = Match.between(folder, scratch, ledger.deliveries, new)
    findings: Findings = defaultdict(Selection)
    ledger.deliveries += new
    try:
        if match.parts:
            match.send_keys(cluster)
        policy = _policy(cluster, match, ledger, new, rule, refuse_unclear)
        if match.parts:
            left, findings = match.settle(cluster, policy)
            for delivery in new:
                parts = (left.get(part.path, part) for part in delivery.parts)
                delivery.parts = [part for part in parts if part]
            for path, part in left.items():
                if part is None or part.path != path:
                    (folder / path).delete()
    finally:
        scratch.delete()
    present = {one.number for one in (*still_there, *new)}
    displaced = [one for one in ledger.in_state("accepted", "waiting") if one.number not in present]
    kept_tonight = Selection()
    for delivery in new:
        kept_tonight |= findings[delivery.number, KEEPS]
    for delivery in new:
        keeps, removes = findings[delivery.number, KEEPS], findings[delivery.number, REMOVES]
        if delivery.builds_on and not ledger.feedback.explicit:
            removes &= Selection.whole(part for number in delivery.builds_on for part in ledger[number].parts)
        if delivery.revises:
            removes |= Claims.load(folder, ledger[delivery.revises]).keeps
        for old in [] if delivery.revises or rule == "replace" else predecessors(delivery, displaced):
            members = Claims.load(folder, old).keeps
            changed = members & findings[delivery.number, RESTATES]
            restated = members & kept_tonight | changed
            gone = taken_back(cluster, folder, ledger.parts, delivery, old, restated, members - restated)
            if gone is not None:
                delivery.revises, removes = old.number, removes | gone | (changed - kept_tonight)
        if delivery.revises:
            delivery.feed = ledger[delivery.revises].feed
        Claims(keeps, removes - keeps).save(folder, delivery)


def _policy(
    cluster: Cluster, match: Match, ledger: Ledger, new: Sequence[Delivery], rule: str, refuse_unclear: bool
) -> Policy:
    assert ledger.feedback
    treatments: dict[int, untimed.Treatment] = {}
    undecided = [one for one in new if not one.is_timed and one.rows and not one.revises]
    if rule == "keep" and undecided and match.parts:
        restated, known = match.untimed_overlaps(cluster)
        for one in undecided:
            earlier = [other for other in ledger.in_state("accepted", "waiting") if other.number < one.number]
            treatments[one.number] = untimed.treatment(
                one, earlier, restated[:, one.number], known[one.number], ledger.feedback.explicit
            )
            if treatments[one.number] == "unclear" and refuse_unclear:
                raise untimed.unclear(one)
    for one in new:
        if one.revises:
            one.appended = ledger[one.revises].appended
        elif not one.is_timed:
            one.appended = treatments.get(one.number, rule) not in ("merge", "snapshot")

    def flags(values: list[bool]) -> np.ndarray:
        return np.array([False, *values])

    schemas = [
        sum(1 << COMPARED.index(name) for name in one.columns if name in COMPARED)
        for one in ledger.deliveries
    ]
    return Policy(
        is_new=match.is_new,
        appends=flags([one.appended for one in ledger.deliveries]),
        is_snapshot=flags([treatments.get(one.number) == "snapshot" for one in ledger.deliveries]),
        schemas=np.array([0, *schemas]),
        explicit=ledger.feedback.explicit,
    )
