from pathlib import Path

import pytest

from longtail.compute.cluster import SparkCluster
from longtail.config import Config
from longtail.pipeline.steps.table import stages, steps_for
from tests.pipeline.shop import QUICK, ratings


def test_each_decision_is_stored_and_shown_with_its_reason(shop):
    def taken():
        return {part for part, reuse in shop.lake.json("reuse.json")["parts"].items() if reuse["source"]}

    shop.night(1, rows=ratings(range(200)))
    assert not taken()
    printed = shop.night(2, rows=ratings(range(6), 2, 4)).err
    assert "fit: made anew, as the events have changed" in printed
    assert "comparison: taken from 2024-01-01, as 1% of the history has changed" in printed
    shop("run --set serve.n=5")
    assert taken() == {"fit", "similarities", "comparison"}
    Path("blocked.txt").write_text("i01")
    shop("run --set rules.blocked=blocked.txt")
    assert taken() == {"fit", "comparison"}


def test_commands_and_tasks_follow_from_the_table_of_steps():
    def names(steps):
        return " ".join(step.name for step in steps)

    pinned = Config(serve={"model": "ials"})
    assert names(steps_for("recommend", Config())) == "ingest train evaluate recommend"
    assert names(steps_for("recommend", pinned)) == "ingest train recommend"
    assert names(steps_for("gate", pinned)) == "ingest train similarities evaluate recommend gate"
    assert list(map(names, stages())) == ["ingest", "train similarities", "evaluate", "recommend", "gate"]


def test_a_users_own_folder_called_sources_is_left_alone(shop):
    mine = Path("lake/sources/mine.txt")
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    for day in (1, 2):
        shop.night(day)
    assert mine.read_text() == "mine"


def test_a_night_with_nothing_new_and_a_finished_command_start_no_spark(shop, monkeypatch):
    flags = "--items items.csv --set lists.hot.kind=trending --set lists.home.n=3 --set serve.vectors=true"
    shop.draw_reports()
    shop.night(1, flags)
    first, table = shop.lake.live, Path("lake/ratings/part-00000.parquet").stat()
    starts = []
    with monkeypatch.context() as patch:
        patch.setattr(
            "longtail.compute.session.spark_cluster", lambda _: SparkCluster(lambda: starts.append(1))
        )
        shop(f"run daily --date 2024-01-02 {QUICK} {flags}")
    assert shop.lake.live.name == "2024-01-02" and not starts
    for name in ("recommendations", "similar_items", "lists/hot", "lists/home", "user_vectors"):
        assert shop.lake.rows(name) == shop.lake.rows(name, first.name) != []
    assert shop("show user u1 --list home").out.count("\n") == 4

    store = "--set stores.export.kind=files --set stores.export.path=export --set serve.n=5"
    shop(f"run {store}")
    assert Path("lake/ratings/part-00000.parquet").stat().st_ino == table.st_ino
    monkeypatch.setattr(
        "longtail.compute.session.spark_cluster", lambda _: SparkCluster(lambda: starts.append(1))
    )
    shop(f"run {store}")
    assert not starts


def test_a_small_run_is_published_withdrawn_from_and_erased_from_without_spark(shop, monkeypatch):
    shop.night(1)
    Path("blocked.txt").write_text(blocked := shop.lake.lists()["u1"][0])
    monkeypatch.setattr("longtail.compute.session.spark_cluster", lambda _: SparkCluster(pytest.fail))
    shop("publish --set stores.export.kind=files --set stores.export.path=export")
    shop("withdraw --set rules.blocked=blocked.txt")
    shop("forget u2")
    assert blocked not in shop.lake.lists()["u1"] and "u2" not in shop.lake.lists()


def test_a_list_that_rotates_is_made_again_although_nothing_is_new(shop):
    for day in (1, 2):
        shop.run(f"--date 2024-01-0{day} --set lists.home.rotate_after=1")
    assert shop.lake.rows("lists/home") != shop.lake.rows("lists/home", "2024-01-01")
