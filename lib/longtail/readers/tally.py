"""A tally is a small summary of events, from which the history is judged without reading it again."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from longtail.arrays import to_numpy


class Tally(BaseModel, frozen=True):
    rows: int
    low: float
    high: float
    least_positive: float | None
    values: dict[float, int]
    """Halves up to 100 are exact, values between them count as the quarter, larger ones keep two digits."""


def tally(ratings: pa.Table) -> Tally:
    counted = pc.value_counts(ratings["value"])
    counted = counted.filter(pc.is_finite(counted.field("values")))
    values, counts = to_numpy(counted.field("values")).astype(float), to_numpy(counted.field("counts"))
    size = np.abs(values)
    step = 10.0 ** (np.floor(np.log10(np.maximum(size, 100))) - 1)
    rounded = np.where(size <= 100, (np.floor(2 * size) + np.ceil(2 * size)) / 4, np.ceil(size / step) * step)
    bins, members = np.unique(np.sign(values) * rounded, return_inverse=True)
    return Tally(
        rows=len(ratings),
        low=values.min() if len(values) else 0,
        high=values.max() if len(values) else 0,
        least_positive=values[values > 0].min() if (values > 0).any() else None,
        values=dict(zip(bins.tolist(), np.bincount(members, counts).astype(int).tolist(), strict=True)),
    )
