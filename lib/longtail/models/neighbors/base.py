"""Link models score an item by its links from the user's liked items."""

from functools import cached_property

import numpy as np

from longtail.dataset.shards import Shards
from longtail.dataset.users import TIE_SEED, Users
from longtail.kernels.listed import link_terms, link_terms_backwards
from longtail.kernels.picking import last_few
from longtail.kernels.sparse import Rows
from longtail.kernels.top_n import Ranked, links_followed, top_sums
from longtail.models.base import Model

_FAINTEST = 0.01
# The links are transposed only to save following this many, which a lookup of a few users never does.
_WORTH_TRANSPOSING = 500_000


class LinkModel(Model):
    """The shards `links` hold a sparse row of links per item, strongest first."""

    @property
    def shards(self) -> Shards:
        return self.ratings.shards("item", self.folder / "links")

    @cached_property
    def links(self) -> Rows:
        return Rows.stack([self.ranking_links(self.shards.rows(block)) for block in self.ratings.blocks])

    def ranking_links(self, stored: Rows) -> Rows:
        return stored

    def history(self, users: Users) -> Rows:
        """Return `users.liked`, with the weight that each item gets."""
        return users.liked

    def top(self, users: Users, allowed: np.ndarray, banned: Rows, n: int) -> Ranked:
        return top_sums(self.history(users), self.links, allowed, banned, n)

    def score(self, users: Users, lists: np.ndarray) -> np.ndarray:
        return self.score_and_strongest(users, lists)[0]

    def score_and_strongest(self, users: Users, lists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores, and the largest part of each that one like brings."""
        return self._terms(users, lists, by_entry=False)

    def reasons(self, users: Users, lists: np.ndarray) -> np.ndarray | None:
        return self._terms(users, lists, by_entry=True)[0]

    def _terms(self, users: Users, lists: np.ndarray, by_entry: bool) -> tuple[np.ndarray, np.ndarray]:
        """Follow the links from whichever end has fewer. Both ways give the same sums."""
        history, links = self.history(users), self.links
        spare = links_followed(history, links) - _WORTH_TRANSPOSING
        if spare > 0 and spare > self._links_into[lists].sum():
            return link_terms_backwards(history, self._incoming, links.height, lists, by_entry)
        return link_terms(history, links, self.ratings.item_count, lists, by_entry)

    @cached_property
    def _links_into(self) -> np.ndarray:
        """Return the number of links into each item, and then 0 for item -1."""
        return np.bincount(self.links.indices, minlength=self.ratings.item_count + 1)

    @cached_property
    def _incoming(self) -> Rows:
        return self.links.transposed(self.ratings.item_count)

    def related(self, items: np.ndarray, allowed: np.ndarray, n: int) -> Ranked:
        itself = Rows.one_each(items)
        return top_sums(itself, self.links, allowed, itself, n)


def like_ages(users: Users) -> np.ndarray:
    """Return for each entry of `users.liked` how many of the user's likes came later."""
    liked = users.strengths > 0
    if liked.all():
        return users.ages
    in_time_order = users.rows.spread(users.rows.indptr[1:] - 1) - users.ages
    is_like = np.empty_like(liked)
    is_like[in_time_order] = liked
    return np.asarray(users.liked.spread(users.liked.indptr[1:]) - np.cumsum(is_like)[in_time_order[liked]])


def latest(users: Users, decay: float) -> Rows:
    """Return `users.liked` with the weights 1, `decay`, `decay`^2 and so on from the last like back."""
    weights = np.float32(decay) ** np.arange(users.liked.lengths.max(initial=1), dtype=np.float32)
    weights, is_liked = weights[weights >= _FAINTEST], users.strengths > 0
    ages = last_few(users.liked.indptr, users.times[is_liked], users.draws(TIE_SEED)[is_liked], len(weights))
    return users.liked.with_values(np.append(weights, np.float32(0))[ages])


def faded(users: Users, half_life: float) -> Rows:
    """Return `users.liked`, where a like counts half once the user has rated `half_life` more items."""
    return users.liked.with_values(
        users.liked.values * half_life / (half_life + users.ages[users.strengths > 0])
    )
