from pathlib import Path

from longtail.config import Config
from longtail.pipeline.steps.table import stages, steps_for
from tests.pipeline.shop import ratings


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
