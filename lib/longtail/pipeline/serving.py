"""Putting together what makes each list of a run, from its configuration and its fitted models."""

from __future__ import annotations

from dataclasses import dataclass

from longtail.compute.cluster import Cluster
from longtail.config import Config, stored_config
from longtail.lake.results import RecommendResult
from longtail.lake.runs import Run
from longtail.outputs.kinds.base import ListKind
from longtail.outputs.kinds.context import ListContext
from longtail.outputs.kinds.for_user import Recommendations
from longtail.outputs.named import named_lists


@dataclass(frozen=True)
class Serving(ListContext):
    config: Config

    @classmethod
    def of_finished(cls, run: Run, cluster: Cluster) -> Serving:
        return cls(run, stored_config(run.request.config), run.result(RecommendResult).served, cluster)

    @property
    def lists(self) -> dict[str, ListKind]:
        """Return `recommendations` and the named lists."""
        main = Recommendations(self.config.serve)
        return {named.name: named for named in (main, *named_lists(self.config.lists))}
