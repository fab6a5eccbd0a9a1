"""In the blend's second stage, features describe each candidate to the ranker."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from longtail.dataset.ratings import Ratings
from longtail.dataset.users import Users, pick
from longtail.kernels.sparse import Rows
from longtail.kernels.top_n import link_terms
from longtail.models.base import Fitted, Model, Plan
from longtail.models.blend.activity import HALF_LIFE_SHARES, Activity, find_entries
from longtail.models.blend.candidates import Candidates
from longtail.models.blend.embedding import LinkEmbedding, LowPass
from longtail.models.blend.generators import Generator, trend_model
from longtail.models.blend.shape import has_long_histories
from longtail.models.neighbors.base import LinkModel, latest

_ASINH_STEEPNESS = 5.0
_FIRST_STEP_ITEMS = 50
Columns = dict[str, np.ndarray]
"""Each feature has a name and values of shape (users, places), or (users, 1) if it describes the user."""


class FeatureGroup(ABC):
    """A group computes a few related features."""

    def __init__(self, ratings: Ratings, plan: Plan, generators: Sequence[Generator]) -> None:
        self.ratings, self.plan, self.generators = ratings, plan, generators

    @property
    def applies(self) -> bool:
        """Return whether the data has what these features are made from."""
        return True

    @property
    def models(self) -> Sequence[Fitted]:
        """Return the models that must be fitted for these features."""
        return ()

    @abstractmethod
    def columns(self, candidates: Candidates) -> Columns: ...

    def evidence(self, generator: Generator, candidates: Candidates) -> Columns:
        """Return those of the columns that are 0 for an item about which a generator has nothing to say."""
        return {}

    @property
    def priors(self) -> dict[str, float]:
        """Return the weights that some of the features have when there is nothing to learn from."""
        return {}


def score_columns(generator: Generator, candidates: Candidates) -> Columns:
    """Return a generator's scores relative to the user's best, both as they are and through asinh.

    One strong link, as to a sequel, tells more than many weak ones with the same sum.
    """
    name, model, scale = generator.name, generator.model, candidates.scales[generator.name]
    if isinstance(model, LinkModel):
        scores, strongest = model.score_and_strongest(candidates.users, candidates.items)
        raw = {name: scores, f"{name}, strongest link": 2 * strongest}
    else:
        raw = {name: model.score(candidates.users, candidates.items)}
    inverse = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 1e-9)
    relative = {name: np.clip(values * inverse, -5, 5) for name, values in raw.items()}
    return relative | {_bent(name): np.arcsinh(_ASINH_STEEPNESS * r) / 2 for name, r in relative.items()}


def _bent(name: str) -> str:
    return f"{name}, asinh"


class Scores(FeatureGroup):
    """Every generator scores every candidate, whichever put it forward."""

    def columns(self, candidates: Candidates) -> Columns:
        found = Columns()
        for generator in self.generators:
            found |= self.evidence(generator, candidates)
        return found

    def evidence(self, generator: Generator, candidates: Candidates) -> Columns:
        return score_columns(generator, candidates) if generator.name in candidates.scales else {}

    @property
    def priors(self) -> dict[str, float]:
        return {_bent(g.name): g.role.prior for g in self.generators if g.role.prior}


class Confidence(FeatureGroup):
    """This tells how high each generator's best scores are for the user, and how popular their likes are."""

    @property
    def applies(self) -> bool:
        """These levels grow with the data, so a ranker that learns from a sample would misread them."""
        return self.ratings.whole.count <= self.plan.split.max_ratings

    def columns(self, candidates: Candidates) -> Columns:
        liked = candidates.users.liked
        usual = liked.with_values(np.log1p(self.ratings.item_counts[liked.indices])).means()
        levels = {f"best scores of {name}": np.log(scale + 1e-3) for name, scale in candidates.scales.items()}
        return levels | {"usual popularity": usual[:, None]}


class Popularity(FeatureGroup):
    """This compares an item's popularity with that of the items that the user likes."""

    @cached_property
    def _log_popularity(self) -> np.ndarray:
        return np.log1p(self.ratings.item_counts, dtype=np.float32) / 2

    def columns(self, candidates: Candidates) -> Columns:
        liked = candidates.users.liked
        usual = liked.with_values(self._log_popularity[liked.indices]).means().astype(np.float32)
        relative = pick(self._log_popularity, candidates.items) - usual[:, None]
        return {
            "popularity": relative,
            "distance from usual popularity": relative**2,
            "number of likes": np.log1p(liked.lengths)[:, None],
        }


class Trend(FeatureGroup):
    """This gives the share of an item's likes that are recent."""

    @property
    def applies(self) -> bool:
        return self.ratings.has_time

    @property
    def models(self) -> Sequence[Fitted]:
        return [self._recent]

    @cached_property
    def _recent(self) -> Model:
        return trend_model(self.ratings, self.plan)

    def columns(self, candidates: Candidates) -> Columns:
        recent = self._recent.score(candidates.users, candidates.items)
        likes = pick(self.ratings.item_likes, candidates.items)
        return {"recent popularity": np.log((recent + 0.1) / (likes + 2))}


class PredictedRating(FeatureGroup):
    """This gives the rating that `als` predicts, in standard deviations from the mean."""

    @property
    def applies(self) -> bool:
        return self.ratings.feedback.explicit

    @property
    def models(self) -> Sequence[Fitted]:
        return [self._als]

    @cached_property
    def _als(self) -> Model:
        return self.plan.model("als", self.ratings)

    def columns(self, candidates: Candidates) -> Columns:
        predicted = self._als.score(candidates.users, candidates.items)
        return {"predicted rating": (predicted - self.ratings.mean) / self.ratings.deviation}


class Closeness(FeatureGroup):
    """This gives the cosine between a candidate and the user's likes, in embeddings of the item links."""

    @cached_property
    def _embeddings(self) -> dict[str, LinkEmbedding]:
        sources = (g for g in self.generators if g.role.is_embedded)
        return {g.name: LinkEmbedding(g.model) for g in sources if isinstance(g.model, LinkModel)}

    @property
    def models(self) -> Sequence[Fitted]:
        return list(self._embeddings.values())

    @cached_property
    def _for_each_like(self) -> LinkEmbedding | None:
        """Return the embedding in which to compare single likes, which costs too much for long histories."""
        names = [g.name for g in self.generators if g.role.links_likes and g.name in self._embeddings]
        return self._embeddings[names[0]] if names and not has_long_histories(self.ratings) else None

    def columns(self, candidates: Candidates) -> Columns:
        users, histories = candidates.users, {"likes": candidates.users.liked}
        if self.ratings.has_time:
            histories |= {"latest likes": latest(users, 0.6), "last like": latest(users, 0)}
        found = {
            f"closeness to {part} by {name}": embedding.closeness(history, candidates.items)
            for name, embedding in self._embeddings.items()
            for part, history in histories.items()
        }
        if self._for_each_like:
            # A mean misses an item that is close to just one of a user's several interests.
            largest, powers = self._for_each_like.nearest(users.liked, candidates.items)
            found["closeness to the nearest like"] = -np.log(1.01 - largest)
            found["share of close likes"] = np.log(powers + 0.01)
        return found


class Spectrum(FeatureGroup):
    """This smooths a user's likes over the whole matrix, which reaches items that share no user with them."""

    @property
    def applies(self) -> bool:
        """Long histories have links to nearly every item, and gain nothing."""
        return not has_long_histories(self.ratings)

    @cached_property
    def _low_pass(self) -> LowPass:
        return LowPass(self.ratings, self.plan)

    @property
    def models(self) -> Sequence[Fitted]:
        return [self._low_pass]

    def columns(self, candidates: Candidates) -> Columns:
        scores = np.clip(self._low_pass.scores(candidates.users.liked, candidates.items), -5, 5)
        return {
            "low pass": scores,
            "low pass, asinh": np.arcsinh(_ASINH_STEEPNESS * scores) / 2,
            "activity of the item's users": self._low_pass.audience(candidates.items),
        }


class Paths(FeatureGroup):
    """This follows the links between likes a second step, and weighs each item's links in and out."""

    @property
    def applies(self) -> bool:
        """A long history reaches nearly every item in one step."""
        return self._source is not None and not has_long_histories(self.ratings)

    @cached_property
    def _source(self) -> LinkModel | None:
        models = (generator.model for generator in self.generators if generator.role.links_likes)
        return next((model for model in models if isinstance(model, LinkModel)), None)

    @cached_property
    def _link_weights(self) -> dict[str, np.ndarray]:
        assert self._source
        links = self._source.links
        sums = {"in": np.bincount(links.indices, links.values, links.height), "out": links.sums()}
        return {f"weight of links {way}": np.log(np.maximum(total, 0) + 0.05) for way, total in sums.items()}

    def columns(self, candidates: Candidates) -> Columns:
        assert self._source
        users, ratings = candidates.users, self.ratings
        # The first step ignores the rules, so an item's features do not depend on the other candidates.
        items, scores = self._source.top(users, ratings.catalogue, users.rows, _FIRST_STEP_ITEMS)
        scores = np.maximum(scores, 0)
        shares = Rows.from_lists(items, scores / np.maximum(scores.sum(axis=1, keepdims=True), 1e-9))
        reached = link_terms(shares, self._source.links, ratings.item_count, candidates.items, False)[0]
        found = {name: weights[candidates.items] for name, weights in self._link_weights.items()}
        return found | {"two steps": np.arcsinh(100 * reached), "two steps, fine": np.arcsinh(1000 * reached)}


class Events(FeatureGroup):
    """This describes an item's momentum, its kinds of event, and the user's own events on it."""

    @property
    def applies(self) -> bool:
        return not self.ratings.feedback.explicit

    @cached_property
    def _activity(self) -> Activity:
        return Activity(self.ratings, self.plan)

    @property
    def models(self) -> Sequence[Fitted]:
        return [self._activity]

    @cached_property
    def _by_item(self) -> dict[str, np.ndarray]:
        activity, totals = self._activity, self._activity.item_totals
        counted = {f"share of {name}": f"named {name}" for name in activity.summary["event_names"]}
        if self.ratings.has_time:
            counted |= {f"{span}-term momentum": span for span in HALF_LIFE_SHARES}
        if activity.has_repeats:
            counted["share of repeats"] = "repeats"
        # Each share is shrunk towards that of all items, and taken relative to it.
        usual = {key: (totals[key].sum() + 1) / (totals["events"].sum() + 1) for key in counted.values()}
        return {
            name: np.log((totals[key] / usual[key] + 5) / (totals["events"] + 5))
            for name, key in counted.items()
        }

    def columns(self, candidates: Candidates) -> Columns:
        found = {name: values[candidates.items] for name, values in self._by_item.items()}
        if not self._activity.has_repeats:
            return found
        return found | self._own_events(candidates) | self._habits(candidates.users)

    def evidence(self, generator: Generator, candidates: Candidates) -> Columns:
        speaks = generator.role.offers_own_items and self._activity.has_repeats
        return self._own_events(candidates) if speaks else {}

    def _own_events(self, candidates: Candidates) -> Columns:
        activity, users = self._activity, candidates.users
        rows, events = users.rows, users.events
        counts, (visits, visits_since) = activity.pair_totals(users, None), activity.visits(users)
        by_pair = {
            "had it": np.ones(len(counts)),
            "times had": np.log1p(counts),
            "amount had": np.log1p(users.strengths),
            "share of visits with it": np.minimum(counts / rows.spread(np.maximum(visits, 1)), 2),
            "had in the last visits": np.log1p(activity.pair_totals(users, 0.6**visits_since)),
            "had very lately": np.log1p(activity.faded_counts(users, 0.1)),
            "had lately": np.log1p(activity.faded_counts(users, 1)),
            "time since had": np.log1p(activity.gaps_since(users.times)),
        }
        for name in activity.summary["event_names"]:
            named = events.names == self.ratings.event_names.index(name)
            by_pair[f"own {name}"] = np.log1p(activity.pair_totals(users, named))
            by_pair[f"own {name} lately"] = np.log1p(activity.pair_totals(users, named * 0.5**visits_since))
        entries = find_entries(rows, np.arange(len(users))[:, None], candidates.items)
        return {
            f"repeats, {name}": np.append(values, 0).astype(np.float32)[entries]
            for name, values in by_pair.items()
        }

    def _habits(self, users: Users) -> Columns:
        activity, rows, events = self._activity, users.rows, users.events
        visits = activity.visits(users)[0]
        idle = np.append(activity.gaps_since(events.times), 0)[events.indptr[1:] - 1] * (visits > 0)
        by_user = {
            "number of visits": np.log1p(visits),
            "events per item": np.log((events.rows.lengths + 1) / (rows.lengths + 1)),
            "time since last visit": np.log1p(idle),
        }
        return {name: values[:, None] for name, values in by_user.items()}


FEATURES: dict[str, type[FeatureGroup]] = {
    "scores": Scores,
    "confidence": Confidence,
    "popularity": Popularity,
    "trend": Trend,
    "rating": PredictedRating,
    "closeness": Closeness,
    "spectrum": Spectrum,
    "paths": Paths,
    "events": Events,
}
