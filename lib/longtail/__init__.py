"""A batch recommender on Apache Spark. These names are its Python API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from longtail.api.recommender import Recommender, fit, load
    from longtail.api.textbook import learn_item_features, similarity

__all__ = ["Recommender", "fit", "learn_item_features", "load", "similarity"]


def __getattr__(name: str) -> Any:
    # On first use, so that the command line starts quickly.
    if name not in __all__:
        raise AttributeError(f"module 'longtail' has no attribute {name!r}")
    module = "textbook" if name in ("similarity", "learn_item_features") else "recommender"
    return getattr(import_module(f"longtail.api.{module}"), name)
