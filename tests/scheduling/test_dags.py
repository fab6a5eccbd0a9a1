"""What reaches `on_failure` when no job fails: old lists, a stale store, and a run that times out."""

from pathlib import Path

DAG = """
from datetime import timedelta
from pathlib import Path
from longtail.scheduling.dags import Project, freshness_dag, nightly_dag

HOME = Path(__file__).parents[1]

def page(context):
    with (HOME / "pager.txt").open("a") as pager:
        print(context["dag"].dag_id, context["exception"], file=pager)

def project(name, lake):
    return Project(ratings="table:ratings", lake=lake, name=name)

patient = freshness_dag(project("patient", LAKE), on_failure=page)
strict = freshness_dag(project("strict", LAKE), max_age=timedelta(0), on_failure=page)
stale = freshness_dag(project("stale", LAKE + "-stale"), on_failure=page, default_args={"retries": 0})
empty = freshness_dag(project("empty", HOME / "none"), on_failure=page)
nightly = nightly_dag(project("longtail", LAKE), on_failure=page)
"""


def test_the_lakes_problems_and_a_timed_out_run_reach_on_failure(airflow, shop):
    shop.night(1)
    shop.night(1, "--set stores.export.kind=files --set stores.export.path=export", out="lake-stale")
    shop(
        "gate daily --date 2024-01-02 --set train.models=popular --set serve.model=popular --force",
        out="lake-stale",
    )
    checks = [{"dag": f"{name}_freshness", "day": None} for name in ("patient", "strict", "stale", "empty")]
    night = {"dag": "longtail_nightly", "day": "2024-03-01", "marked": ".*"}
    outcomes = airflow.run(f"LAKE = {str(shop.lake.path)!r}\n{DAG}", *checks, night)
    assert [outcome["state"] for outcome in outcomes] == ["success", "failed", "failed", "failed", "success"]

    airflow.python(Path(__file__).with_name("time_out.py"))
    old, stale, missing, timed_out = (airflow.folder / "pager.txt").read_text().splitlines()
    assert old.startswith("strict_freshness the live lists, of run 2024-01-01, are 0 hours old")
    assert stale.startswith("stale_freshness store export serves 2024-01-01, and not the live run")
    assert missing.endswith("has no live lists")
    assert timed_out == "longtail_nightly the DAG run took longer than 23:00:00"


def test_a_night_that_makes_no_run_still_withdraws_todays_blocks(airflow, shop):
    Path("blocked.txt").write_text("i79")
    shop.night(1, "--set rules.blocked=blocked.txt")
    blocked = shop.lake.lists()["u1"][0]
    Path("blocked.txt").write_text(blocked)
    night = {"dag": "longtail_nightly", "day": "2024-03-02", "marked": "(?!withdraw).*"}
    (outcome,) = airflow.run(f"LAKE = {str(shop.lake.path)!r}\n{DAG}", night)
    assert outcome["tasks"]["withdraw"] == "success"
    assert len(shop.lake.lists()["u1"]) == 9 and blocked not in shop.lake.lists()["u1"]
