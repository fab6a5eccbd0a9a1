"""Storing a matrix both ways, given its blocks of users."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from longtail.compute.cluster import Cluster, Sums
from longtail.compute.exchange import Exchange
from longtail.dataset.narrowing import narrowed
from longtail.dataset.ratings import Ratings
from longtail.kernels.sparse import Rows, pointers

UserBlock = Callable[[int], tuple[Rows, np.ndarray]]
"""From a block's number to its rows and their times."""


def store_ratings(cluster: Cluster, draft: Ratings, make: UserBlock) -> Ratings:
    """Fill the folder of `draft`, and return it with its totals. Two stages."""
    exchange = Exchange(draft.scratch / "transposed", len(draft.blocks), len(draft.blocks))
    parts = cluster.map(
        "Building user blocks", lambda b: _store_users(draft, exchange, b, *make(b)), draft.blocks
    )
    totals = sum(parts[1:], parts[0])
    mean, mean_square = (totals[name] / max(totals["count"], 1) for name in ("sum", "squares"))
    varied = bool(mean_square - mean**2 > 1e-10 * mean_square)
    ratings = replace(
        draft,
        user_bounds=tuple(pointers(np.array([part["users"] for part in parts])).tolist()),
        count=totals["count"],
        raters=totals["raters"],
        mean=mean,
        deviation=(mean_square - mean**2) ** 0.5 if varied else 1.0,
        varied=varied,
        likes=totals["likes"],
        newest=max(part["newest"] for part in parts),
        mean_strength=totals["strength"] / totals["likes"] if totals["likes"] else 1.0,
    )
    exchange.relay(cluster, "Relaying ratings")
    cluster.map("Building item blocks", lambda block: _store_items(ratings, exchange, block), ratings.blocks)
    exchange.delete()
    ratings.save()
    return ratings


def derive(
    cluster: Cluster, parent: Ratings, name: str, make: Callable[[Ratings], UserBlock], **changes: object
) -> Ratings:
    """Ratings made from others, once: later calls find them in the parent's scratch folder."""
    folder = parent.scratch / name
    draft = replace(parent, folder=folder, scratch=folder, **changes)  # type: ignore[arg-type]
    if (folder / "ratings.json").is_file():
        return replace(draft, **Ratings.stored_totals(folder))
    store = partial(store_ratings, draft=draft, make=make(draft))
    return cluster.run_job("Splitting ratings", store, draft.small)


def _totals(rows: Rows) -> dict[str, np.ndarray]:
    return {"counts": rows.lengths.astype(np.int32), "means": rows.means().astype(np.float32)}


def _store_users(draft: Ratings, exchange: Exchange, block: int, rows: Rows, times: np.ndarray) -> Sums:
    draft.stored("user").write(block, **rows._asdict(), times=times, **_totals(rows))
    by_item, kind = rows.transposed(draft.item_count), np.min_scalar_type(rows.height)
    values, pieces = narrowed(by_item.values), []
    for first, stop in pairwise(draft.item_bounds):
        piece = by_item._replace(values=values).between(first, stop)
        present = np.zeros(rows.height, bool)
        present[piece.indices] = True
        places = np.cumsum(present, dtype=kind) - present
        pieces.append(
            piece._replace(indices=places.take(piece.indices))._asdict()
            | {"users": np.flatnonzero(present).astype(kind)}
        )
    exchange.send(block, pieces)
    levels, strengths = draft.feedback.level(rows.values).astype(float), draft.feedback.strength(rows.values)
    return Sums(
        users=rows.height,
        raters=int(np.count_nonzero(rows.lengths)),
        count=len(levels),
        newest=int(times.max(initial=0)),
        sum=float(levels.sum()),
        squares=float(levels @ levels),
        likes=int(np.count_nonzero(strengths)),
        strength=float(strengths.sum(dtype=float)),
    )


def _store_items(ratings: Ratings, exchange: Exchange, block: int) -> None:
    pieces = list(exchange.receive(block))
    first_partners = pointers(np.array([len(piece["users"]) for piece in pieces]))
    parts = [
        Rows(piece["indptr"], piece["indices"].astype(np.int32), piece["values"].astype(np.float32))
        for piece in pieces
    ]
    rows = Rows.beside(parts, first_partners)
    partners = [
        piece["users"].astype(np.int32) + first
        for piece, first in zip(pieces, ratings.user_bounds, strict=False)
    ]
    ratings.stored("item").write(
        block,
        **rows._asdict(),
        partners=np.concatenate(partners),
        **_totals(rows),
        likes=rows.sums(ratings.feedback.strength(rows.values)).astype(np.float32),
    )
