from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple, NotRequired, cast

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.dataset.ratings import Ratings
from longtail.dataset.splits import hold_out, sample_users, settle_method
from longtail.dataset.timeline import newest_time
from longtail.dataset.users import Users
from longtail.kernels.links import add_shares
from longtail.kernels.sparse import Rows
from longtail.kernels.top_n import Ranked
from longtail.models.base import Fitted, Model, Plan, SettingValues
from longtail.models.blend import upgrade
from longtail.models.blend.candidates import Candidates, generate
from longtail.models.blend.examples import Examples
from longtail.models.blend.generators import RATERS
from longtail.models.blend.holdout import HoldoutRanker
from longtail.models.blend.lessons import Lessons
from longtail.models.blend.rankers import Scorer
from longtail.models.blend.settings import BlendSettings
from longtail.models.blend.shape import learns_from_nights
from longtail.models.blend.stages import Stages, as_table
from longtail.models.blend.teaching import RankerFacts, fold_of, learn_rankers, read_rankers
from longtail.models.factorization.base import FactorModel
from longtail.models.forecast import store_forecast
from longtail.models.neighbors.base import LinkModel

if TYPE_CHECKING:
    from optuna import Trial

# A ranker from a hold-out is kept until the number of ratings has changed by this factor.
_GROWTH_TO_RELEARN = 1.25
_VALIDATION_DEPTH = 2
_KEPT_PLACES = 40
# A newcomer's items are ranked this many times as deep, since rules will remove some.
_FORECAST_DEPTH = 2
_BATCH = 500, 500_000


class BlendFacts(RankerFacts):
    generators: dict[str, float]
    """This names the generators, each with its share of the candidates."""
    features: list[str]
    """These are the groups of features."""
    learned_on: int
    """There were this many ratings when the ranker was learned."""
    setup: str
    nights: NotRequired[int]
    """The ranker learned from this many past nights, and not from one hold-out."""
    maturing: NotRequired[str]
    described_by: NotRequired[list[str]]
    """These are the features that its stages give."""


class _WorkedOut(NamedTuple):
    """`top` keeps this for some users as long as they exist, since their reasons are asked for next."""

    items: np.ndarray
    scales: dict[str, np.ndarray]
    features: np.ndarray


class Blend(Model):
    """The blend ranks its generators' candidates by their features.

    Where users come back over time, the ranker learns from past nights what they take next. Otherwise the
    blend holds some of its own ratings out, and the ranker learns to find those. Either way, the generators
    that serve are fitted on all of its ratings.

    A predicted rating is the mean of those of `als` and `item_knn`, whose errors differ in kind.
    """

    name = "blend"
    settings: BlendSettings
    predicts_ratings = True

    def __init__(self, ratings: Ratings, plan: Plan) -> None:
        super().__init__(ratings, plan)
        self._worked_out: dict[int, _WorkedOut] = {}

    @cached_property
    def _planned(self) -> Stages:
        return Stages.of(self.ratings, self.plan, self.settings)

    @property
    def members(self) -> list[Fitted]:
        """Return what its generators and features rest on."""
        return self._planned.members

    def needs(self, cluster: Cluster) -> Sequence[Fitted]:
        return [*self.members, *(self._raters if self.rates else []), self._teacher(cluster)]

    def earlier_ratings(self, cluster: Cluster) -> Ratings | None:
        lessons = None if self._is_validation or self.fitted else self._lessons(cluster)
        return lessons.first_ratings(cluster) if lessons else None

    @property
    def _is_validation(self) -> bool:
        """Return whether the ranker is learned from the very likes that this blend will be measured on.

        Each user is then scored by the ranker of their fold, and no further hold-out has to be fitted.
        """
        return self.ratings.depth >= _VALIDATION_DEPTH

    def _teacher(self, cluster: Cluster) -> Lessons | HoldoutRanker | Blend:
        """Return what its ranker comes from."""
        split, seed, holdout = self.plan.split, self.plan.seed, self.ratings
        if not self._is_validation:
            if teacher := self._lessons(cluster) or self._reusable():
                return teacher
            sample = sample_users(cluster, self.ratings, split, self.plan.engine)
            holdout = hold_out(cluster, sample, settle_method(cluster, sample, split, seed), seed)
        return HoldoutRanker(replace(self._planned, ratings=holdout), self.settings)

    def _lessons(self, cluster: Cluster) -> Lessons | None:
        """Return the past nights to learn from. A split that ends at a moment borrows the whole history's."""
        if not learns_from_nights(self.plan):
            return None
        own, shared = (Lessons(r, self.plan, self.settings) for r in (self.ratings, self.ratings.whole))
        if not self.ratings.is_whole and shared.can_teach(cluster, self.ratings):
            return shared
        return own if own.nights(cluster) else None

    def _reusable(self) -> Blend | None:
        """Return last night's blend if its hold-out still suits. For a split it has seen too much."""
        if self.plan.last_night is None or self.plan.relearn or not self.ratings.is_whole:
            return None
        before = Blend(self.plan.last_night, self.plan)
        if not before.fitted or before._facts["setup"] != self._planned.setup:
            return None
        fewer, more = sorted([before._facts["learned_on"], self.ratings.count])
        has_learned = before._facts["users"] and "nights" not in before._facts
        return before if has_learned and more <= _GROWTH_TO_RELEARN * fewer else None

    def fit(self, cluster: Cluster) -> BlendFacts:
        teacher = self._teacher(cluster)
        if isinstance(teacher, Lessons):
            now = newest_time(cluster, self.ratings)
            return cluster.map("Learning the ranker", partial(self._learn_from, teacher), [now])[0]
        (self.folder / "rankers.arrow").write_bytes((teacher.folder / "rankers.arrow").read_bytes())
        return (
            teacher._facts
            if isinstance(teacher, Blend)
            else self._with_setup(cast(RankerFacts, teacher.facts))
        )

    def _with_setup(self, facts: RankerFacts) -> BlendFacts:
        return {
            **facts,
            "generators": {generator.name: generator.role.share for generator in self._planned.generators},
            "features": self._planned.applied_features,
            "learned_on": self.ratings.count,
            "setup": self._planned.setup,
        }

    def _learn_from(self, lessons: Lessons, now: int) -> BlendFacts:
        """Learn from the nights that were judged by `now`, and store the order of items for newcomers."""
        maturing = lessons.summary["maturing"]
        stages = replace(self._planned, maturing=maturing)
        nights = [examples for until, examples in lessons.examples().items() if until <= now]
        examples = Examples.stack([Examples.empty(lessons.summary["features"]), *nights])
        examples = replace(examples.described_by(stages.feature_names), priors=stages.priors)
        facts = self._with_setup(learn_rankers(examples, self.settings, self.plan.seed, self.folder))
        facts.update({"nights": len(nights), "maturing": maturing, "described_by": stages.feature_names})
        if facts["users"]:
            learned = Blend(self.ratings, self.plan)
            learned.facts, learned._stages = facts, stages
            learned._store_forecast()
        return facts

    def _store_forecast(self) -> None:
        nobody, is_rated = Users.nobody(self.ratings), self.ratings.popularity > 0
        count = _FORECAST_DEPTH * self.settings.candidates
        found = generate(self._stages.generators, nobody, is_rated, nobody.rows, count, for_everyone=True)
        items, scores = found.items[0], self._ranked(nobody, self._table(found))[0]
        store_forecast(self.ratings, items[items >= 0], scores[items >= 0])

    @cached_property
    def _facts(self) -> BlendFacts:
        return cast(BlendFacts, upgrade.upgraded_facts(self.facts))

    @cached_property
    def _stages(self) -> Stages:
        facts = self._facts
        return Stages(
            self.ratings, self.plan, facts["generators"], tuple(facts["features"]), facts.get("maturing")
        )

    @cached_property
    def _feature_names(self) -> list[str]:
        return [name for name in self._facts["weights"] if name in self._stages.feature_names]

    @cached_property
    def _scorers(self) -> list[Scorer]:
        """Return the ranker of each fold for a validation split, and otherwise their mean alone."""
        kind, weights = self._facts["ranker"], self._facts["weights"]
        stored = upgrade.rankers_among_facts(self.facts) or read_rankers(self.folder, kind)
        is_present = [name in self._feature_names for name in weights]
        rankers = [upgrade.without_absent_features(ranker, is_present) for ranker in stored]
        return (
            [ranker.score for ranker in rankers] if self._is_validation else [type(rankers[0]).mean(rankers)]
        )

    def _table(self, candidates: Candidates) -> np.ndarray:
        """Return the ranker's features, of shape (features, users, places)."""
        return as_table(self._stages.columns(candidates), self._feature_names, candidates.items.shape)

    def _ranked(self, users: Users, table: np.ndarray) -> np.ndarray:
        rows = table.reshape(len(table), table.shape[1] * table.shape[2]).T
        if len(self._scorers) == 1:
            return self._scorers[0](rows).reshape(table.shape[1:])
        scores = np.stack([score(rows).reshape(table.shape[1:]) for score in self._scorers])
        return np.asarray(scores[fold_of(users.keys) % len(scores), np.arange(len(users))])

    def top(self, users: Users, allowed: np.ndarray, banned: Rows, n: int) -> Ranked:
        found = generate(self._stages.generators, users, allowed, banned, max(self.settings.candidates, n), n)
        items, scores = np.full((len(users), n), -1, np.int32), np.full((len(users), n), -np.inf, np.float32)
        kept = np.zeros((len(self._feature_names), len(users), min(n, _KEPT_PLACES)), np.float32)
        is_first = id(users) not in self._worked_out
        for rows, batch in found.batches(*_BATCH):
            table = self._table(batch)
            ranked = np.where(batch.items >= 0, self._ranked(batch.users, table), np.float32(-np.inf))
            # Items come in falling order, so a stable sort of the reverse puts the lower of equals first.
            order = ranked.shape[1] - 1 - np.argsort(-ranked[:, ::-1], axis=1, kind="stable")[:, :n]
            cells, width = order + ranked.shape[1] * np.arange(len(rows))[:, None], order.shape[1]
            items[rows, :width], scores[rows, :width] = batch.items.take(cells), ranked.take(cells)
            if is_first:
                by_cell = table.reshape(len(table), ranked.size)
                kept[:, rows, : min(width, _KEPT_PLACES)] = by_cell.take(cells[:, :_KEPT_PLACES], axis=1)
        if is_first:
            weakref.finalize(users, self._worked_out.pop, id(users))
            self._worked_out[id(users)] = _WorkedOut(items[:, :_KEPT_PLACES].copy(), found.scales, kept)
        return items, scores

    def _table_of(self, users: Users, lists: np.ndarray) -> np.ndarray:
        """Return the features of any lists. Those that `top` has worked out are not computed again."""
        if id(users) not in self._worked_out:
            found = generate(self._stages.generators, users, self.ratings.catalogue, users.rows, 0)
            return self._table(replace(found, items=lists))
        items, scales, kept = self._worked_out[id(users)]
        matches = lists[:, :, None] == items[:, None, :]
        cells = matches.argmax(axis=2) + items.shape[1] * np.arange(len(users))[:, None]
        table = kept.reshape(len(kept), items.size).take(cells, axis=1)
        is_missing = (lists >= 0) & ~matches.any(axis=2)
        if len(others := np.flatnonzero(is_missing.any(axis=1))):
            missing = Candidates(users, np.where(is_missing, lists, np.int32(-1)), scales).take(others)
            table[:, others] = np.where(is_missing[others], self._table(missing), table[:, others])
        return np.asarray(table)

    def score(self, users: Users, lists: np.ndarray) -> np.ndarray:
        return self._ranked(users, self._table_of(users, lists))

    def predict(self, users: Users, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        if not self.rates:
            return super().predict(users, rows, items)
        return np.asarray(np.mean([rater.predict(users, rows, items) for rater in self._raters], axis=0))

    @cached_property
    def _raters(self) -> list[Model]:
        return [self.plan.model(name, self.ratings) for name in RATERS]

    def related(self, items: np.ndarray, allowed: np.ndarray, n: int) -> Ranked:
        """Return the related items of the member that knows them best."""
        if self.rates:
            return next(rater for rater in self._raters if isinstance(rater, LinkModel)).related(
                items, allowed, n
            )
        source = max(self._stages.generators, key=lambda generator: generator.role.relates)
        return source.model.related(items, allowed, n)

    @property
    def _factors(self) -> Model | None:
        return next((g.model for g in self._stages.generators if isinstance(g.model, FactorModel)), None)

    def item_vectors(self) -> np.ndarray | None:
        """Return the vectors of its first factor model, which is `ials` by default."""
        return self._factors.item_vectors() if self._factors else None

    def user_vectors(self, users: Users) -> np.ndarray | None:
        return self._factors.user_vectors(users) if self._factors else None

    def reasons(self, users: Users, lists: np.ndarray) -> np.ndarray:
        """Share among the likes what each generator adds to the score, as the generator shares its own.

        A generator adds what the score would lose if that generator had nothing to say about the item.
        """
        table = self._table_of(users, lists)
        scores = self._ranked(users, table)
        total = np.zeros((len(users.liked.indices), lists.shape[1]), np.float32)
        for generator in self._stages.generators:
            own = np.isin(self._feature_names, self._stages.evidence_names[generator.name])
            if own.any() and (terms := generator.model.reasons(users, lists)) is not None:
                gain = scores - self._ranked(users, table * ~own[:, None, None])
                # The floor leaves an item a reason even if it is listed for its popularity alone.
                add_shares(
                    users.liked.indptr, terms, np.maximum(gain, 1e-6) * (table[own.argmax()] > 0), total
                )
        return total

    @classmethod
    def suggest(cls, trial: Trial) -> SettingValues:
        return {
            "candidates": trial.suggest_int("candidates", 40, 200, log=True),
            "regularization": trial.suggest_float("regularization", 0.3, 100, log=True),
        }
