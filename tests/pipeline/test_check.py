from pathlib import Path

from longtail.compute.cluster import Cluster
from longtail.config import load_config
from longtail.pipeline.check import check_inputs


def test_a_price_column_that_a_night_would_refuse_is_a_problem(tmp_path: Path) -> None:
    ratings, items = tmp_path / "ratings.csv", tmp_path / "items.csv"
    ratings.write_text("user,item\na,x\na,y\nb,y\n")
    items.write_text("item_id,title,price\nx,Kettle,20\ny,Toaster,30\n")
    config = load_config(assignments=["items.price_column=cost"])

    report = check_inputs([str(ratings)], str(items), None, config, Cluster())

    assert not report.usable
    assert "items.price_column" in report.lines[-1]
