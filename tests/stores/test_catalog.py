"""The catalog store runs against a real Hive metastore, which needs a Spark session of its own."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from longtail.errors import InputError
from longtail.stores.registry import open_store
from longtail.stores.settings import CatalogSettings
from tests.stores.runs import write_run

NIGHTS = """
import json
from dataclasses import replace
from datetime import date
from pathlib import Path
from longtail.compute.session import SparkSettings, spark_cluster
from longtail.errors import InputError
from longtail.stores.registry import open_store
from longtail.stores.settings import CatalogSettings
from tests.stores.runs import list_of, named_list, write_run

cluster = spark_cluster(SparkSettings(master="local[1]", conf={"spark.sql.catalogImplementation": "hive"}))
spark, folder, seen = cluster.spark, Path.cwd(), {}
store = open_store("shop", CatalogSettings(path="shop's tables"))

def night(call, run, lists, named):
    call(cluster, write_run(folder, run, lists, named=named))
    tables = ("recommendations", "order")
    seen[run] = [spark.table(f"longtail.`{name}`").orderBy("rank").collect() for name in tables]

plain, marked = (named_list("order", ("user_id",), "item_id", *more) for more in ([], ["the arm"]))
night(store.publish, "monday", {"erased": list_of("monday")[:1]}, {plain: {("erased",): [("a", 1)]}})
night(store.publish, "tuesday", {"erased": list_of("tuesday")[:1]}, {marked: {("u",): [("b", "control", 1)]}})
dated = replace(plain, columns=(*plain.columns, ("due", "date")))
night(store.publish, "dated", {}, {dated: {("u",): [("c", 1, date(2024, 2, 29))]}})
night(store.forget, "wednesday", {}, {})
spark.sql("CREATE TABLE longtail.mine (id int) USING parquet")
try:
    night(store.publish, "thursday", {}, {named_list("mine", ()): {}})
except InputError as error:
    seen["refusal"] = str(error)
Path("seen.json").write_text(json.dumps(seen, default=str))
"""


def test_tables_in_a_hive_metastore_follow_the_runs_on_spark(tmp_path):
    root = str(Path(__file__).parents[2])
    script = f"import sys; sys.path.append({root!r})\n{NIGHTS}"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    seen = json.loads((tmp_path / "seen.json").read_text())
    assert seen["monday"] == [
        [["erased", 1, "monday-1", 1.5, "ials", ["a", "b"], "monday"]],
        [["erased", 1, "a", 1, "monday"]],
    ]
    assert seen["tuesday"][1] == [["u", 1, "b", 1, "tuesday", "control"]]
    assert seen["dated"][1] == [["u", 1, "c", 1, "dated", None, "2024-02-29"]]
    assert seen["wednesday"] == [[], []]
    assert len(list((tmp_path / "shop's tables").glob("version-*"))) == 1
    assert "longtail.mine exists and longtail did not create it" in seen["refusal"]


def test_a_catalog_that_ends_with_the_job_is_refused(spark_tasks, tmp_path):
    store = open_store("shop", CatalogSettings(path=str(tmp_path / "tables")))
    with pytest.raises(InputError, match="catalogImplementation"):
        store.publish(spark_tasks, write_run(tmp_path, "monday"))
