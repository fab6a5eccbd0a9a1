import numpy as np
import pandas as pd

from benchmarks import datasets

TOY = datasets.Dataset("toy", "ratings.dat", "items.dat", (1, 5))


def write_toy(folder, monkeypatch):
    monkeypatch.setattr(datasets, "OUT", folder / "out")
    items = np.tile(np.arange(100), 2)
    source = pd.DataFrame(
        {"U": np.repeat([1, 2], 100), "I": items, "R": 3, "T": np.r_[-items[:100], [0] * 100]}
    )
    (folder / "toy").mkdir()
    source.to_csv(folder / "toy" / "ratings.dat", sep="\t", index=False)


def test_split_follows_time_and_breaks_ties_without_item_ids(tmp_path, monkeypatch):
    write_toy(tmp_path, monkeypatch)
    paths = datasets.write_split(TOY, tmp_path)
    parts = {name: TOY.read(path) for name, path in paths.items()}
    assert [len(parts[name]) for name in ("train", "validation", "known", "test")] == [160, 20, 180, 20]
    assert paths["test"].read_text().startswith("U\tI\tR\tT\n")
    latest = parts["test"].groupby("user")["item"].apply(list)
    assert latest[1] == list(range(10))
    assert np.ptp(latest[2]) > 50


def test_every_rating_is_tested_once_and_never_trained_on_in_that_fold(tmp_path, monkeypatch):
    write_toy(tmp_path, monkeypatch)
    folds = [(pd.read_csv(train), pd.read_csv(test)) for train, test in datasets.write_folds(TOY, tmp_path)]
    assert len(pd.concat(test for _, test in folds).drop_duplicates()) == 200
    assert [(len(train), len(test), len(train.merge(test))) for train, test in folds] == [(160, 40, 0)] * 5
