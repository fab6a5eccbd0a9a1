"""Predictions for pairs of ids."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from longtail.models.base import Model, clipped
from longtail.outputs.cut import item_numbers
from longtail.readers.ids import id_strings

# Spark sends 10,000 rows at a time, and each call of `predict_pairs` reads every block that it touches.
_BATCHES_AT_ONCE = 50


def predict_pairs(model: Model, user_ids: pa.Array, item_ids: pa.Array) -> np.ndarray:
    encoded, items = user_ids.fill_null("").dictionary_encode(), item_numbers(model.ratings, item_ids)
    codes, predictions = encoded.indices.to_numpy(), np.empty(len(items), np.float32)
    for positions, users in model.ratings.find_users(encoded.dictionary):
        pairs = np.flatnonzero(np.isin(codes, positions))
        pairs = pairs[np.argsort(codes[pairs], kind="stable")]
        predictions[pairs] = model.predict(users, np.searchsorted(positions, codes[pairs]), items[pairs])
    return clipped(model, predictions)


def with_predictions(model: Model, pairs: Any, user_column: int, item_column: int) -> Any:
    """Return a Spark DataFrame with the column `prediction`."""
    from pyspark.sql.types import FloatType, StructField, StructType

    kept = [place for place, name in enumerate(pairs.columns) if name.lower() != "prediction"]

    def add(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        while some := list(islice(batches, _BATCHES_AT_ONCE)):
            table = pa.Table.from_batches(some)
            values = predict_pairs(model, id_strings(table[user_column]), id_strings(table[item_column]))
            yield from table.select(kept).append_column("prediction", pa.array(values)).to_batches()

    fields = [pairs.schema[place] for place in kept]
    return pairs.mapInArrow(add, StructType([*fields, StructField("prediction", FloatType())]))
