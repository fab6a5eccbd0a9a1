"""The blend's generators, and what each can do. The rest of the blend knows none of them by name."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from longtail.dataset.ratings import Ratings
from longtail.dataset.users import Users
from longtail.kernels.sparse import Rows
from longtail.models.base import Model, Plan
from longtail.models.blend.activity import Activity
from longtail.models.blend.pulse import Pulse
from longtail.models.blend.segments import Segments
from longtail.models.blend.shape import has_long_histories, head_share, is_small, learns_from_nights
from longtail.models.content.liked import LikedContent
from longtail.models.neighbors.base import faded
from longtail.models.neighbors.ease import Ease

_CONTENT_HEAD = 2000
# `ease` links only the most rated items, so with short histories they must hold most of the ratings.
_EASE_ITEMS, _EASE_SHARE = 5000, 0.8


@dataclass(frozen=True)
class Role:
    """This declares what a generator can do. A model that is not in GENERATORS gets these defaults."""

    make: Callable[[Ratings, Plan], Model] | None = None
    """This makes its model. Without it, the model is the one that has the generator's name."""
    share: float = 0.4
    """It puts forward this share of the blend's `candidates`."""
    is_default: Callable[[Ratings, Plan], bool] = lambda ratings, plan: False
    """This says whether it earns its time on data of this shape, and so is part of `default`."""
    is_scored: bool = True
    """Its scores are features."""
    prior: float = 0.0
    """Its score has this weight when there is nothing to learn from."""
    rests_on_fits: bool = True
    """Its scores come from a fit, which on a past night knows nothing of the newest items."""
    offers_own_items: bool = False
    """It offers users what they already had, which the others then leave to it."""
    knows_newcomers: bool = False
    """It has something to say about a user without events."""
    is_embedded: bool = False
    """An embedding of its links tells how close two items are."""
    links_likes: bool = False
    """Its links join the items that the same users like, over the whole catalogue."""
    relates: int = 0
    """The blend's related items are those of the generator for which this is highest."""


@dataclass(frozen=True)
class Generator:
    name: str
    model: Model
    role: Role

    @classmethod
    def named(cls, name: str, share: float, ratings: Ratings, plan: Plan) -> "Generator":
        role = replace(role_of(name), share=share)
        return cls(name, role.make(ratings, plan) if role.make else plan.model(name, ratings), role)


class FadedEase(Ease):
    """This applies the weights of `ease` to all of the user's likes, the latest most."""

    def lacks(self) -> str | None:
        return None if self.ratings.has_time else "timestamps"

    def history(self, users: Users) -> Rows:
        return faded(users, 10)


def trend_model(ratings: Ratings, plan: Plan) -> Model:
    return plan.model("recent" if ratings.has_time else "popular", ratings)


def _content_model(ratings: Ratings, plan: Plan) -> Model:
    return LikedContent(ratings, replace(plan, max_candidates=_CONTENT_HEAD))


def _always(ratings: Ratings, plan: Plan) -> bool:
    return True


def _suits_ease(ratings: Ratings, plan: Plan) -> bool:
    """It is the dearest to fit, and adds nothing to the next day's lists."""
    is_dense = has_long_histories(ratings) or head_share(ratings, _EASE_ITEMS) >= _EASE_SHARE
    return is_dense and not learns_from_nights(plan)


def _suits_item_knn(ratings: Ratings, plan: Plan) -> bool:
    """Scoring long histories costs likes times links, which only small data can afford for a gain of 1%."""
    return is_small(ratings) or not has_long_histories(ratings)


GENERATORS = {
    "ease": Role(share=0.5, is_default=_suits_ease, prior=0.7),
    "sparse_ease": Role(
        share=0.6, is_default=_always, prior=0.7, is_embedded=True, links_likes=True, relates=2
    ),
    "faded_ease": Role(FadedEase),
    "item_knn": Role(is_default=_suits_item_knn, relates=1),
    "next_item": Role(share=0.5, is_default=_always, is_embedded=True),
    "ials": Role(share=0.3, is_default=_always, prior=0.5),
    "segments": Role(Segments, share=0.25, is_default=_always, knows_newcomers=True),
    "repeats": Role(Activity, share=1.5, is_default=_always, offers_own_items=True, rests_on_fits=False),
    "pulse": Role(
        Pulse,
        share=0.75,
        is_default=lambda _, plan: learns_from_nights(plan),
        is_scored=False,
        rests_on_fits=False,
    ),
    "trend": Role(
        trend_model, share=0.125, is_default=lambda _, plan: not learns_from_nights(plan), is_scored=False
    ),
    "content": Role(_content_model),
}
RATERS = ("als", "item_knn")
"""The blend predicts the mean of these models' ratings."""
LAST_RESORT = "trend"
"""This generator works on any data, so it stands in where none of those that were asked for does."""


def role_of(name: str) -> Role:
    return GENERATORS.get(name, Role())
