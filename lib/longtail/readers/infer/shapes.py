"""Each role has a shape, which a sample of the rows shows. Every test of shape is built from these few."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from longtail.arrays import to_numpy
from longtail.readers.formats.table import SAMPLE_ROWS, Row
from longtail.readers.infer.numbers import is_missing, parse_numbers

HANDFUL = 5
ENOUGH_ROWS = 30
"""In fewer rows, any shape may be chance."""
_LEAST_REPEATS = 3

Codes = np.ndarray
"""A column as numbers that are equal where its cells are equal, and -1 where they are blank."""


class Sample:
    """The first rows of a file, as text."""

    def __init__(self, columns: Sequence[Row]) -> None:
        self.columns, self.rows = columns, len(columns[0])
        self._codes: dict[int, Codes] = {}

    @classmethod
    def of_rows(cls, rows: Sequence[Row]) -> "Sample":
        return cls([list(column) for column in zip(*rows, strict=True)])

    def codes(self, column: int | None) -> Codes:
        """A column that the file lacks is blank."""
        if column is None:
            return np.full(self.rows, -1)
        if column not in self._codes:
            self._codes[column] = encoded(self.columns[column])
        return self._codes[column]

    def cells(self, column: int) -> Row:
        """Return a few hundred filled cells from all over the sample."""
        rows = np.flatnonzero(self.codes(column) >= 0)
        return [self.columns[column][row] for row in rows[:: len(rows) // SAMPLE_ROWS + 1]]

    def numbers(self, column: int) -> np.ndarray:
        return parse_numbers(pa.array(self.columns[column], pa.string()))

    def crowds_low(self, column: int) -> bool:
        """Return whether a column's numbers crowd at their low end, as counts do and stars do not."""
        numbers = self.numbers(column)
        return bool(np.nanmean(numbers) < (np.nanmin(numbers) + np.nanmax(numbers)) / 2)

    def share(self, column: int, pattern: str) -> float:
        """Return the share of the filled cells that match."""
        cells = self.cells(column)
        return sum(bool(re.fullmatch(pattern, cell)) for cell in cells) / max(len(cells), 1)

    def distinct(self, column: int | None) -> int:
        return distinct(self.codes(column))

    def filled(self, column: int | None) -> int:
        return int((self.codes(column) >= 0).sum())

    def determines(self, column: int | None, other: int | None) -> bool:
        """Return whether the sample shows that each value of `column` goes with one value of `other`."""
        return (agreement(self.codes(column), self.codes(other)) or 0) >= 0.95

    def varies_within(self, column: int | None, other: int | None) -> bool:
        """Return whether the sample shows that the values of `other` go with several of `column`."""
        found = agreement(self.codes(other), self.codes(column))
        return found is not None and found < 0.95

    def is_finer(self, column: int, other: int) -> bool:
        """Return whether `column` tells apart what `other` tells apart, and more, as an id does a name."""
        return (
            self.distinct(column) > self.distinct(other)
            and self.filled(column) >= 0.95 * self.filled(other)
            and self.determines(column, other)
        )


def encoded(cells: Row) -> Codes:
    column = pa.array(cells, pa.string()).dictionary_encode()
    codes = to_numpy(column.indices).astype(np.int64)
    return np.where(is_missing(column.dictionary)[codes], -1, codes)


def distinct(codes: Codes) -> int:
    return int(np.count_nonzero(np.bincount(codes[codes >= 0])))


def paired(first: Codes, second: Codes) -> Codes:
    """Return codes for the pairs of two columns. A pair is blank only if both its cells are."""
    pairs = np.unique((first + 1) * (second.max(initial=0) + 2) + second + 1, return_inverse=True)[1]
    return np.where((first < 0) & (second < 0), -1, pairs)


def agreement(keys: Codes, values: Codes) -> float | None:
    """Return how often a key that comes again has its usual value, or None if keys hardly come again.

    order  user
    1      ann
    1      ann     comes again and agrees
    1      bob     comes again and does not: the agreement is 1 of 2
    2      cyd
    """
    both = (keys >= 0) & (values >= 0)
    keys, values = keys[both], values[both]
    if (repeats := len(keys) - distinct(keys)) < _LEAST_REPEATS:
        return None
    pairs = paired(keys, values)
    commonest = np.zeros(keys.max() + 1, np.int64)
    np.maximum.at(commonest, keys, np.bincount(pairs)[pairs])
    return float((commonest.sum() - distinct(keys)) / repeats)


def recurrence(codes: Codes, owners: Codes) -> float:
    """Return the share of the pairs of value and owner whose value another owner had before.

    A row without an owner, such as a guest's, is its own.
    """
    owners = np.where(owners >= 0, owners, owners.max(initial=0) + 1 + np.arange(len(owners)))
    pairs = distinct(paired(codes, owners)[codes >= 0])
    return 1 - distinct(codes) / pairs if pairs else 0.0


def counts_within(numbers: np.ndarray, groups: Codes) -> bool:
    """Return whether the numbers count the rows of each group from 0 or 1, as an order's lines do."""
    known = np.isfinite(numbers) & (groups >= 0)
    if known.sum() < 0.9 * len(numbers) or (first := numbers[known].min()) not in (0, 1):
        return False
    sizes = np.bincount(groups[known])[groups[known]]
    once_each = distinct(paired(groups[known], numbers[known].astype(np.int64))) >= 0.95 * known.sum()
    return bool(distinct(groups) > HANDFUL and once_each and (numbers[known] - first < sizes).mean() >= 0.95)
