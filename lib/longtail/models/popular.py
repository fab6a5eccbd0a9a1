from functools import cached_property

import numpy as np

from longtail.models.ordered import OrderedModel


class Popular(OrderedModel):
    """The items with the most users first."""

    name = "popular"

    @cached_property
    def item_scores(self) -> np.ndarray:
        return self.ratings.item_counts.astype(np.float32)
