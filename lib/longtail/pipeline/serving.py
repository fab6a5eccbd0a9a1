"""Putting together what makes each list of a run, from its configuration and its fitted models."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from longtail.compute.cluster import Cluster
from longtail.config import Config, stored_config
from longtail.dataset.ratings import Ratings
from longtail.dataset.splits import Split
from longtail.dataset.timeline import newest_time
from longtail.lake.results import IngestResult, RecommendResult
from longtail.lake.runs import Run
from longtail.models.base import Model
from longtail.outputs.for_user import UserLists
from longtail.outputs.output import RECOMMENDATIONS, named_output
from longtail.outputs.rules import Rules
from longtail.outputs.scope import Scope
from longtail.outputs.settings import ListSettings
from longtail.outputs.user_lists import ListMaker


@dataclass(frozen=True)
class Serving:
    run: Run
    config: Config
    served: str
    cluster: Cluster

    @classmethod
    def of_finished(cls, run: Run, cluster: Cluster) -> Serving:
        return cls(run, stored_config(run.request.config), run.result(RecommendResult).served, cluster)

    @cached_property
    def ratings(self) -> Ratings:
        return Ratings.open(self.run.state, self.run.work)

    @cached_property
    def rules(self) -> Rules:
        return Rules.load(self.ratings, self.config.rules)

    @cached_property
    def now(self) -> int:
        """Ages are counted from the newest event, so that a rerun of an old date gives the same lists."""
        return newest_time(self.cluster, self.ratings)

    def model(self, name: str) -> Model:
        return self.config.plan(Split(**self.run.result(IngestResult).split)).model(name, self.ratings)

    def user_lists(self, name: str, model: str | None = None) -> UserLists:
        """Return `recommendations` or a named list. With `model`, it is the plain list of that one."""
        config, is_main = self.config, name == RECOMMENDATIONS.name
        settings = ListSettings(n=config.serve.n) if is_main else config.lists[name]
        serve = config.serve if is_main else config.serve.model_copy(update={"n": settings.n, "long_tail": 0})
        plain = serve.model_copy(update={"new_items": 0, "long_tail": 0})

        def plain_maker(name: str) -> ListMaker:
            return ListMaker(self.model(name), plain, config.rules, is_fallback=name == "popular")

        maker = plain_maker(model) if model else ListMaker(self.model(self.served), serve, config.rules)
        control = plain_maker(settings.control_model) if settings.control_share and not model else None
        output, scope = (
            (RECOMMENDATIONS, None) if is_main else (named_output(name, settings), Scope(self.ratings, name))
        )
        now = self.now if settings.exclude_days else 0
        return UserLists(self.run, output, settings, maker.prepared(self.cluster), scope, control, now)
