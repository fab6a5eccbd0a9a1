"""Tasks add up sparse rows of which each has a part, with an exchange that grows with the data."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.compute.exchange import Exchange
from longtail.dataset.shards import Shards, rows_of
from longtail.kernels.sparse import Rows
from longtail.kernels.top_n import top_sums

_HEAP_PLACES = 4_000_000


def store_summed_rows(
    cluster: Cluster, label: str, part: Callable[[int], Rows], shards: Shards, width: int, count: int
) -> None:
    """Store the `count` largest entries of each row of the sum of `part(block)` over all blocks."""
    exchange = Exchange(shards.folder / "parts", len(shards.blocks), len(shards.blocks))

    def send(block: int) -> None:
        rows = part(block)
        exchange.send(block, [rows.between(first, stop)._asdict() for first, stop in pairwise(shards.bounds)])

    def receive(block: int) -> None:
        parts = [rows_of(piece) for piece in exchange.receive(block)]
        shards.write(block, **_largest_sums(parts, width, count)._asdict())

    cluster.map_in_batches(label, send, shards.blocks)
    exchange.relay(cluster, label)
    cluster.map(label, receive, shards.blocks)
    exchange.delete()


def _largest_sums(parts: Sequence[Rows], width: int, count: int) -> Rows:
    height, count, found = parts[0].height, min(count, width), [Rows.empty(0)]
    for first, stop in pairwise([*range(0, height, _HEAP_PLACES // count), height]):
        stacked, size = Rows.stack([part.between(first, stop) for part in parts]), stop - first
        sources = np.arange(stacked.height, dtype=np.int32).reshape(len(parts), size).T
        adder = Rows.from_lists(sources, np.ones(sources.shape))
        found.append(
            Rows.from_lists(*top_sums(adder, stacked, np.ones(width, bool), Rows.empty(size), count))
        )
    return Rows.stack(found)
