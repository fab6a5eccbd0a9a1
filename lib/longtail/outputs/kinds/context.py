"""What the lists of a run are made from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.dataset.ratings import Ratings
from longtail.dataset.splits import Split
from longtail.dataset.timeline import newest_time
from longtail.lake.results import IngestResult
from longtail.lake.runs import Run
from longtail.models.base import Model, Plan
from longtail.outputs.kinds.registry import open_list
from longtail.outputs.output import BUILT_IN_LISTS, Output
from longtail.outputs.rules import Rules
from longtail.outputs.settings import ListSettings, RulesSettings, ServeSettings
from longtail.outputs.similar_items import SimilaritiesSettings


class ListConfig(Protocol):
    """The sections of the configuration that lists depend on."""

    @property
    def serve(self) -> ServeSettings: ...
    @property
    def rules(self) -> RulesSettings: ...
    @property
    def similarities(self) -> SimilaritiesSettings: ...
    @property
    def lists(self) -> Mapping[str, ListSettings]: ...
    def plan(self, split: Split) -> Plan: ...


@dataclass(frozen=True)
class ListContext:
    """It stays on the driver, since it holds the cluster."""

    run: Run
    config: ListConfig
    served: str
    """The name of the served model."""
    cluster: Cluster
    previous_run: Run | None = None
    only_users: np.ndarray | None = None
    """The hashes of the only users who get lists, as in a backtest."""
    same_models: Run | None = None
    """A run whose lists these very models made under these settings, but with other rule files."""

    @cached_property
    def ratings(self) -> Ratings:
        return Ratings.of(self.run)

    @cached_property
    def rules(self) -> Rules:
        return Rules.load(self.ratings, self.config.rules)

    @cached_property
    def now(self) -> int:
        """Ages are counted from the newest event, so that a rerun of an old date gives the same lists."""
        return newest_time(self.cluster, self.ratings)

    @cached_property
    def plan(self) -> Plan:
        return self.config.plan(Split(**self.run.result(IngestResult).split))

    @cached_property
    def _models(self) -> dict[str, Model]:
        return {}

    def model(self, name: str) -> Model:
        """Lists get the same object, so that a task loads each model once."""
        return self._models.setdefault(name, self.plan.model(name, self.ratings))

    def output(self, name: str) -> Output:
        """Return the table of a built-in or a named list."""
        built_in = {output.name: output for output in BUILT_IN_LISTS}
        return built_in.get(name) or open_list(name, self.config.lists[name]).output
