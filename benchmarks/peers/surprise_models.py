"""Surprise, fitted on one ratings file and tested on another."""

import time
from pathlib import Path
from typing import Any

import pandas as pd
import surprise


def _read(path: Path) -> pd.DataFrame:
    frame = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    return frame[["user", "item", "rating"]]


class SurpriseFold:
    def __init__(self, train: Path, test: Path) -> None:
        ratings = _read(train)
        reader = surprise.Reader(rating_scale=(ratings["rating"].min(), ratings["rating"].max()))
        self.train = surprise.Dataset.load_from_df(ratings, reader).build_full_trainset()
        self.test = list(_read(test).itertuples(index=False, name=None))
        self._similarities: dict[str, Any] = {}

    def errors(self, algorithm: str, options: dict[str, Any]) -> dict[str, float]:
        """RMSE and MAE. Models with the same `sim_options` share one similarity matrix."""
        model = getattr(surprise, algorithm)(**options)
        key = repr(options.get("sim_options"))
        if key in self._similarities:
            model.compute_similarities = lambda: self._similarities[key]
        predictions = model.fit(self.train).test(self.test)
        if hasattr(model, "sim"):
            self._similarities = {key: model.sim}
        return {
            "rmse": surprise.accuracy.rmse(predictions, verbose=False),
            "mae": surprise.accuracy.mae(predictions, verbose=False),
        }


REFERENCE_SVD = {"n_factors": 50, "n_epochs": 20, "lr_all": 0.005, "reg_all": 0.02, "random_state": 0}


def knn_options(similarity: str, user_based: bool) -> dict[str, Any]:
    return {"k": 40, "sim_options": {"name": similarity, "user_based": user_based}, "verbose": False}


def _timed(train: Path, test: Path, algorithm: str, options: dict[str, Any]) -> tuple[float, float]:
    start = time.perf_counter()
    errors = SurpriseFold(train, test).errors(algorithm, options)
    return time.perf_counter() - start, errors["rmse"]


def svd(train: Path, test: Path, rank: int = 50, epochs: int = 20) -> tuple[float, float]:
    """Seconds from files to errors, and the RMSE."""
    return _timed(train, test, "SVD", REFERENCE_SVD | {"n_factors": rank, "n_epochs": epochs})


def item_knn(train: Path, test: Path, similarity: str = "msd") -> tuple[float, float]:
    """Seconds from files to errors, and the RMSE, of KNNBaseline with 40 neighbours."""
    return _timed(train, test, "KNNBaseline", knn_options(similarity, user_based=False))
