"""A model's order of items for users without events. Reading it imports no model."""

import numpy as np

from longtail.dataset.ratings import Ratings
from longtail.lake.arrays import read_arrays, write_arrays
from longtail.lake.location import Location
from longtail.models.base import Plan


def _file(ratings: Ratings) -> Location:
    return ratings.folder / Plan.model_dir / "blend" / "forecast.arrow"


def store_forecast(ratings: Ratings, items: np.ndarray, scores: np.ndarray) -> None:
    """Store the best items for a newcomer, with the logarithms of their odds."""
    write_arrays(_file(ratings), items=items, odds=np.exp(scores - scores.max(initial=-np.inf)))


def with_forecast(ratings: Ratings, popularity: np.ndarray) -> np.ndarray:
    """Return scores by which the items of any forecast lead, and the others keep their order."""
    if not _file(ratings).is_file():
        return popularity
    forecast, scores = read_arrays(_file(ratings)), popularity.copy()
    scores[forecast["items"]] = 0
    scores[forecast["items"]] = scores.max() + popularity.max() * np.maximum(forecast["odds"], 1e-6)
    return scores
