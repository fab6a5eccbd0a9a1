"""This module names every model. It imports none, so that a lookup loads only the one that it asks."""

from __future__ import annotations

from difflib import get_close_matches

from longtail import plugins
from longtail.errors import InputError

BUILT_IN = {
    "popular": "longtail.models.popular:Popular",
    "recent": "longtail.models.recent:Recent",
    "baseline": "longtail.models.baseline:Baseline",
    "item_knn": "longtail.models.neighbors.item_knn:ItemKnn",
    "user_knn": "longtail.models.neighbors.user_knn:UserKnn",
    "als": "longtail.models.factorization.als:Als",
    "ials": "longtail.models.factorization.ials:ImplicitAls",
    "svd": "longtail.models.factorization.svd:Svd",
    "cofi": "longtail.models.factorization.cofi:Cofi",
    "bmf": "longtail.models.factorization.bmf:BayesianFactors",
    "ease": "longtail.models.neighbors.ease:Ease",
    "sparse_ease": "longtail.models.neighbors.sparse_ease:SparseEase",
    "next_item": "longtail.models.neighbors.next_item:NextItem",
    "sequence": "longtail.models.neighbors.sequence:Sequence",
    "content_profile": "longtail.models.content.profile:ContentProfile",
    "content_regression": "longtail.models.content.regression:ContentRegression",
    "blend": "longtail.models.blend.model:Blend",
}
MODELS = BUILT_IN | {
    name: point.value for name, point in plugins.installed("models").items() if name not in BUILT_IN
}
"""These are ours, followed by those that other packages name in the entry point group `longtail.models`."""


def default_models(explicit: bool) -> tuple[str, ...]:
    """Return the models that a night compares. Those that predict ratings have nothing to do on events."""
    raters = ("baseline", "item_knn", "als") if explicit else ()
    return ("popular", *raters, "ials", "sparse_ease", "blend")


def known_model(name: str) -> str:
    """Return the name if a model has it, or else raise an error that lists the models."""
    if name not in MODELS:
        nearest = "".join(f" did you mean {match}?" for match in get_close_matches(name, MODELS, 1))
        raise InputError(f"there is no model {name!r};{nearest} Models: {', '.join(MODELS)}")
    return name
