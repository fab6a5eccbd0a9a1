"""The blend's ranker is learned here, from held-out likes."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.dataset.ratings import Ratings
from longtail.dataset.splits import Split, held_out_user_share, held_out_users
from longtail.dataset.users import Users
from longtail.kernels.hashing import uniforms
from longtail.kernels.sparse import Rows
from longtail.lake.arrays import read_arrays, write_pieces
from longtail.models.base import Facts, Fitted
from longtail.models.blend.candidates import generate
from longtail.models.blend.rankers import RANKERS, Examples, Linear, Ranker, ranker_class
from longtail.models.blend.settings import BlendSettings
from longtail.models.blend.stages import Stages, as_table

FOLDS = 3
_FOLD_SEED = 3 << 40
_NEWCOMER_SEED, _NEWCOMER_SHARE, _FEWEST_NEWCOMERS = 9 << 40, 0.25, 50
_BATCH = 1000, 500_000
_LEARNING_RATINGS, _LEARNING_USERS = 400_000, (5000, 30_000)


class RankerFacts(Facts):
    ranker: str
    weights: dict[str, float]
    """This gives each feature's weight or, for a network, its mean slope, in the order of the features."""
    users: int
    """The ranker learned from this many users."""
    losses: dict[str, float]
    """This gives the cross-validated cross-entropy of each ranker that was tried."""


def fold_of(keys: np.ndarray) -> np.ndarray:
    return np.asarray(uniforms(keys, _FOLD_SEED) * FOLDS, int)


class RankerFit(Fitted):
    """This learns which candidates the users of a split went on to like.

    One ranker is learned without each fold of the users. So every user can be scored by a ranker that has
    not seen their held-out likes, which both chooses among rankers and keeps a validation split honest.
    """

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
        """Return the split with any repeats as hits, so that one ranker serves under any rule."""
        repeats = any(generator.role.offers_own_items for generator in self.stages.generators)
        return self.plan.split.model_copy(update={"repeats": repeats})

    def fit(self, cluster: Cluster) -> RankerFacts:
        examples = self.examples(cluster)
        folds = fold_of(examples.keys) if examples else np.zeros(0, int)
        if examples is None or len(set(folds)) < FOLDS:
            priors = self.stages.priors
            self._store([Linear(np.array(list(priors.values()), np.float32))] * FOLDS)
            return {"ranker": Linear.name, "weights": priors, "users": 0, "losses": {}}
        kinds = [kind for kind in RANKERS.values() if len(examples) >= kind.fewest_users]
        kinds = kinds if self.settings.ranker == "auto" else [ranker_class(self.settings.ranker)]
        learned: dict[str, list[Ranker]] = {kind.name: [] for kind in kinds}
        losses = dict.fromkeys(learned, 0.0)
        for fold in range(FOLDS):
            seen, unseen = examples.take(folds != fold), examples.take(folds == fold)
            for kind in kinds:
                ranker = kind.learn(seen, self.settings.regularization, FOLDS * self.plan.seed + fold)
                learned[kind.name].append(ranker)
                losses[kind.name] += ranker.loss(unseen) / len(examples)
        best = min(losses, key=losses.__getitem__)
        self._store(learned[best])
        some = examples.take(slice(1000))
        slopes = np.mean([ranker.slopes(some.features[some.offered]) for ranker in learned[best]], axis=0)
        weights = dict(zip(examples.names, slopes.tolist(), strict=True))
        return {"ranker": best, "weights": weights, "users": len(examples), "losses": losses}

    def _store(self, rankers: Sequence[Ranker]) -> None:
        write_pieces(self.folder / "rankers.arrow", [ranker.to_arrays() for ranker in rankers])

    def examples(self, cluster: Cluster) -> Examples | None:
        ratings = self.ratings
        limit = self.settings.learning_users or _affordable_users(ratings)
        share = held_out_user_share(cluster, ratings, self._split, limit)
        of_block = partial(self._of_block, share, self._lacks_newcomers(cluster, share))
        found = cluster.map("Scoring candidates", of_block, ratings.blocks)
        batches = [batch for block in found for batch in block]
        return Examples.stack(batches) if batches else None

    def _lacks_newcomers(self, cluster: Cluster, share: float) -> bool:
        """Return whether users without events are served, though the split has too few to learn from."""
        if not any(generator.role.knows_newcomers for generator in self.stages.generators):
            return False

        def count(block: int) -> int:
            learners = held_out_users(self.ratings, block, self._split, share)[0]
            return int((learners.liked.lengths == 0).sum())

        return cluster.total("Counting newcomers", count, self.ratings.blocks) < _FEWEST_NEWCOMERS

    def _of_block(self, share: float, lacks_newcomers: bool, block: int) -> list[Examples]:
        learners, relevant = held_out_users(self.ratings, block, self._split, share)
        examples = []
        for rows, users in learners.batches(*_BATCH):
            keys = users.keys
            examples.append(self._of_users(users, keys, relevant.take(rows)))
            if lacks_newcomers:
                # A history hides what a user's features are worth, so some users are also shown without it.
                some = np.flatnonzero(uniforms(keys, _NEWCOMER_SEED) < _NEWCOMER_SHARE)
                newcomers = users.take(some).without_history()
                examples.append(self._of_users(newcomers, keys[some], relevant.take(rows[some])))
        return [batch for batch in examples if batch is not None]

    def _of_users(self, users: Users, keys: np.ndarray, relevant: Rows) -> Examples | None:
        ratings, stages = self.ratings, self.stages
        banned = Rows.empty(len(users)) if self._split.repeats else users.rows
        found = generate(stages.generators, users, ratings.catalogue, banned, self.settings.candidates)
        chosen = relevant.holds(found.items, ratings.item_count)
        useful = np.flatnonzero(chosen.any(axis=1))
        found = found.take(useful)
        if not len(useful) or not (columns := stages.columns(found)):
            return None
        features = as_table(columns, list(columns), found.items.shape).transpose(1, 2, 0)
        return Examples(
            list(columns), keys[useful], features, found.items >= 0, chosen[useful], stages.priors
        )


def _affordable_users(ratings: Ratings) -> int:
    return int(np.clip(_LEARNING_RATINGS * ratings.raters // max(ratings.count, 1), *_LEARNING_USERS))


def read_rankers(owner: Fitted, kind: str) -> list[Ranker]:
    """Return the ranker of each fold, as stored in the folder of a fit."""
    file = owner.folder / "rankers.arrow"
    return [ranker_class(kind).from_arrays(read_arrays(file, fold)) for fold in range(FOLDS)]
