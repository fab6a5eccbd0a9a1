"""What a step works with."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

import numpy as np
import pyarrow as pa

from longtail.compute.cluster import Cluster
from longtail.config import Config, stored_config
from longtail.dataset.ratings import Ratings
from longtail.dataset.splits import Split
from longtail.history.version import HistoryVersion
from longtail.lake.records import read_stored
from longtail.lake.results import IngestResult, Part, StepResult
from longtail.lake.runs import Lake, Run
from longtail.models.base import Plan

HISTORY_FILE = "history.json"
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Replay:
    """A night of a backtest. It skips what cannot change a list."""

    config: Config
    known_items: pa.Array
    """The items file is cut to these."""
    users: np.ndarray
    """Only the users with these sorted hashes get lists."""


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
    allowed: list[str] = field(default_factory=list)
    """The subjects whose failed checks are overridden."""
    preview: bool = False
    replay: Replay | None = None

    def overrides(self, subject: str) -> bool:
        """Return whether the user means what tonight's checks find about a subject, such as `blocked`."""
        return self.force or subject in self.allowed


def history_of(run: Run) -> HistoryVersion:
    return run.stored(HISTORY_FILE, HistoryVersion)


def deliveries_of(run: Run | None) -> set[int]:
    """Return the numbers of the deliveries that a run saw."""
    version = read_stored(run.folder / HISTORY_FILE, HistoryVersion) if run else None
    return set(version.deliveries if version else ())


@dataclass(frozen=True)
class Night:
    """A command that holds its lease."""

    command: Command
    lake: Lake
    config: Config
    cluster: Cluster
    confirm_lease: Callable[[], None]

    def on(self, run: Run) -> Context:
        return Context(self.command, self.lake, self.config, self.cluster, self.confirm_lease, run)

    def on_finished(self, run: Run) -> Context:
        """Return the context of a run under its own settings."""
        return replace(self, config=stored_config(run.request.config)).on(run)


@dataclass(frozen=True)
class Context(Night):
    """A night at work on one run."""

    run: Run

    @property
    def ratings(self) -> Ratings:
        return Ratings.of(self.run)

    @property
    def split(self) -> Split:
        return Split(**self.run.result(IngestResult).split)

    @property
    def plan(self) -> Plan:
        previous = self.previous_run if self.config.train.warm_start else None
        last_night = Ratings.of(previous) if previous else None
        return replace(self.config.plan(self.split), last_night=last_night, has_next_night=True)

    def _whole_previous_runs(self) -> Iterator[Run]:
        runs = (run for run in self.lake.lineage() if run.order < self.run.order)
        return (run for run in runs if not run.damaged_files())

    @cached_property
    def previous_runs(self) -> list[Run]:
        """The run that this one would replace, then the one that it replaced, and so on while kept.

        None of them saw a later date, was rolled back or is damaged.
        """
        return list(self._whole_previous_runs())

    @cached_property
    def previous_run(self) -> Run | None:
        return next(self._whole_previous_runs(), None)

    def reused(self, part: Part) -> Run | None:
        """Return the run that ingest chose to take a part of the work from, unless it has gone since."""
        name = reuse.source if (reuse := self.run.reuse.get(part)) else None
        return self.lake.run(name) if name and self.lake.run(name).step("ingest") else None

    def finish(self, result: StepResult, began: float) -> None:
        """Record that a step is done. `began` is the reading of `time.perf_counter` at its start."""
        seconds = round(time.perf_counter() - began, 2)
        self.confirm_lease()
        self.run.finish_step(result.model_copy(update={"seconds": seconds}))
        how = f"reused from {result.reused_from}" if result.reused_from else "done"
        _log.info("%s: %s in %.1f s", result.step, how, seconds)
