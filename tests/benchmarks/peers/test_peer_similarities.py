import numpy as np
import pandas as pd
import pytest

from benchmarks import generate
from benchmarks.peers import similarities


@pytest.mark.parametrize("peer", [similarities.self_join, similarities.column_similarities])
def test_peers_compute_the_centered_cosine(peer, spark_tasks, tmp_path):
    path = tmp_path / "ratings.parquet"
    generate.write(generate.chunks(generate.Shape(users=200, items=40, ratings=1_500)), path)
    table = pd.read_parquet(path).pivot(index="user", columns="item", values="rating")
    centered = (table - table.mean()).fillna(0)
    unit = centered / np.sqrt((centered**2).sum())
    expected = unit.T @ unit - np.eye(40)

    peer(spark_tasks.spark, path, tmp_path / "nearest", k=1, partitions=2)

    nearest = pd.read_parquet(tmp_path / "nearest").sort_values("item")
    assert nearest["neighbor"].tolist() == expected.idxmax().tolist()
    np.testing.assert_allclose(nearest["similarity"], expected.max(), atol=1e-5)
