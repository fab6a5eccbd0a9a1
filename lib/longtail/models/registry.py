"""Every model, by name. They are named and not imported, so that a lookup loads only the one it asks."""

from __future__ import annotations

from difflib import get_close_matches
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from longtail.errors import InputError

if TYPE_CHECKING:
    from longtail.models.model import Model

MODELS = {
    "popular": "Popular",
    "recent": "Recent",
    "baseline": "Baseline",
    "item_knn": "ItemKnn",
    "user_knn": "UserKnn",
    "als": "Als",
    "ials": "ImplicitAls",
    "svd": "Svd",
    "cofi": "Cofi",
    "bmf": "BayesianFactors",
    "ease": "Ease",
    "sequence": "Sequence",
    "content_profile": "ContentProfile",
    "content_regression": "ContentRegression",
    "blend": "Blend",
}


def known_model(name: str) -> str:
    if name not in MODELS:
        nearest = "".join(f" did you mean {match}?" for match in get_close_matches(name, MODELS, 1))
        raise InputError(f"there is no model {name!r};{nearest} Models: {', '.join(MODELS)}")
    return name


def model_class(name: str) -> type[Model]:
    return resolve_name(f"longtail.models.{known_model(name)}:{MODELS[name]}")
