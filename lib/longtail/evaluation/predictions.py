"""This module runs fitted models against held-out ratings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from longtail.compute.cluster import Cluster, Sums
from longtail.dataset.ratings import Ratings
from longtail.dataset.splits import HELD, Split, are_testers, held_out_user_share, held_out_users
from longtail.evaluation.plain_rule import PlainRule
from longtail.evaluation.settings import EvaluationSettings
from longtail.kernels.sparse import Rows
from longtail.models.base import Model, clipped
from longtail.models.popular import Popular
from longtail.outputs.settings import ServeSettings
from longtail.outputs.user_lists import ListMaker

_PREDICTION_BATCH = 200_000, 2_000_000
# These are measured as they are, without the places that `serve.long_tail` gives away.
_BASELINES = Popular.name, PlainRule.name


@dataclass(frozen=True)
class Predictions:
    """These are one model's lists for the test users, in hash order, and its errors on held-out ratings."""

    train: Ratings
    lists: np.ndarray
    relevant: Rows
    activity: np.ndarray
    """This says how many training ratings each user has."""
    testers: np.ndarray
    """This flags the users who test a model of the next day. The others choose it."""
    errors_by_part: Sums | None
    """Each table has a row for the users who are no testers, and one for those who are."""

    @property
    def errors(self) -> dict[str, np.ndarray]:
        """Return the count, absolute error and squared error of `all`, `cold_user` and `cold_item` rows."""
        return {group: table.sum(axis=0) for group, table in (self.errors_by_part or {}).items()}

    def part(self, testers: bool) -> "Predictions":
        rows = np.flatnonzero(self.testers == testers)
        errors = Sums({group: table[[int(testers)]] for group, table in (self.errors_by_part or {}).items()})
        per_user = self.lists[rows], self.relevant.take(rows), self.activity[rows], self.testers[rows]
        return Predictions(self.train, *per_user, errors)

    @cached_property
    def hits(self) -> np.ndarray:
        return self.relevant.holds(self.lists, self.train.item_count)


def predict_held_out(
    cluster: Cluster,
    models: Sequence[Model],
    split: Split,
    serve: ServeSettings,
    settings: EvaluationSettings,
) -> list[Predictions]:
    """Make lists as served, in one stage. Only the rule on repeats applies, as the past followed no other."""
    serve = serve.model_copy(update={"n": settings.k, "new_items": 0})
    trains = {model.ratings.folder: model.ratings for model in models}
    shares = {
        folder: held_out_user_share(cluster, train, split, settings.max_users)
        for folder, train in trains.items()
    }
    makers = [ListMaker(model, serve, repeats=split.repeats) for model in models]
    makers = [maker if maker.model.name in _BASELINES else maker.prepared(cluster) for maker in makers]

    def in_block(job: tuple[ListMaker, int]) -> tuple[np.ndarray, Rows, np.ndarray, np.ndarray, Sums | None]:
        maker, block = job
        train = maker.model.ratings
        users, relevant = held_out_users(train, block, split, shares[train.folder])
        lists = np.concatenate([maker.lists(batch).items for batch in maker.batches(users)])
        errors = _errors(maker.model, block) if maker.model.rates else None
        return lists, relevant, users.rows.lengths, are_testers(users.keys), errors

    results = iter(
        cluster.map("Evaluating models", in_block, [(m, b) for m in makers for b in m.model.ratings.blocks])
    )
    predictions = []
    for model in models:
        lists, relevant, activity, testers, errors = zip(
            *(next(results) for _ in model.ratings.blocks), strict=True
        )
        total = sum(errors[1:], errors[0]) if model.rates else None
        predictions.append(
            Predictions(
                model.ratings,
                np.concatenate(lists),
                Rows.stack(list(relevant)),
                np.concatenate(activity),
                np.concatenate(testers),
                total,
            )
        )
    return predictions


def _errors(model: Model, block: int) -> Sums:
    train, everyone = model.ratings, model.ratings.layer(HELD).rows(block)
    sums = Sums({group: np.zeros((2, 3)) for group in ("all", "cold_user", "cold_item")})
    for _, users in train.users(block).take(np.flatnonzero(everyone.lengths)).batches(*_PREDICTION_BATCH):
        held = everyone.take(users.places)
        errors = clipped(model, model.predict(users, held.owners(), held.indices)).astype(float) - held.values
        groups = {
            "all": slice(None),
            "cold_user": held.spread(users.rows.lengths == 0),
            "cold_item": train.item_counts[held.indices] == 0,
        }
        testers = held.spread(are_testers(users.keys))
        for group, some in groups.items():
            for column, terms in enumerate((None, np.abs(errors[some]), np.square(errors[some]))):
                sums[group][:, column] += np.bincount(testers[some], terms, 2)
    return sums
