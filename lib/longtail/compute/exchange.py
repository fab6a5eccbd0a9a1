"""The exchange between two stages: each task of the first sends a piece to each task of the second.

A sender writes one file, with a piece for each receiver. A receiver fetches its piece of every file:

    sender 0 writes 0.arrow   [ piece for 0 | piece for 1 ]
    sender 1 writes 1.arrow   [ piece for 0 | piece for 1 ]
                                receiver 0    receiver 1

With 1,600 tasks on each side, that would be 2.6 million small fetches. So many tasks work in groups, here of
40, with a stage of relays between them. A sender bundles its pieces by group of receivers. A relay fetches
one group's bundle from each of 40 senders, and bundles the pieces again, by receiver. Every task then fetches
40 bundles, which makes 128,000 in all.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from math import isqrt
from typing import Any

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.kernels.sparse import group
from longtail.lake.arrays import Arrays, read_each, write_pieces
from longtail.lake.location import Location

Piece = Mapping[str, Any]

# Relays move every byte a second time, which pays only once a block's pieces are well under a megabyte.
_MOST_DIRECT_TASKS = 200


@dataclass(frozen=True)
class Exchange:
    folder: Location
    senders: int
    receivers: int | None = None
    """Give this to bound the requests, and then call `relay` between the two stages."""

    def send(self, sender: int, pieces: Sequence[Piece]) -> None:
        """Store a piece for each receiver. A task that runs twice writes the same file twice."""
        if size := self._group_size:
            # All bundles of a file need the same names, so empty pieces fill the last.
            empty = {name: array[:0] for name, array in pieces[0].items()}
            filled = [*pieces, *[empty] * (-len(pieces) % size)]
            pieces = [_bundle(filled[first : first + size]) for first in range(0, len(filled), size)]
        write_pieces(self._file(sender), pieces)

    def relay(self, cluster: Cluster, label: str) -> None:
        """Run the stage of relays, if there are tasks enough to need one."""
        if size := self._group_size:
            groups = (range(-(-count // size)) for count in (self.senders, self.receivers or 0))
            cluster.map(label, lambda pair: self._rebundle(*pair), product(*groups))

    def receive(self, receiver: int, senders: Iterable[int] | None = None) -> Iterator[Arrays]:
        """Yield the receiver's piece from each sender, in order. Named senders need no relay before."""
        files = [self._file(sender) for sender in (range(self.senders) if senders is None else senders)]
        if not (size := self._group_size):
            return read_each(files, receiver)
        own_group, place = divmod(receiver, size)
        if senders is not None:
            return (_pieces_of(bundle)[place] for bundle in read_each(files, own_group))
        relayed = [self._file(f"{number}-to-{own_group}") for number in range(-(-self.senders // size))]
        return (piece for bundle in read_each(relayed, place) for piece in _pieces_of(bundle))

    def delete(self) -> None:
        self.folder.delete_folder()

    @property
    def _group_size(self) -> int:
        """This is 0 where pieces go directly. Otherwise, a relay holds about as much as a sender does."""
        receivers = self.receivers or 0
        return isqrt(receivers) if min(self.senders, receivers) > _MOST_DIRECT_TASKS else 0

    def _rebundle(self, sending_group: int, receiving_group: int) -> None:
        first = sending_group * self._group_size
        files = [self._file(sender) for sender in range(self.senders)[first : first + self._group_size]]
        by_sender = [_pieces_of(bundle) for bundle in read_each(files, receiving_group)]
        by_receiver = [_bundle(pieces) for pieces in zip(*by_sender, strict=True)]
        write_pieces(self._file(f"{sending_group}-to-{receiving_group}"), by_receiver)

    def _file(self, name: int | str) -> Location:
        return self.folder.as_scratch() / f"{name}.arrow"


def _bundle(pieces: Sequence[Piece]) -> Arrays:
    """Return the pieces as one, whose arrays are named like `0/users`, `0/items`, `1/users`."""
    return {f"{place}/{name}": array for place, piece in enumerate(pieces) for name, array in piece.items()}


def _pieces_of(bundle: Arrays) -> list[Arrays]:
    pieces: dict[str, Arrays] = {}
    for key, array in bundle.items():
        place, _, name = key.partition("/")
        pieces.setdefault(place, {})[name] = array
    return list(pieces.values())


def split_by(receivers: np.ndarray, count: int, **arrays: Any) -> list[Arrays]:
    """Return a piece for each of `count` receivers, with the rows of the arrays that go to it, in order."""
    cuts, order = group(receivers, count)
    ordered = {name: array.take(order) for name, array in arrays.items()}
    return [{name: array[start:stop] for name, array in ordered.items()} for start, stop in pairwise(cuts)]
