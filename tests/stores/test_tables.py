"""Delta and Iceberg commit table by table, and keep old versions."""

import pyarrow as pa
import pytest

from longtail.errors import InputError, LongtailError
from longtail.stores.registry import open_store
from longtail.stores.settings import IcebergSettings
from tests.stores.runs import USERS, Interrupted, ThreeSlots, list_of, named_list, write_run

TABLES = {"recommendations", "similar_items", "unknown_user"}


@pytest.fixture(params=["delta", "iceberg"])
def tables(request):
    return request.getfixturevalue(request.param)


def runs_in(rows):
    return {row["run"] for row in rows}


def test_a_publish_is_one_commit_that_names_the_run(delta, iceberg, tmp_path):
    for run in ["monday", "tuesday"]:
        for reader in (delta, iceberg):
            reader.store.publish(ThreeSlots(), write_run(tmp_path, run))
            rows = reader.rows("recommendations")
            assert (len(rows), runs_in(rows)) == (3 * len(USERS), {run})
    for name in TABLES:
        commits = [commit.get("longtail.run") for commit in delta.table(name).history()]
        assert commits == ["tuesday", "monday", None]
        assert [one.summary["longtail.run"] for one in iceberg.table(name).snapshots()] == [
            "monday",
            "tuesday",
        ]


def test_live_run_names_one_whole_run_when_commits_stop_halfway(tables, tmp_path, monkeypatch):
    tables.store.publish(ThreeSlots(), write_run(tmp_path, "monday"))
    kind = type(tables.store._open("live_run"))

    def commit(table, files, run, commit=kind.commit):
        if files[0].table == "similar_items":
            raise OSError("the storage went away")
        return commit(table, files, run)

    with monkeypatch.context() as outage, pytest.raises(LongtailError, match="store shop: the storage went"):
        outage.setattr(kind, "commit", commit)
        tables.store.publish(ThreeSlots(), write_run(tmp_path, "tuesday"))
    assert (runs_in(tables.rows("recommendations")), tables.store.live_run()) == ({"tuesday"}, "monday")
    pinned = {
        row["table_name"]: tables.rows(row["table_name"], row["version"]) for row in tables.rows("live_run")
    }
    assert {name: runs_in(rows) for name, rows in pinned.items()} == {name: {"monday"} for name in TABLES}

    tables.store.publish(ThreeSlots(), write_run(tmp_path, "tuesday"))
    assert all(runs_in(tables.rows(name)) == {"tuesday"} for name in TABLES)


def test_forget_covers_lists_that_are_gone_and_the_files_of_a_killed_publish(tables, tmp_path):
    def die():
        raise KeyboardInterrupt

    audience = {named_list("audience", ("item_id",), "user_id"): {("a",): [("erased", 1)]}}
    tables.store.publish(ThreeSlots(), write_run(tmp_path, "monday", named=audience))
    with pytest.raises(KeyboardInterrupt):
        tables.store.publish(
            Interrupted(die, 3), write_run(tmp_path, "killed", {"erased": list_of("killed")})
        )
    tables.store.publish(ThreeSlots(), write_run(tmp_path, "tuesday"))
    assert "erased" in tables.everything()
    tables.store.forget(ThreeSlots(), write_run(tmp_path, "tuesday"))
    assert "erased" not in tables.everything()
    assert (tables.rows("audience"), tables.user("u1")) == ([], list_of("tuesday"))


def test_versions_past_a_tables_retention_are_removed(delta, iceberg, tmp_path):
    for reader in (delta, iceberg):
        reader.store.publish(ThreeSlots(), write_run(tmp_path, "monday", {"early": list_of("monday")}))
    delta.table("recommendations").alter.set_table_properties(
        {"delta.deletedFileRetentionDuration": "interval 0 seconds"}
    )
    with iceberg.table("recommendations").transaction() as transaction:
        transaction.set_properties({"history.expire.max-snapshot-age-ms": "0"})
    for reader in (delta, iceberg):
        for run in ["tuesday", "wednesday"]:
            reader.store.publish(ThreeSlots(), write_run(tmp_path, run))
        assert "early" not in reader.everything()
        assert "monday-top" in reader.everything()
        assert reader.user("u1") == list_of("wednesday")


def test_forget_names_a_tag_that_keeps_an_old_version(iceberg, tmp_path):
    iceberg.store.publish(ThreeSlots(), write_run(tmp_path, "monday", {"erased": list_of("monday")}))
    table = iceberg.table("recommendations")
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "audit").commit()
    with pytest.raises(InputError, match="the tag or branch audit"):
        iceberg.store.forget(ThreeSlots(), write_run(tmp_path, "tuesday"))
    iceberg.table("recommendations").manage_snapshots().remove_tag("audit").commit()
    iceberg.store.forget(ThreeSlots(), write_run(tmp_path, "tuesday"))
    assert "erased" not in iceberg.everything()


def test_a_table_of_the_users_is_never_taken_over(delta, iceberg, tmp_path):
    from deltalake import write_deltalake

    mine = pa.table({"mine": [1]})
    write_deltalake(delta.path / "similar_items", mine)
    iceberg.catalog.create_namespace("longtail")
    iceberg.catalog.create_table("longtail.similar_items", mine.schema).append(mine)
    for reader in (delta, iceberg):
        with pytest.raises(InputError, match=r"similar_items exists .* longtail did not create it"):
            reader.store.publish(ThreeSlots(), write_run(tmp_path, "monday"))
        assert reader.rows("similar_items") == [{"mine": 1}]


def test_a_folder_of_the_users_is_never_made_a_delta_table(delta, tmp_path):
    (mine := delta.path / "recommendations" / "mine.parquet").parent.mkdir(parents=True)
    mine.touch()
    with pytest.raises(InputError, match="holds files of others"):
        delta.store.forget(ThreeSlots(), write_run(tmp_path, "monday"))
    assert mine.exists()


def test_a_catalog_that_is_missing_or_broken_is_one_line_without_its_password(monkeypatch):
    settings = IcebergSettings(catalog="absent")
    with pytest.raises(InputError, match="PYICEBERG_CATALOG__ABSENT__URI"):
        open_store("shop", settings)
    monkeypatch.setenv("PYICEBERG_CATALOG__ABSENT__URI", "nonsense://me:hunter2@127.0.0.1/db")
    store = open_store("shop", settings)
    with pytest.raises(LongtailError, match=r"^store shop: [^\n]*$") as failure:
        store.live_run()
    assert "hunter2" not in str(failure.value) + store.address


def test_a_catalog_with_an_underscore_is_found_by_the_variable_that_is_advised(tmp_path, monkeypatch):
    settings = IcebergSettings(catalog="my_shop")
    with pytest.raises(InputError) as refusal:
        open_store("shop", settings)
    variable = str(refusal.value).split()[-1]
    monkeypatch.setenv(variable, f"sqlite:///{tmp_path}/catalog.db")
    monkeypatch.setenv(variable.replace("URI", "WAREHOUSE"), f"file://{tmp_path}")
    open_store("shop", settings).publish(ThreeSlots(), write_run(tmp_path, "monday"))
    assert open_store("shop", settings).live_run() == "monday"


@pytest.mark.parametrize(
    ("setting", "kept"),
    [({"gc.enabled": "false"}, "abc"), ({"history.expire.min-snapshots-to-keep": "2"}, "bc")],
)
def test_icebergs_expiry_obeys_the_tables_properties(iceberg, tmp_path, setting, kept):
    iceberg.store.publish(ThreeSlots(), write_run(tmp_path, "a"))
    with iceberg.table("recommendations").transaction() as transaction:
        transaction.set_properties({"history.expire.max-snapshot-age-ms": "0", **setting})
    for run in "bc":
        iceberg.store.publish(ThreeSlots(), write_run(tmp_path, run))
    snapshots = iceberg.table("recommendations").snapshots()
    assert [runs_in(iceberg.rows("recommendations", s.snapshot_id)) for s in snapshots] == list(
        map(set, kept)
    )
    if "gc.enabled" in setting:
        with pytest.raises(InputError, match=r"gc\.enabled=false"):
            iceberg.store.forget(ThreeSlots(), write_run(tmp_path, "c"))
        assert runs_in(iceberg.rows("recommendations", snapshots[0].snapshot_id)) == {"a"}
    else:
        iceberg.store.forget(ThreeSlots(), write_run(tmp_path, "c"))
        assert len(iceberg.table("recommendations").snapshots()) == 1
