"""What the blend knows about a candidate."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from longtail.engine.ratings import Ratings, Users, pick
from longtail.kernels.sparse import Rows
from longtail.models.content import ContentModel
from longtail.models.ease import Ease
from longtail.models.links import faded
from longtail.models.model import Model, Plan

_LATELY = 10
_CONTENT_HEAD = 2000
_SCALE_PLACES = 10
_BEND = 5.0


class LatestEase(Ease):
    """The weights of `ease`, applied mostly to the user's latest likes."""

    def lacks(self) -> str | None:
        return None if self.ratings.has_time else "timestamps"

    def history(self, users: Users) -> Rows:
        return faded(users, _LATELY)


class LikedContent(ContentModel):
    """The cosine of an item's features and those of the user's liked items together."""

    name = "liked_content"

    def tastes(self, users: Users) -> tuple[Rows, np.ndarray]:
        return self.mixed(users.liked, self.directions).normalized(), np.zeros(len(users), np.float32)


@dataclass(frozen=True)
class Member:
    name: str
    model: Model
    share: float
    """How many candidates it brings, as a share of the blend's `candidates`."""


@dataclass(frozen=True)
class Candidates:
    items: np.ndarray
    """A row of distinct items per user, then -1."""
    scales: dict[str, np.ndarray]
    """Per member and user, the size of a good score, which makes users comparable."""


class Signals:
    def __init__(self, ratings: Ratings, plan: Plan) -> None:
        self.ratings = ratings
        members = [
            Member("ease", plan.model("ease", ratings), 1),
            Member("latest ease", LatestEase(ratings, plan), 0.5),
            Member("ials", plan.model("ials", ratings), 0.5),
            Member("item_knn", plan.model("item_knn", ratings), 0.25),
            Member("sequence", plan.model("sequence", ratings), 0.5),
            Member("content", LikedContent(ratings, replace(plan, max_candidates=_CONTENT_HEAD)), 0.1),
        ]
        self.members = [member for member in members if not member.model.lacks()]
        self._trend = plan.model("recent" if ratings.has_time else "popular", ratings)
        self._rater = plan.model("als", ratings) if ratings.feedback.explicit else None

    @property
    def models(self) -> list[Model]:
        """Those that must be fitted."""
        members = [
            member.model for member in self.members if not isinstance(member.model, LatestEase | LikedContent)
        ]
        return [*members, self._trend, *filter(None, [self._rater])]

    def candidates(self, users: Users, allowed: np.ndarray, banned: Rows, count: int) -> Candidates:
        lists, scales = [self._trend.top(users, allowed, banned, max(count // 8, 1))[0]], {}
        for member in self.members:
            items, scores = member.model.top(
                users, allowed, banned, max(int(member.share * count), _SCALE_PLACES)
            )
            best = np.maximum(scores[:, :_SCALE_PLACES], 0)
            scales[member.name] = best.sum(axis=1, keepdims=True) / np.maximum(
                (best > 0).sum(axis=1, keepdims=True), 1
            )
            lists.append(np.where(scores > 0, items, -1))
        items = np.sort(np.hstack(lists), axis=1)
        items[:, 1:][items[:, 1:] == items[:, :-1]] = -1
        items[users.liked.lengths == 0] = -1
        items = np.sort(items, axis=1)[:, ::-1]
        return Candidates(
            np.ascontiguousarray(items[:, : max((items >= 0).sum(axis=1).max(initial=0), 1)]), scales
        )

    @staticmethod
    def relative(scores: np.ndarray, scales: np.ndarray) -> np.ndarray:
        return np.asarray(
            np.clip(np.divide(scores, scales, out=np.zeros_like(scores), where=scales > 1e-9), -3, 3)
        )

    @staticmethod
    def of_member(name: str, relative: np.ndarray) -> dict[str, np.ndarray]:
        """A score as it is and bent like a logarithm; both are 0 for a score of 0."""
        return {name: relative, f"{name}, bent": np.arcsinh(_BEND * relative) / 2}

    @cached_property
    def _fame(self) -> np.ndarray:
        return np.log1p(self.ratings.item_counts, dtype=np.float32) / 2

    def features(
        self, users: Users, lists: np.ndarray, scales: dict[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        ratings, found = self.ratings, {}
        for member in self.members:
            found |= self.of_member(
                member.name, self.relative(member.model.score(users, lists), scales[member.name])
            )
        fame = pick(self._fame, lists)
        usual = users.liked.with_values(self._fame[users.liked.indices]).means().astype(np.float32)[:, None]
        found |= {"popularity": fame - usual, "distance from usual popularity": (fame - usual) ** 2}
        if ratings.has_time:
            found["recent popularity"] = np.log(
                (self._trend.score(users, lists) + 0.1) / (pick(ratings.item_likes, lists) + 2)
            )
        if self._rater:
            found["predicted rating"] = (self._rater.score(users, lists) - ratings.mean) / ratings.deviation
        return found
