"""Which model serves. On thin data the highest score is mostly luck, so it takes a clear lead to win."""

from collections.abc import Mapping

import numpy as np

from longtail.evaluation.estimates import is_clear_gain
from longtail.models.base import Model
from longtail.models.blend.model import Blend


def ranked(scores: Mapping[Model, np.ndarray]) -> tuple[str, ...]:
    """Return the names of the models, the one to serve first, given each one's score for the same users.

    The favourite is the blend or, without it, the personal model with the highest score. Another model
    comes before it only if it beats it clearly, user by user. Among equals, the one named last leads.
    """
    by_score = sorted(scores, key=lambda model: scores[model].sum())[::-1]
    favourite = max(by_score, key=lambda model: (model.name == Blend.name, model.personal))

    def place(model: Model) -> int:
        return 1 if model is favourite else 0 if is_clear_gain(scores[model] - scores[favourite]) else 2

    return tuple(model.name for model in sorted(by_score, key=place))
