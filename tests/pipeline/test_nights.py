"""Incremental runs, backfills, warm starts and retention."""

from pathlib import Path

from longtail.models.registry import MODELS
from tests.pipeline.shop import NEW_YEAR, QUICK, LakeReader, ratings, snapshot, write_csv

COLD = "--set train.warm_start=false"


def test_nights_add_up_to_a_full_rebuild(shop):
    first = ratings(each=6)
    (rerated, *_), (outdated, *_) = (
        [row for row in first if row[2] == 5],
        [row for row in first if row[2] == 1],
    )
    late = ("late", "i01", 4, NEW_YEAR - 5)
    shop.night(1, COLD, rows=first)
    shop.night(2, COLD)
    changes = [(*rerated[:2], 2, NEW_YEAR + 250_000), (*outdated[:2], 5, NEW_YEAR - 5), late]
    shop.night(3, COLD, rows=ratings(range(60, 90), day=3) + changes)
    shop.night(3, COLD, out="full")

    full = LakeReader(shop.folder / "full")
    assert shop.lake.history() == full.history()
    for table in ("recommendations", "similar_items"):
        assert shop.lake.rows(table) == full.rows(table)
    values = {row[:2]: row[2] for row in full.history()}
    assert (values[rerated[:2]], values[late[:2]]) == (2, 4)
    assert values[outdated[:2]] != 5


def test_the_same_file_twice_changes_nothing(shop):
    models = f"--items items.csv --set train.models={','.join(MODELS)} --set serve.model=blend"
    shop.run(f"{models} --date 2024-01-01")
    before = snapshot(shop.lake.path)
    shop.run(f"{models} --date 2024-01-01")
    assert snapshot(shop.lake.path) == before

    Path("copy.csv").write_bytes(Path("ratings.csv").read_bytes())
    shop(f"run copy.csv {QUICK} {models} --date 2024-01-02")
    assert len(shop.lake.history()) == len(ratings())
    assert shop.lake.rows("recommendations") == shop.lake.rows("recommendations", "2024-01-01")
    for model in MODELS:
        assert len({shop(f"predict u1 i05 --model {model} --run {run}").out for run in shop.lake.runs}) == 1


def test_a_backfill_sees_no_later_ratings_and_replaces_nothing(shop):
    write_csv("daily/2024-01-01.csv", ratings())
    shop.night(2, rows=ratings(range(60, 120), day=2))
    pointer, history = (shop.lake.path / "current.json").read_text(), shop.lake.history()
    assert "stays live" in shop.night(1).err
    assert len(shop.lake.lists("2024-01-01")) == 60
    assert ((shop.lake.path / "current.json").read_text(), shop.lake.history()) == (pointer, history)


def test_rerunning_an_older_day_loses_no_later_file(shop):
    for day in (1, 2, 3):
        write_csv(f"day{day}.csv", ratings(range(60 * day, 60 * day + 60), day))
        shop(f"run day{day}.csv --date 2024-01-0{day} {QUICK}")
        if day == 2:
            shop("run --date 2024-01-01 --set serve.n=5")
    assert len(shop.lake.lists()) == 180


def test_a_warm_start_moves_the_served_factors_but_not_the_evaluation(shop):
    for day in (1, 2):
        shop.night(day, "--set serve.model=ials")
    shop.night(2, "--set serve.model=ials", out="cold")
    cold = LakeReader(shop.folder / "cold")
    assert shop.lake.json("metrics.json") == cold.json("metrics.json")
    assert shop.lake.rows("recommendations") != cold.rows("recommendations")


def test_retention_keeps_good_runs_and_every_rating(shop):
    keep = "--set lake.keep_runs=2"
    for day in (1, 2, 3):
        shop.night(day, keep, rows=ratings(range(60 * day, 60 * day + 60), day))
        Path(f"daily/2024-01-0{day}.csv").unlink()
    assert shop.lake.runs == ["2024-01-02", "2024-01-03"]
    write_csv("ratings.csv", ratings(day=4))
    for day in (4, 5, 6):
        shop(f"run ratings.csv --date 2024-01-0{day} {QUICK} {keep} --preview")
    shop("rollback")
    shop("cleanup --set lake.keep_runs=1")
    assert shop.lake.runs == ["2024-01-02", "2024-01-03", "2024-01-06"]
    shop("history accept 3")
    shop.night(7, keep)
    assert len(shop.lake.lists()) == 240


def test_models_are_compared_again_weekly_or_after_growth_or_a_change(shop):
    def measured(day, users=range(6), flags=""):
        shop.night(day, flags, rows=ratings(users, day, 12 if day == 1 else 4))
        return int(shop.lake.json("metrics.json")["measured"][-2:])

    assert [measured(1, range(300)), measured(2), measured(7), measured(8), measured(9)] == [1, 1, 1, 8, 8]
    assert measured(10, range(150)) == 10
    assert measured(11, flags="--set evaluation.k=5") == 11
