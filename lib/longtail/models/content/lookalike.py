"""A new item is given a place among the known items that look like it.

A new "Rose Teapot" might stand at 0.5 x "Rose Teacup" + 0.3 x "Lemon Teapot". Whoever likes the teacup then
scores it 0.5, and whoever likes both 0.8. So it inherits their audience, and with it their popularity.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.dataset.ratings import Ratings
from longtail.dataset.shards import Shards
from longtail.dataset.users import Users
from longtail.kernels.cosines import products_within
from longtail.kernels.sparse import Rows
from longtail.kernels.top_n import Ranked, top_sums
from longtail.lake.arrays import read_arrays, write_arrays
from longtail.lake.location import Location
from longtail.models.base import Facts, Model, Plan
from longtail.models.content.liked import LikedContent
from longtail.models.neighbors.base import LinkModel
from longtail.times import DAY

_NEW_DAYS, _NEW_USERS = 30, 10
# These were chosen on the validation items of benchmarks/new_items.py.
_LOOKALIKES, _RIDGE = 64, 1.0
_BATCH = 1000


class Lookalike(LinkModel):
    """Each new item's weights are a kernel ridge regression of its features on those of its nearest items.

    The kernel is the squared cosine. Ten near copies of an item thus share the weight that it gets alone.
    """

    name = "lookalike"

    @classmethod
    def to_fit(cls, ratings: Ratings, plan: Plan) -> list[Lookalike]:
        """Return the model if the items have features. Whatever is served, it speaks for the new items."""
        model = cls(ratings, plan)
        return [] if model.lacks() else [model]

    @classmethod
    def beside(cls, model: Model) -> Lookalike | None:
        """Return the one that was fitted beside this model, if any."""
        found = cls(model.ratings, model.plan)
        return found if not found.lacks() and found.fitted else None

    @property
    def folder(self) -> Location:
        """It is no candidate for serving, so it is kept with the blocks and not with the night's models."""
        return self.ratings.folder / self.name

    @cached_property
    def _content(self) -> LikedContent:
        return LikedContent(self.ratings, self.plan)

    def lacks(self) -> str | None:
        return self._content.lacks()

    @property
    def shards(self) -> Shards:
        """A new item's row holds its lookalikes, with their weights."""
        return self.ratings.shards("item", self.folder / "lookalikes")

    @cached_property
    def is_new(self) -> np.ndarray:
        return np.asarray(read_arrays(self.folder / "items.arrow")["is_new"])

    def fit(self, cluster: Cluster) -> Facts:
        write_arrays(self.folder / "items.arrow", is_new=_find_new_items(cluster, self.ratings))
        cluster.map("Placing new items", self._place_block, self.ratings.blocks)
        return {}

    def _place_block(self, block: int) -> None:
        ratings, (first, stop) = self.ratings, self.ratings.item_bounds[block : block + 2]
        new, directions = first + np.flatnonzero(self.is_new[first:stop]), self._content.directions
        known = self._content.search_table(ratings.item_likes > 0)
        parts = [Rows.empty(0)]
        for start in range(0, len(new), _BATCH):
            items = new[start : start + _BATCH]
            nearest, cosines = known.nearest(directions.take(items), Rows.one_each(items), _LOOKALIKES)
            kernel = np.square(products_within(directions, self._content.width, nearest))
            kernel += np.float32(_RIDGE) * np.eye(_LOOKALIKES, dtype=np.float32)
            weights = np.linalg.solve(kernel, np.square(np.maximum(cosines, 0))[:, :, None])[:, :, 0]
            parts.append(Rows.from_lists(nearest, weights))
        rows = np.full(stop - first, -1)
        rows[new - first] = np.arange(len(new))
        self.shards.write(block, **Rows.stack(parts).take(rows)._asdict())

    @cached_property
    def _lookalikes(self) -> Rows:
        return Rows.stack([self.shards.rows(block) for block in self.ratings.blocks])

    @cached_property
    def links(self) -> Rows:
        return self._lookalikes.transposed(self.ratings.item_count)

    def top(self, users: Users, allowed: np.ndarray, banned: Rows, n: int) -> Ranked:
        return _positive(super().top(users, allowed, banned, n))

    def best_matches(self, users: Users, allowed: np.ndarray, banned: Rows, n: int) -> Ranked:
        """Return the new items that each user is likelier to want than other users are.

        A vague item that looks like every bestseller scores well with everyone, so it is nobody's best match.
        """
        return _positive(top_sums(self.history(users), self._links_by_lift, allowed, banned, n))

    @cached_property
    def _links_by_lift(self) -> Rows:
        reach = self._lookalikes.sums(np.abs(self._inherited_likes))
        return self.links.with_values(self.links.values / np.maximum(reach, 1e-9)[self.links.indices])

    @property
    def _inherited_likes(self) -> np.ndarray:
        return np.asarray(self._lookalikes.values * self.ratings.item_likes[self._lookalikes.indices])

    @cached_property
    def promise(self) -> np.ndarray:
        """Return the likes that each new item may expect, from those of its lookalikes."""
        return self._lookalikes.sums(self._inherited_likes)


def _positive(ranked: Ranked) -> Ranked:
    items, scores = ranked
    return np.where(scores > 0, items, -1), np.where(scores > 0, scores, np.float32(-np.inf))


def _find_new_items(cluster: Cluster, ratings: Ratings) -> np.ndarray:
    """An item is new until it has ten users, or has had some for 30 days. Without times, until it has one."""
    is_new = ratings.item_counts == 0
    if not ratings.has_time:
        return np.asarray(is_new)
    is_rare = ratings.popularity < _NEW_USERS

    def rare_events(block: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        users = ratings.users(block)
        days, kept = users.times // DAY, is_rare[users.rows.indices]
        return users.rows.indices[kept], days[kept], np.flatnonzero(np.bincount(days[days >= 0]))

    parts = cluster.map("Finding new items", rare_events, ratings.blocks)
    items, days, active_days = map(np.concatenate, zip(*parts, strict=True))
    today = active_days.max(initial=0)
    # When a history has only just begun, its items are not new for that.
    new_from = max(today - _NEW_DAYS, (today + active_days.min(initial=today)) // 2 + 1)
    is_old = np.bincount(items[days < new_from], minlength=ratings.item_count) > 0
    return np.asarray(is_new | (is_rare & ~is_old))
