"""The finished runs that lead up to this one."""

from dataclasses import dataclass

from longtail.evaluation.estimates import Interval
from longtail.lake.results import EvaluateResult, Manifest
from longtail.lake.runs import Lake, Run
from longtail.report.scores import baseline_of

_MOST_RUNS = 30


@dataclass(frozen=True)
class Night:
    name: str
    status: str
    """passed, forced or refused"""
    served: str
    k: int
    ndcg: Interval
    baseline: Interval
    ratings: int
    users: int
    seconds: float


def trend(lake: Lake, run: Run, manifest: Manifest) -> list[Night]:
    """Return the nights oldest first, ending with this run. Unfinished runs have no figures to show."""
    earlier = [other for other in lake.runs() if other.order < run.order][1 - _MOST_RUNS :]
    finished = [*((other, other.manifest) for other in earlier if other.step("evaluate")), (run, manifest)]
    return [_night(stored, other.result(EvaluateResult)) for other, stored in finished if stored]


def _night(manifest: Manifest, evaluation: EvaluateResult) -> Night:
    gate, details = manifest.gate, evaluation.details
    return Night(
        name=manifest.run,
        status="forced" if gate.forced else "passed" if gate.accepted else "refused",
        served=manifest.served,
        k=evaluation.k,
        ndcg=Interval.of(details[manifest.served].ndcg),
        baseline=Interval.of(baseline_of(evaluation)[1].ndcg),
        ratings=manifest.counts["ratings"],
        users=manifest.counts["users"],
        seconds=sum(manifest.timings.values()),
    )
