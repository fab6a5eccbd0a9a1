"""The exchange between two stages: each task of the first sends a piece to each task of the second.

A sender writes one file, with a piece for each receiver. A receiver fetches its piece of every file:

    sender 0 writes 0.arrow   [ piece for 0 | piece for 1 ]
    sender 1 writes 1.arrow   [ piece for 0 | piece for 1 ]
                                receiver 0    receiver 1
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from longtail.kernels.sparse import group
from longtail.lake.arrays import Arrays, read_each, write_pieces
from longtail.lake.location import Location


@dataclass(frozen=True)
class Exchange:
    folder: Location
    senders: int

    def send(self, sender: int, pieces: Sequence[Mapping[str, Any]]) -> None:
        """Store a piece for each receiver. A task that runs twice writes the same file twice."""
        write_pieces(self._file(sender), pieces)

    def receive(self, receiver: int, senders: Iterable[int] | None = None) -> Iterator[Arrays]:
        """Yield the receiver's piece from each of these senders, or else from all, in order."""
        chosen = range(self.senders) if senders is None else senders
        return read_each([self._file(sender) for sender in chosen], receiver)

    def delete(self) -> None:
        self.folder.delete_folder()

    def _file(self, sender: int) -> Location:
        return self.folder.as_scratch() / f"{sender}.arrow"


def split_by(receivers: np.ndarray, count: int, **arrays: Any) -> list[Arrays]:
    """Return a piece for each of `count` receivers, with the rows of the arrays that go to it, in order."""
    cuts, order = group(receivers, count)
    ordered = {name: array.take(order) for name, array in arrays.items()}
    return [{name: array[start:stop] for name, array in ordered.items()} for start, stop in pairwise(cuts)]
