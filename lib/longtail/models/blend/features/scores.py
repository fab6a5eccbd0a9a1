"""These features are what the models make of a candidate."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from longtail.models.base import Fitted, Model
from longtail.models.blend.candidates import Candidates
from longtail.models.blend.features.base import Columns, FeatureGroup, bent
from longtail.models.blend.generators import Generator
from longtail.models.blend.shape import learns_from_nights
from longtail.models.neighbors.base import LinkModel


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
    return relative | {_bent_name(name): bent(r) for name, r in relative.items()}


def _bent_name(name: str) -> str:
    return f"{name}, asinh"


class Scores(FeatureGroup):
    """Every generator scores every candidate, whichever put it forward."""

    rests_on_fits = True

    def columns(self, candidates: Candidates) -> Columns:
        found = Columns()
        for generator in self.generators:
            found |= self.evidence(generator, candidates)
        return found

    def evidence(self, generator: Generator, candidates: Candidates) -> Columns:
        return score_columns(generator, candidates) if generator.name in candidates.scales else {}

    @property
    def priors(self) -> dict[str, float]:
        return {_bent_name(g.name): g.role.prior for g in self.generators if g.role.prior}


class Confidence(FeatureGroup):
    """This tells how high each generator's best scores are for the user, and how popular their likes are."""

    @property
    def applies(self) -> bool:
        """These levels grow with the data, so a ranker that learns from a sample would misread them."""
        return self.ratings.whole.count <= self.plan.split.max_ratings

    @property
    def is_default(self) -> bool:
        return not learns_from_nights(self.plan)

    def columns(self, candidates: Candidates) -> Columns:
        liked = candidates.users.liked
        usual = liked.with_values(np.log1p(self.ratings.item_counts[liked.indices])).means()
        levels = {f"best scores of {name}": np.log(scale + 1e-3) for name, scale in candidates.scales.items()}
        return levels | {"usual popularity": usual[:, None]}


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
