"""Item vectors let two items be close without a link between them."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.kernels.hashing import normal_rows
from longtail.kernels.listed import listed_dots
from longtail.kernels.sparse import Rows
from longtail.kernels.subspace import leading_subspace, nearest_dots, times_dense
from longtail.kernels.vectors import lanes_of
from longtail.lake.arrays import Arrays, read_arrays, write_arrays
from longtail.models.base import Facts, Fitted
from longtail.models.neighbors.base import LinkModel

# These bounds keep each fit to a few seconds in one task, whatever the size of the data.
_MOST_ITEMS, _MOST_LINKS, _MOST_RATINGS = 100_000, 60, 2_000_000


class Embedding(Fitted):
    """This stores `vectors` for the most rated `items`, and perhaps further arrays with a row for each."""

    @abstractmethod
    def _embed(self, items: np.ndarray) -> Arrays: ...

    def fit(self, cluster: Cluster) -> Facts:
        def store(_: int) -> None:
            items = np.sort(self.ratings.head(self.ratings.item_counts > 0, _MOST_ITEMS))
            write_arrays(self.folder / "vectors.arrow", items=items, **self._embed(items))

        cluster.map("Embedding items", store, [0])
        return {}

    def _start(self, items: np.ndarray, rank: int) -> np.ndarray:
        return np.asarray(normal_rows(self.ratings.items["keys"][items], rank, self.plan.seed))

    @cached_property
    def _stored(self) -> Arrays:
        return read_arrays(self.folder / "vectors.arrow")

    @cached_property
    def _rows(self) -> np.ndarray:
        """Return each item's row in the stored arrays. Item -1 and items without a vector have row -1."""
        rows = np.full(self.ratings.item_count + 1, -1, np.int32)
        rows[self._stored["items"]] = np.arange(len(self._stored["items"]))
        return rows

    def _sums(self, history: Rows) -> np.ndarray:
        """Return the weighted sum of the vectors of each user's items."""
        return np.asarray(times_dense(self._embedded(history), self._stored["vectors"]))

    def _embedded(self, history: Rows) -> Rows:
        """Return the entries that have a vector and a weight, numbered by their rows in the stored arrays."""
        history = history._replace(indices=self._rows[history.indices])
        return history.where((history.indices >= 0) & (history.values > 0))

    def _dots(self, tastes: np.ndarray, lists: np.ndarray) -> np.ndarray:
        """`tastes` has the shape (tastes, users, width), and the result (tastes, users, places)."""
        vectors = self._stored["vectors"]
        return np.asarray(listed_dots(tastes, vectors, self._rows[lists], lanes_of(vectors)))


class LinkEmbedding(Embedding):
    """The vectors come from the leading eigenvectors of the undirected graph of a model's links."""

    def __init__(self, source: LinkModel) -> None:
        super().__init__(source.ratings, source.plan)
        self.source = source

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source,)

    @property
    def path(self) -> str:
        return f"blend/{self.source.name}_embedding"

    def needs(self, cluster: Cluster) -> Sequence[Fitted]:
        return [self.source]

    def _embed(self, items: np.ndarray) -> Arrays:
        links = self.source.links.first(_MOST_LINKS)
        graph = links.where(links.values > 0).to_scipy(self.ratings.item_count)[items][:, items]
        graph = graph + graph.T
        degrees = graph.sum(axis=1)
        # Without the added constant, every small island of items would claim a dimension.
        scales = ((degrees + 0.2 * degrees.sum() / max(len(items), 1) + 1e-9) ** -0.5).astype(np.float32)
        graph = Rows.from_scipy(graph * scales[:, None] * scales)

        def two_lazy_steps(vectors: np.ndarray) -> np.ndarray:
            vectors = vectors + times_dense(graph, vectors)
            return np.asarray(vectors + times_dense(graph, vectors))

        vectors = leading_subspace(two_lazy_steps, self._start(items, 128), 6)
        return {"vectors": vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-20)}

    def closeness(self, histories: Sequence[Rows], lists: np.ndarray) -> np.ndarray:
        """Return for each history the weighted mean cosine between a user's row and their listed items."""
        means = [self._sums(rows) / np.maximum(rows.sums(), 1e-9)[:, None] for rows in histories]
        return self._dots(np.stack(means, dtype=np.float32), lists)

    def nearest(self, history: Rows, lists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each listed item's largest cosine with the user's items, and the mean eighth power."""
        largest, powers = nearest_dots(self._embedded(history), self._stored["vectors"], self._rows[lists])
        return largest, powers


class LowPass(Embedding):
    """This projects a user's likes onto the leading singular vectors of the normalised matrix."""

    path = "blend/low_pass"

    def _embed(self, items: np.ndarray) -> Arrays:
        ratings = self.ratings
        first_users = np.arange(
            min(ratings.user_count, ratings.user_count * _MOST_RATINGS // max(ratings.count, 1))
        )
        parts = [
            ratings.users(block).take(rows).liked for block, _, rows in ratings.user_ids.locate(first_users)
        ]
        likes = Rows.stack([Rows.empty(0), *parts]).to_scipy(ratings.item_count).sign()[:, items]
        activity, counts = (np.maximum(likes.sum(axis=axis), 1) for axis in (1, 0))
        by_user = Rows.from_scipy(likes * activity[:, None] ** -0.5 * counts**-0.5)
        by_item = by_user.transposed(len(items))
        vectors = leading_subspace(
            lambda v: times_dense(by_item, times_dense(by_user, v)), self._start(items, 256), 6
        )
        return {"vectors": vectors, "counts": counts, "audience": likes.T @ np.log(activity) / counts}

    def _per_item(self, name: str, items: np.ndarray) -> np.ndarray:
        return np.asarray(np.append(self._stored[name], np.float32(1))[self._rows[items]])

    def scores(self, liked: Rows, lists: np.ndarray) -> np.ndarray:
        """Return the projection at the listed items, relative to about what the user's own items get."""
        tastes = self._sums(liked.with_values(self._per_item("counts", liked.indices) ** -0.5))
        roots = liked.with_values(self._per_item("counts", liked.indices) ** 0.5)
        own = (tastes * self._sums(roots)).sum(axis=1) / np.maximum(liked.lengths, 1)
        scales = np.maximum(own, 1e-4).astype(np.float32)[:, None]
        return np.asarray(
            self._dots(tastes[None], lists)[0] * self._per_item("counts", lists) ** 0.5 / scales
        )

    def audience(self, lists: np.ndarray) -> np.ndarray:
        """Return the mean logarithm of the number of likes of each listed item's users."""
        return self._per_item("audience", lists)
