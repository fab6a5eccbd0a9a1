"""The public data sets, and the seeded splits that both sides are given."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.cache import OUT

SEED = 0
FOLDS = 5
COLUMNS = ["user", "item", "rating", "timestamp"]


@dataclass(frozen=True)
class Dataset:
    name: str
    ratings: str
    items: str
    scale: tuple[float, float] | None
    """Lowest and highest rating; None for implicit feedback."""

    @property
    def separator(self) -> str:
        return "," if self.ratings.endswith(".csv") else "\t"

    def read(self, path: Path) -> pd.DataFrame:
        frame = pd.read_csv(path, sep=self.separator)
        return frame.set_axis(COLUMNS[: frame.shape[1]], axis=1)


DATASETS = {
    dataset.name: dataset
    for dataset in (
        Dataset("ml-latest-small", "ratings.csv", "movies.csv", (0.5, 5)),
        Dataset("anime", "anime_ratings.dat", "anime_info.dat", (1, 10)),
        Dataset("lastfm-2k", "user_artists.dat", "artists.dat", None),
    )
}


def write_folds(dataset: Dataset, data: Path) -> list[tuple[Path, Path]]:
    """A train and a test file for each fold."""
    folder = OUT / "folds" / dataset.name
    folder.mkdir(parents=True, exist_ok=True)
    ratings = dataset.read(data / dataset.name / dataset.ratings)[COLUMNS[:3]]
    fold_of_row = np.random.default_rng(SEED).permutation(len(ratings)) % FOLDS
    folds = [(folder / f"train{fold}.csv", folder / f"test{fold}.csv") for fold in range(FOLDS)]
    for fold, (train, test) in enumerate(folds):
        ratings[fold_of_row != fold].to_csv(train, index=False)
        ratings[fold_of_row == fold].to_csv(test, index=False)
    return folds


def position_in_history(ratings: pd.DataFrame) -> np.ndarray:
    """In (0, 1]: how far through its user's history a row lies, or a random draw without timestamps."""
    draw = 1 - np.random.default_rng(SEED).random(len(ratings))
    if "timestamp" not in ratings:
        return draw
    # Files are sorted by item id, which follows release date: ties must not keep that order.
    by_user = ratings.assign(draw=draw).sort_values(["timestamp", "draw"]).groupby("user")["user"]
    return ((by_user.cumcount() + 1) / by_user.transform("size")).loc[ratings.index].to_numpy()


def write_split(dataset: Dataset, data: Path) -> dict[str, Path]:
    """80/10/10 files, and the first two parts together as `known`, in the source's own format."""
    source = data / dataset.name / dataset.ratings
    folder = OUT / "splits" / dataset.name
    folder.mkdir(parents=True, exist_ok=True)
    header = list(pd.read_csv(source, sep=dataset.separator, nrows=0))
    ratings = dataset.read(source)
    position = position_in_history(ratings)
    parts = {
        "train": position <= 0.8,
        "validation": (position > 0.8) & (position <= 0.9),
        "known": position <= 0.9,
        "test": position > 0.9,
    }
    paths = {name: folder / f"{name}{source.suffix}" for name in parts}
    for name, rows in parts.items():
        ratings[rows].to_csv(paths[name], sep=dataset.separator, header=header, index=False)
    return paths
