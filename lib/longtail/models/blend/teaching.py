"""This turns users and their later hits into examples, and examples into rankers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from longtail.dataset.ratings import Ratings
from longtail.dataset.users import Users
from longtail.kernels.hashing import pair_uniforms, uniforms
from longtail.kernels.sparse import Rows
from longtail.lake.arrays import read_arrays, write_pieces
from longtail.lake.location import Location
from longtail.models.base import Facts
from longtail.models.blend.candidates import generate
from longtail.models.blend.examples import Examples
from longtail.models.blend.rankers import RANKERS, Linear, Ranker, ranker_class
from longtail.models.blend.settings import BlendSettings
from longtail.models.blend.shape import learns_from_nights
from longtail.models.blend.stages import Stages, as_table

FOLDS = 3
FEWEST_NEWCOMERS = 50
_FOLD_SEED = 3 << 40
_NEWCOMER_SEED, _NEWCOMER_SHARE = 9 << 40, 0.25
_BATCH = 500, 500_000
_LEARNING_RATINGS, _LEARNING_USERS = 400_000, (5000, 30_000)


class RankerFacts(Facts):
    ranker: str
    weights: dict[str, float]
    """This gives each feature's weight or, for a network, its mean slope, in the order of the features."""
    users: int
    """The ranker learned from this many examples."""
    losses: dict[str, float]
    """This gives the cross-validated cross-entropy of each ranker that was tried."""


def fold_of(keys: np.ndarray) -> np.ndarray:
    return np.asarray(uniforms(keys, _FOLD_SEED) * FOLDS, np.int8)


def affordable_users(ratings: Ratings) -> int:
    return int(np.clip(_LEARNING_RATINGS * ratings.raters // max(ratings.count, 1), *_LEARNING_USERS))


@dataclass(frozen=True)
class Teacher:
    """This makes an example of each user who went on to have a hit among their candidates.

    Repeats are hits wherever a generator offers them, so that one ranker serves under any rule.
    """

    stages: Stages
    allowed: np.ndarray
    candidates: int
    lacks_newcomers: bool
    places: int | None = None
    """With this, an example keeps only a sample of its candidates."""
    seed: int = 0
    most_per_batch: int | None = None

    def examples(self, learners: Users, keys: np.ndarray, hits: Rows) -> Iterator[Examples]:
        for rows, users in learners.batches(*_BATCH):
            yield self._of_users(users, keys[rows], hits.take(rows))
            if self.lacks_newcomers:
                # A history hides what matters to a newcomer, so some users are also shown without it.
                some = np.flatnonzero(uniforms(keys[rows], _NEWCOMER_SEED) < _NEWCOMER_SHARE)
                yield self._of_users(
                    users.take(some).without_history(), keys[rows[some]], hits.take(rows[some])
                )

    def _of_users(self, users: Users, keys: np.ndarray, hits: Rows) -> Examples:
        stages, names = self.stages, self.stages.feature_names
        banned = Rows.empty(len(users)) if stages.offers_repeats else users.rows
        for_everyone = learns_from_nights(stages.plan)
        found = generate(stages.generators, users, self.allowed, banned, self.candidates, 0, for_everyone)
        chosen = hits.holds(found.items, len(self.allowed))
        useful = np.flatnonzero(chosen.any(axis=1))[: self.most_per_batch]
        if not len(useful):
            return Examples.empty(names)
        found, chosen, keys, stands_for = found.take(useful), chosen[useful], keys[useful], None
        if self.places:
            draws = _draws(found.items, keys, users.ratings.items["keys"], stages.plan.seed + self.seed)
            columns, stands_for = sample_places(found.items >= 0, chosen, draws, self.places)
            items = np.where(stands_for > 0, np.take_along_axis(found.items, columns, 1), np.int32(-1))
            found, chosen = replace(found, items=items), np.take_along_axis(chosen, columns, 1) & (items >= 0)
        features = as_table(stages.columns(found), names, found.items.shape).transpose(1, 2, 0)
        return Examples(names, fold_of(keys), features, found.items >= 0, chosen, stands_for=stands_for)


def _draws(items: np.ndarray, user_keys: np.ndarray, item_keys: np.ndarray, seed: int) -> np.ndarray:
    indptr = np.arange(len(items) + 1) * items.shape[1]
    return np.asarray(pair_uniforms(indptr, items.ravel(), user_keys, item_keys, seed).reshape(items.shape))


def sample_places(
    offered: np.ndarray, chosen: np.ndarray, draws: np.ndarray, places: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns that each row keeps, and how many candidates each stands for, or 0 if it is empty.

    Hits take up to half of the places. Of 4 hits and 180 others, 64 places hold the hits and 60 others,
    which stand for 3 each.
    """
    missed = offered & ~chosen
    hit_ranks = np.argsort(np.argsort(np.where(chosen, draws, 1), axis=1), axis=1)
    kept_hits = chosen & (hit_ranks < places // 2)
    columns = np.argsort(np.where(kept_hits, draws - 1, np.where(missed, draws, 1)), axis=1)[:, :places]
    stands_for = np.zeros(columns.shape, np.float32)
    for kept, everything in ((kept_hits, chosen), (missed, missed)):
        sampled = np.take_along_axis(kept, columns, 1)
        stands_for += sampled * (everything.sum(axis=1) / np.maximum(sampled.sum(axis=1), 1))[:, None]
    return columns, stands_for


def learn_rankers(examples: Examples, settings: BlendSettings, seed: int, folder: Location) -> RankerFacts:
    """Store one ranker for each fold of the users, learned without that fold.

    So every user can be scored by a ranker that has not seen their hits, which both chooses among rankers and
    keeps a validation split honest.
    """
    if len(set(examples.folds)) < FOLDS or not examples.names:
        priors = dict(examples.priors)
        _store(folder, [Linear(np.array(list(priors.values()), np.float32))] * FOLDS)
        return {"ranker": Linear.name, "weights": priors, "users": 0, "losses": {}}
    kinds = [kind for kind in RANKERS.values() if len(examples) >= kind.fewest_users]
    kinds = kinds if settings.ranker == "auto" else [ranker_class(settings.ranker)]
    learned: dict[str, list[Ranker]] = {kind.name: [] for kind in kinds}
    losses = dict.fromkeys(learned, 0.0)
    for fold in range(FOLDS):
        seen, unseen = examples.take(examples.folds != fold), examples.take(examples.folds == fold)
        for kind in kinds:
            ranker = kind.learn(seen, settings.regularization, FOLDS * seed + fold)
            learned[kind.name].append(ranker)
            losses[kind.name] += ranker.loss(unseen) / len(examples)
    best = min(losses, key=losses.__getitem__)
    _store(folder, learned[best])
    some = examples.take(slice(1000))
    slopes = np.mean([ranker.slopes(some.features[some.offered]) for ranker in learned[best]], axis=0)
    weights = dict(zip(examples.names, slopes.tolist(), strict=True))
    return {"ranker": best, "weights": weights, "users": len(examples), "losses": losses}


def _store(folder: Location, rankers: Sequence[Ranker]) -> None:
    write_pieces(folder / "rankers.arrow", [ranker.to_arrays() for ranker in rankers])


def read_rankers(folder: Location, kind: str) -> list[Ranker]:
    """Return the ranker of each fold, as stored in the folder of a fit."""
    return [ranker_class(kind).from_arrays(read_arrays(folder / "rankers.arrow", n)) for n in range(FOLDS)]
