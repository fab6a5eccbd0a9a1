"""Where there are no nights to learn from, the ranker learns from one split's held-out likes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from longtail.compute.cluster import Cluster
from longtail.dataset.splits import Split, held_out_user_share, held_out_users
from longtail.models.base import Fitted
from longtail.models.blend.examples import Examples
from longtail.models.blend.settings import BlendSettings
from longtail.models.blend.stages import Stages
from longtail.models.blend.teaching import (
    FEWEST_NEWCOMERS,
    RankerFacts,
    Teacher,
    affordable_users,
    learn_rankers,
)


class HoldoutRanker(Fitted):
    """This learns which candidates the users of a split went on to like."""

    path = "blend/ranker"

    def __init__(self, stages: Stages, settings: BlendSettings) -> None:
        super().__init__(stages.ratings, stages.plan)
        self.stages, self.settings = stages, settings

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.stages, self.settings)

    def needs(self, cluster: Cluster) -> Sequence[Fitted]:
        return self.stages.members

    @cached_property
    def _split(self) -> Split:
        return self.plan.split.model_copy(update={"repeats": self.stages.offers_repeats})

    def fit(self, cluster: Cluster) -> RankerFacts:
        return learn_rankers(self.examples(cluster), self.settings, self.plan.seed, self.folder)

    def examples(self, cluster: Cluster) -> Examples:
        ratings = self.ratings
        limit = self.settings.learning_users or affordable_users(ratings)
        share = held_out_user_share(cluster, ratings, self._split, limit)
        of_block = partial(self._of_block, share, self._lacks_newcomers(cluster, share))
        examples = Examples.stack(cluster.map("Scoring candidates", of_block, ratings.blocks))
        return replace(examples.described_by(examples.names), priors=self.stages.priors)

    def _lacks_newcomers(self, cluster: Cluster, share: float) -> bool:
        """Return whether users without events are served, though the split has too few to learn from."""
        if not any(generator.role.knows_newcomers for generator in self.stages.generators):
            return False

        def count(block: int) -> int:
            learners = held_out_users(self.ratings, block, self._split, share)[0]
            return int((learners.liked.lengths == 0).sum())

        return cluster.total("Counting newcomers", count, self.ratings.blocks) < FEWEST_NEWCOMERS

    def _of_block(self, share: float, lacks_newcomers: bool, block: int) -> Examples:
        users, hits = held_out_users(self.ratings, block, self._split, share)
        teacher = Teacher(self.stages, self.ratings.catalogue, self.settings.candidates, lacks_newcomers)
        return Examples.stack(list(teacher.examples(users, users.keys, hits)))
