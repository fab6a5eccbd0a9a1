"""A batch recommender on Apache Spark. These names are its Python API."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from longtail.api.backtesting import backtest
    from longtail.api.fitting import compare, fit, load
    from longtail.api.recommender import Recommender
    from longtail.api.textbook import learn_item_features, similarity

__all__ = ["Recommender", "backtest", "compare", "fit", "learn_item_features", "load", "similarity"]
_MODULES = {
    "Recommender": "recommender",
    "backtest": "backtesting",
    "learn_item_features": "textbook",
    "similarity": "textbook",
}


def __getattr__(name: str) -> object:
    # Names are imported on first use, so that the command line starts quickly.
    if name not in __all__:
        raise AttributeError(f"module 'longtail' has no attribute {name!r}")
    return getattr(import_module(f"longtail.api.{_MODULES.get(name, 'fitting')}"), name)
