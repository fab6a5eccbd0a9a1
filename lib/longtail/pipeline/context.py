"""What a step works with."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

from longtail.compute.cluster import Cluster
from longtail.config import Config
from longtail.dataset.ratings import Ratings
from longtail.dataset.splits import Split
from longtail.history.version import HistoryVersion
from longtail.lake.results import IngestResult
from longtail.lake.runs import Lake, Run, read_stored
from longtail.models.base import Plan

HISTORY_FILE = "history.json"


@dataclass(frozen=True)
class Command:
    """The arguments of a command."""

    out: str
    ratings: list[str] = field(default_factory=list)
    items: str | None = None
    conf: list[str] = field(default_factory=list)
    assignments: list[str] = field(default_factory=list)
    day: date | None = None
    run: str | None = None
    force: bool = False
    stores: list[str] = field(default_factory=list)
    users: str | None = None


def history_of(run: Run) -> HistoryVersion:
    return run.stored(HISTORY_FILE, HistoryVersion)


def deliveries_of(run: Run | None) -> set[int]:
    """Return the numbers of the deliveries that a run saw."""
    version = read_stored(run.folder / HISTORY_FILE, HistoryVersion) if run else None
    return set(version.deliveries if version else ())


def previous_runs_of(lake: Lake, run: Run) -> list[Run]:
    """Return the run that this one would replace, then the one that it replaced, and so on while kept.

    None of them saw a later date, and none was rolled back.
    """
    kept, found, earlier = set(lake.runs()), [], lake.current()
    while earlier and earlier in kept and (manifest := earlier.manifest):
        kept.remove(earlier)
        if earlier.order < run.order:
            found.append(earlier)
        earlier = lake.run(manifest.gate.compared_with) if manifest.gate.compared_with else None
    return found


@dataclass(frozen=True)
class Context:
    command: Command
    lake: Lake
    run: Run
    config: Config
    cluster: Cluster
    confirm_lease: Callable[[], None]

    @property
    def ratings(self) -> Ratings:
        return Ratings.open(self.run.state, self.run.work)

    @property
    def split(self) -> Split:
        return Split(**self.run.result(IngestResult).split)

    @property
    def plan(self) -> Plan:
        before = self.previous_run if self.config.train.warm_start else None
        last_night = Ratings.open(before.state, before.work) if before else None
        return replace(self.config.plan(self.split), last_night=last_night)

    @cached_property
    def previous_runs(self) -> list[Run]:
        return previous_runs_of(self.lake, self.run)

    @property
    def previous_run(self) -> Run | None:
        return next(iter(self.previous_runs), None)

    def run_with_same(self, identity: str, step: str) -> Run | None:
        """Return another run that has done this step under the same identity."""
        requests = self.lake.requests()
        wanted = requests.pop(self.run).identities.get(identity)
        twins = [
            run for run, request in requests.items() if wanted and request.identities.get(identity) == wanted
        ]
        return next((run for run in reversed(twins) if run.step(step)), None)
