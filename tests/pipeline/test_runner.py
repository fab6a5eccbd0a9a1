import json
import math
import signal
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.pipeline.shop import ITEMS, QUICK, LakeReader, grouped, ratings, snapshot, write_csv, write_items

ODD_IDS = ["007", "7", "NA", "null", "1e5", "😀", "9007199254740993", "9007199254740992", "a,b"]


def test_a_default_run_keeps_the_contract(shop):
    renamed = dict(zip(ITEMS, ODD_IDS, strict=False))
    rows = [(u, renamed.get(i, i), *rest) for u, i, *rest in ratings([*ODD_IDS, *range(50)])]
    write_csv("ratings.csv", rows)
    shop.draw_reports()
    printed = shop("run ratings.csv --date 2024-01-01")

    lake = shop.lake
    pointer = json.loads((lake.path / "current.json").read_text())
    assert pointer == {"format": 3, "run": "2024-01-01", "path": "runs/2024-01-01"}
    columns = {t: pq.read_table(lake.live / t).column_names for t in ("recommendations", "similar_items")}
    assert columns["recommendations"] == ["user_id", "rank", "item_id", "score", "source", "because"]
    assert columns["similar_items"] == ["item_id", "rank", "neighbor_id", "similarity", "support"]
    assert "<html" in (lake.live / "report.html").read_text()
    metrics, manifest = lake.json("metrics.json"), lake.json("manifest.json")
    assert metrics["served"] == manifest["served"] in metrics["models"]
    assert {"rmse", "mae", "ndcg@10"} <= metrics["models"]["als"].keys()
    assert "rmse" not in metrics["models"]["popular"]
    assert manifest["counts"]["ratings"] == len(rows)
    assert list(manifest["inputs"]) == [str(shop.folder / "ratings.csv")]
    assert f"{len(rows)} ratings from 1 to 5; 59 users" in printed.out

    assert [row[:3] for row in lake.history()] == sorted(row[:3] for row in rows)
    served = lake.rows("recommendations")
    assert grouped(served, "user_id", "rank") == {row[0]: list(range(1, 11)) for row in rows}
    assert {row["item_id"] for row in served} <= {row[1] for row in rows}
    assert set(ODD_IDS) <= lake.neighbors().keys()
    assert not {(row["user_id"], row["item_id"]) for row in served} & {row[:2] for row in rows}
    for scores in grouped(served, "user_id", "score").values():
        assert all(map(math.isfinite, scores)) and scores == sorted(scores, reverse=True)
    for user in ODD_IDS:
        shown = shop(f"show user '{user}'").out.splitlines()[1:]
        assert [line.split()[1] for line in shown] == lake.lists()[user]


def test_steps_one_by_one_and_in_blocks_give_the_same_lists(shop):
    shop.run("--items items.csv", out="whole")
    shop(f"ingest ratings.csv --items items.csv {QUICK} --set engine.blocks=7")
    (run,) = shop.lake.runs
    done = {"ingest"}
    for step in ("train", "similarities", "evaluate", "recommend"):
        shop(f"{step} --receipt {step}")
        done.add(step)
        assert {file.stem for file in (shop.lake.path / "runs" / run / "steps").iterdir()} == done
        receipt = json.loads((shop.lake.path / "receipts" / f"{step}.json").read_text())
        assert receipt == {"step": step, "run": run, "exit_code": 0, "message": None}
    assert "no committed run" in shop("show user u1", 2).err
    shop("publish")
    whole = LakeReader(shop.folder / "whole")
    assert (shop.lake.lists(), shop.lake.neighbors()) == (whole.lists(), whole.neighbors())
    for user, items in list(whole.lists().items())[::10]:
        assert shop(f"show user {user} -n 1").out.splitlines()[1].split()[1] == items[0]


def test_bad_input_exits_2_with_one_line_and_changes_nothing(shop):
    Path("empty.csv").touch()
    Path("no files").mkdir()
    Path("blank").mkdir()
    write_csv("header.csv", [])
    write_csv("broken.csv", [("u1", "i01", "five", 1)] * 3 + ratings(range(1)))
    write_csv("untimed.csv", [row[:3] for row in ratings(day=2, each=30)], "user,item,rating")
    shop.run()
    before = snapshot(shop.folder)
    for arguments, cause in {
        "missing.csv": "missing.csv",
        "empty.csv": "empty.csv",
        "'no files'": "no files",
        "header.csv": "header.csv",
        "broken.csv": "broken.csv",
        "ratings.csv --items missing.csv": "missing.csv",
        "ratings.csv --conf missing.toml": "missing.toml",
        "ratings.csv --set serve.modle=als": "did you mean serve.model?",
        "ratings.csv --set serve.model=content_profile": "needs item features",
        "ratings.csv --set similarities.source=content": "needs item features",
        "ratings.csv --set similarities.source=popular": "related items",
        "ratings.csv --date 2023-01-01": "no usable ratings",
        "ratings.csv --store nowhere": "no store 'nowhere'",
    }.items():
        for out in ("lake", "new", "blank"):
            printed = shop(f"run {arguments}", 2, out)
            assert cause in printed.err and printed.err.count("\n") == 1 and not printed.out
            assert snapshot(shop.folder).keys() == before.keys(), (arguments, out)
    assert "needs timestamps" in shop("run untimed.csv --set split.method=time", 2, "new").err
    assert "name them again" in shop("run --set input.feedback=implicit", 2).err
    assert snapshot(shop.folder) == before


def test_a_folder_of_other_files_is_not_taken_for_a_lake(shop):
    write_csv("data/ratings/mine.csv", ratings())
    before = snapshot(shop.folder)
    assert "is not a lake" in shop.run(code=2, out="data").err
    assert snapshot(shop.folder) == before


_PROCESS = """
import os, signal, sys
from longtail.cli import main
from longtail.compute.cluster import Cluster
from longtail.lake.location import Location
from longtail.pipeline.steps import gate
from longtail.compute import session

session.spark_cluster = lambda settings: Cluster()
gate.write_report = lambda *arguments: None
create = Location.create

class Fatal:
    def __init__(self, file):
        self.writing = create(file)

    def __enter__(self):
        self.writing.__enter__().write(b"half")
        os.kill(os.getpid(), signal.SIGKILL)

    def __exit__(self, *error): ...

Location.create = lambda file: Fatal(file) if sys.argv[1] in file.path else create(file)
main(sys.argv[2:])
"""


def start(command, dies_writing="nothing"):
    arguments = [sys.executable, "-c", _PROCESS, dies_writing, *command.split(), "--out", "lake"]
    return subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def test_a_run_killed_in_any_step_leaves_the_last_readable_and_completes(shop):
    store = "--set stores.export.kind=files --set stores.export.path=export"
    for out in ("lake", "unharmed"):
        shop.night(1, store if out == "lake" else "", out=out)
    shop.night(2, out="unharmed")
    first, shown = snapshot(shop.lake.live), shop("show user u1").out
    command = f"run daily --date 2024-01-02 {QUICK} {store}"
    for file in (
        "/deliveries/",
        "/by_item/",
        "/similar_items/",
        "/ials/item/",
        "metrics.json",
        "/recommendations/",
        "lake/current.json",
    ):
        process = start(command, file)
        assert process.wait() == -signal.SIGKILL, process.stdout.read()
        assert snapshot(shop.lake.live) == first and shop("show user u1").out == shown
    assert start(command, "export/version").wait() == -signal.SIGKILL
    assert json.loads(Path("export/current.json").read_text())["run"] == "2024-01-01"

    shop(command)
    unharmed = LakeReader(shop.folder / "unharmed")
    assert shop.lake.runs == ["2024-01-01", "2024-01-02"]
    assert json.loads(Path("export/current.json").read_text())["run"] == "2024-01-02"
    assert shop.lake.history() == unharmed.history()
    assert shop.lake.rows("recommendations") == unharmed.rows("recommendations")
    assert not list(shop.lake.live.rglob(".*"))


def test_two_processes_on_one_lake_take_turns(shop):
    both = ratings(range(80))
    files = {"a.csv": both[: len(both) // 2], "b.csv": both[len(both) // 2 :]}
    for name, rows in files.items():
        write_csv(name, rows)
    processes = [start(f"run {name} --date 2024-01-01 {QUICK}") for name in files]
    for process in processes:
        assert process.wait() == 0, process.stdout.read()
    assert [len(shop.lake.lists(run)) for run in shop.lake.runs] == [40, 80]
    assert shop.lake.live.name == "2024-01-01.2"
    assert not list(shop.lake.path.glob("lease-*"))


@pytest.mark.parametrize(
    ("rows", "lists"),
    [
        pytest.param([("a", "x", 5), ("a", "y", 3), ("a", "z", 1)], {}, id="one user"),
        pytest.param([("a", "x", 5), ("b", "x", 3), ("c", "x", 1)], {}, id="one item"),
        pytest.param([("a", "x", 4)], {}, id="one rating"),
        pytest.param(
            [("a", "x", 4), ("a", "y", 4), ("b", "x", 4), ("c", "z", 4)],
            {"a": "z", "b": "yz", "c": "xy"},
            id="all equal",
        ),
        pytest.param(
            [("a", "x", 5), ("b", "y", 3), ("c", "z", 1)], {"a": "yz", "b": "xz", "c": "xy"}, id="one each"
        ),
        pytest.param([("a", "x", 5), ("a", "y", 1), ("b", "x", 4)], {"b": "y"}, id="one rated everything"),
    ],
)
def test_degenerate_ratings_go_through_a_default_run(shop, rows, lists):
    write_csv("ratings.csv", rows, "user,item,rating")
    shop.draw_reports()
    shop("run ratings.csv")
    assert {user: "".join(sorted(items)) for user, items in shop.lake.lists().items()} == lists
    assert all(math.isfinite(row["score"]) for row in shop.lake.rows("recommendations"))
    assert {row["item_id"] for row in shop.lake.rows("unknown_user")} == {row[1] for row in rows}
    assert 1 <= float(shop("predict a x").out) <= 5
    assert shop("show user a").out.count("\n") == 1 + len(lists.get("a", ""))
    assert "Similar to x" in shop("show item x").out


def test_stray_values_are_rejected_and_n_may_exceed_the_catalogue(shop):
    outliers = [("u1", "i79", value, 1_704_067_200) for value in ("NaN", "inf", 99)]
    write_csv("ratings.csv", ratings() + outliers)
    write_csv("items.csv", [("i00", "Same"), ("i01", "Same")], "item,title")
    assert (
        "3 rows were rejected"
        in shop.run("--items items.csv --set serve.n=500 --set rules.listed_only=false").out
    )
    assert sorted(row["row"] for row in shop.lake.rows("rejects")) == [722, 723, 724]
    catalogue = {row[1] for row in ratings()}
    assert {len(items) for items in shop.lake.lists().values()} == {len(catalogue) - 12}


def test_a_change_of_rules_reuses_the_fit_and_gives_what_a_fresh_run_would(shop, monkeypatch):
    Path("blocked.txt").write_text("i00")
    flags = "--items items.csv --set rules.blocked=blocked.txt --set rules.available_column=available"
    shop.run(flags)
    write_items("items.csv", unavailable=["i02"])
    write_csv("excluded.csv", [("u1", "i05"), ("u2", "unheard of")], "user,item")
    Path("blocked.txt").write_text("i00\ni01")
    flags += " --set serve.n=7 --set rules.exclusions=excluded.csv"
    shop.run(flags, out="fresh")

    for name in ("steps.ingest.build_ratings", "steps.evaluate.fit_models"):
        monkeypatch.setattr(f"longtail.pipeline.{name}", None)
    monkeypatch.setattr("longtail.models.factorization.ials.ImplicitAls.fit", None)
    assert "train: reused from" in shop.run(flags).err
    fresh = LakeReader(shop.folder / "fresh")
    assert (shop.lake.lists(), shop.lake.neighbors()) == (fresh.lists(), fresh.neighbors())
    Path("blocked.txt").write_text("i00\ni01\ni03")
    shop("run")
    assert "i03" not in {item for items in shop.lake.lists().values() for item in items}


def test_weights_can_change_without_the_files(shop):
    rows = [(user, item, "view" if stars < 4 else "purchase", time) for user, item, stars, time in ratings()]
    write_csv("ratings.csv", rows, "user,item,event,timestamp")
    shop.run()
    Path("ratings.csv").unlink()
    shop("run --set input.events=view:2,purchase:9")
    assert {row[2] for row in shop.lake.history()} == {2, 9}


def test_a_bare_publish_leaves_an_abandoned_experiment_alone(shop):
    shop.run("--date 2024-01-01")
    shop("recommend --set serve.model=popular")
    shop("publish --set stores.export.kind=files --set stores.export.path=export")
    assert json.loads(Path("export/current.json").read_text())["run"] == shop.lake.live.name == "2024-01-01"
    shop("gate")
    shop("publish")
    assert json.loads(Path("export/current.json").read_text())["run"] == "2024-01-01.2"
