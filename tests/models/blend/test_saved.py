import tarfile
from pathlib import Path

import pandas as pd
import pytest

import longtail


@pytest.mark.parametrize("fixture", ["format1", "format2"])
def test_a_blend_that_an_earlier_release_saved_gives_the_lists_that_it_gave(tmp_path, fixture):
    with tarfile.open(Path(__file__).parents[2] / "fixtures" / f"{fixture}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    lists = longtail.load(str(tmp_path / "model")).recommend(n=5)
    expected = pd.read_csv(tmp_path / "model-lists.csv")
    assert lists["item_id"].tolist() == expected["item_id"].tolist()
    assert abs(lists["score"] - expected["score"]).max() < 1e-4
