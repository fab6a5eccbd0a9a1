"""These features look beyond the direct links between items."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from longtail.kernels.listed import link_terms
from longtail.kernels.sparse import Rows
from longtail.models.base import Fitted
from longtail.models.blend.candidates import Candidates
from longtail.models.blend.embedding import LinkEmbedding, LowPass
from longtail.models.blend.features.base import Columns, FeatureGroup, bent
from longtail.models.blend.shape import has_long_histories, learns_from_nights
from longtail.models.neighbors.base import LinkModel, latest

_FIRST_STEP_ITEMS = 50


class Closeness(FeatureGroup):
    """This gives the cosine between a candidate and the user's likes, in embeddings of the item links."""

    rests_on_fits = True

    @property
    def is_default(self) -> bool:
        return not (learns_from_nights(self.plan) and has_long_histories(self.ratings))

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
            f"closeness to {part} by {name}": cosines
            for name, embedding in self._embeddings.items()
            for part, cosines in zip(
                histories, embedding.closeness(list(histories.values()), candidates.items), strict=True
            )
        }
        if self._for_each_like:
            # A mean misses an item that is close to just one of a user's several interests.
            largest, powers = self._for_each_like.nearest(users.liked, candidates.items)
            found["closeness to the nearest like"] = -np.log(1.01 - largest)
            found["share of close likes"] = np.log(powers + 0.01)
        return found


class Spectrum(FeatureGroup):
    """This smooths a user's likes over the whole matrix, which reaches items that share no user with them."""

    rests_on_fits = True

    @property
    def is_default(self) -> bool:
        return not learns_from_nights(self.plan)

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
            "low pass, asinh": bent(scores),
            "activity of the item's users": self._low_pass.audience(candidates.items),
        }


class Paths(FeatureGroup):
    """This follows the links between likes a second step, and weighs each item's links in and out."""

    rests_on_fits = True

    @property
    def is_default(self) -> bool:
        return not learns_from_nights(self.plan)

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
