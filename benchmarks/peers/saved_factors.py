"""Lists and predictions from the factors that an ALS peer saved, for `benchmarks.metrics` to score."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.ranking import Interactions, dot_scorer, factor_matrix


def lists(model: Path, train: pd.DataFrame, audience: pd.Series) -> pd.DataFrame:
    interactions = Interactions(train, audience)
    users = factor_matrix(pd.read_parquet(model / "userFactors"), interactions.users)
    items = factor_matrix(pd.read_parquet(model / "itemFactors"), interactions.items)
    return interactions.lists(dot_scorer(users, items))


def predictions(model: Path, test: pd.DataFrame) -> pd.DataFrame:
    """For the pairs whose user and item the model knows."""
    users, items = (
        pd.read_parquet(model / f"{side}Factors").set_index("id")["features"] for side in ("user", "item")
    )
    known = test.loc[test["user"].isin(users.index) & test["item"].isin(items.index), ["user", "item"]]
    left, right = np.stack(users.loc[known["user"]]), np.stack(items.loc[known["item"]])
    return known.assign(prediction=np.einsum("ij,ij->i", left, right))
