import pytest
from numpy.testing import assert_allclose

from longtail.algorithms.neighbors import Matrix, Search, find_neighbors
from longtail.kernels.sparse import Rows
from tests.dataset.matrices import HERE, build, frame_of, planted
from tests.kernels.dense import similarities


@pytest.mark.parametrize("task_entries", [1, 1500, 100_000])
def test_the_groups_of_blocks_do_not_matter(tmp_path, monkeypatch, task_entries):
    monkeypatch.setattr("longtail.algorithms.neighbors._TASK_ENTRIES", task_entries)
    ratings = build(tmp_path, frame_of(planted()), 7)
    found = find_neighbors(
        HERE, Matrix.of_ratings(ratings, "item"), Search("centered", 40), ratings.scratch / "n"
    )
    table = Rows.stack([found.rows(block) for block in found.blocks]).to_scipy(40).toarray()
    assert_allclose(table, similarities(planted().T, "centered")[0].clip(0), atol=1e-4)
