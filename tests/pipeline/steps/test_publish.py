import json
import os
import re
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from longtail.lake.runs import Lake
from longtail.outputs.output import outputs_of
from tests.pipeline.shop import QUICK, snapshot
from tests.servers import free_port, redis_server
from tests.stores.readers import FilesReader, RedisReader, entry

CONF = "--conf stores.toml"


def served(stores):
    """The run that each store serves, and its list for one user."""
    return [(reader.store.live_run(), [row[0] for row in reader.user("u1")]) for reader in stores]


def from_lake(shop, run):
    return run, shop.lake.lists(run)["u1"]


def take_redis_down(monkeypatch):
    url = os.environ["LONGTAIL_REDIS_URL"]
    monkeypatch.setenv("LONGTAIL_REDIS_URL", url.replace(f":{urlsplit(url).port}/", f":{free_port()}/"))


def test_rollback_restores_the_lake_and_every_store(shop, stores, monkeypatch):
    shop.night(1)
    assert "keeps no run" in shop("rollback", 2).err
    shop.night(2, CONF)
    assert served(stores) == [from_lake(shop, "2024-01-02")] * 3
    shop("rollback")
    assert served(stores) == [from_lake(shop, "2024-01-01")] * 3
    assert "Held until it is accepted or dropped" in shop.night(2, CONF).err
    assert shop.lake.json("manifest.json")["counts"]["rows"] == 360, (
        "without the delivery that was rolled back"
    )
    assert (
        served(stores) == [from_lake(shop, shop.lake.live.name)] * 3 == [from_lake(shop, "2024-01-02.2")] * 3
    )

    shop.night(3, CONF)
    monkeypatch.chdir("daily")
    shop("rollback", out="../lake")
    assert served(stores) == [from_lake(shop, "2024-01-02.2")] * 3, "never to the run that was rolled back"
    shop("rollback 2024-01-02", out="../lake")
    assert served(stores) == [from_lake(shop, "2024-01-02")] * 3


def test_a_store_that_is_down_is_reported_and_retried_alone(shop, stores, monkeypatch):
    def retry(error):
        others = snapshot(shop.folder / "export")
        shop(re.search("`longtail (.*)`", error)[1], out=None)
        assert snapshot(shop.folder / "export") == others

    shop.night(1)
    for command, run in (
        (lambda: shop.night(2, CONF, 1), "2024-01-02"),
        (lambda: shop("rollback", 1), "2024-01-01"),
    ):
        with monkeypatch.context() as outage:
            take_redis_down(outage)
            error = command().err.splitlines()[-1]
        assert error.startswith("longtail: store cache:")
        assert [name == run for name, _ in served(stores)] == [True, False, True]
        retry(error)
        assert served(stores) == [from_lake(shop, run)] * 3


def test_secrets_reach_no_stored_file_and_no_output(shop, stores, monkeypatch):
    secrets = [urlsplit(os.environ[f"LONGTAIL_{kind}_URL"]).password for kind in ("POSTGRES", "REDIS")]
    secrets.append("hunter2-key")
    shop.draw_reports()
    printed = [shop.night(1, f"{CONF} --set spark.conf.spark.hadoop.fs.s3a.secret.key=hunter2-key")]
    for key in ("stores.database.url", "stores.database.url_env", "stores.new.kind", "spark.cnof.key"):
        printed.append(shop(f"publish --set {key}=postgresql://me:hunter2-key@db/x --receipt {key}", 2))
    take_redis_down(monkeypatch)
    printed.append(shop("publish --receipt down", 1))
    everything = str(printed).encode() + b"".join(filter(None, snapshot(shop.folder).values()))
    assert not [secret for secret in secrets if secret.encode() in everything]


def test_a_night_without_the_conf_still_reaches_the_known_stores(shop, stores, monkeypatch):
    shop.night(1, CONF)
    shop.night(2)
    assert served(stores) == [from_lake(shop, "2024-01-02")] * 3
    monkeypatch.delenv("LONGTAIL_REDIS_URL")
    assert "set the environment variable LONGTAIL_REDIS_URL" in shop.night(3, code=2).err
    Path("lake/stores/cache.json").unlink()
    shop.night(3)
    assert [run for run, _ in served(stores[::2])] == ["2024-01-03"] * 2


@pytest.mark.parametrize("damaged", ["recommendations", "similar_items", "unknown_user"])
def test_a_run_that_has_lost_a_file_reaches_no_store(shop, stores, damaged):
    shop.night(1, CONF)
    before = served(stores)
    file = next((shop.lake.live / damaged).iterdir())
    for damage in (lambda: file.write_bytes(file.read_bytes()[:100]), file.unlink):
        damage()
        assert re.search(f"is damaged.*{damaged}", shop("publish --run 2024-01-01", 1).err)
        assert served(stores) == before


def test_a_rollback_to_a_run_that_has_lost_a_file_switches_nothing(shop, stores):
    shop.night(1, CONF)
    shop.night(2, CONF)
    next(Path("lake/runs/2024-01-01/recommendations").iterdir()).unlink()
    assert "run 2024-01-01 is damaged" in shop("rollback", 1).err
    assert served(stores) == [from_lake(shop, shop.lake.live.name)] * 3 == [from_lake(shop, "2024-01-02")] * 3


def take_over_flags(error):
    found = re.findall(r'store (\w+) holds .*? take_over_from = "(.*?)"', error)
    assert len(found) == 3
    return " ".join(f"--set stores.{name}.take_over_from={token}" for name, token in found)


def test_a_trial_lake_is_refused_until_told(shop, stores):
    shop.night(1, CONF)
    before = served(stores)
    error = shop.night(2, CONF, 2, out="trial").err
    assert f"another lake at {shop.lake.path}" in error
    assert served(stores) == before

    shop.night(2, f"{CONF} {take_over_flags(error)}", out="trial")
    assert [run for run, _ in served(stores)] == ["2024-01-02"] * 3
    assert "another lake at" in shop("publish --run 2024-01-01", 2).err


def test_a_copy_is_refused_and_a_moved_lake_is_told_once(shop, stores):
    shop.night(1, CONF)
    shutil.copytree("lake", "copy")
    error = shop.night(2, code=2, out="copy").err
    assert "from which this one was copied or moved" in error
    assert served(stores) == [from_lake(shop, "2024-01-01")] * 3

    Path("lake").rename("moved")
    told = f"{CONF} {take_over_flags(error)}"
    shop.night(2, told, out="moved")
    shop.night(3, out="moved")
    shop.night(4, told, 2, out="copy")
    assert [run for run, _ in served(stores)] == ["2024-01-03"] * 3


def test_a_store_of_format_1_is_adopted_only_by_the_lake_that_wrote_it(shop, stores):
    shop.night(1, CONF)
    database, cache, export = stores
    database.connection.execute("UPDATE longtail._state SET owned_by = NULL")
    cache.client.hdel(f"{cache.settings.prefix}:current", "owned_by")
    for file in [export.path / "current.json", *Path("lake/stores").iterdir()]:
        record = json.loads(file.read_text())
        file.write_text(
            json.dumps({k: v for k, v in record.items() if k not in ("owned-by", "address", "since")})
        )

    assert shop.night(1, CONF, 2, out="trial").err.count("a lake that it has no record of") == 3
    shop.night(2, CONF)
    assert [reader.store.owner().path for reader in stores] == [str(shop.lake.path)] * 3
    assert len(list(Path("lake/stores").iterdir())) == 3


def test_forget_reaches_the_places_that_stores_have_left(shop, stores, monkeypatch):
    shop.night(1, CONF)
    old_url = os.environ["LONGTAIL_REDIS_URL"]
    with redis_server() as new_url:
        monkeypatch.setenv("LONGTAIL_REDIS_URL", new_url)
        shop.night(2, f"{CONF} --set stores.export.path=moved --set stores.database.schema_name=moved")
        moved = [FilesReader(shop.folder / "moved", "csv"), RedisReader(new_url, stores[1].settings.prefix)]
        assert all("u17" in reader.everything() for reader in [*stores, *moved])

        error = shop("forget u17", 2).err
        assert ["u17" in reader.everything() for reader in stores] == [False, True, False]
        monkeypatch.setenv(re.search(r"set (\w+) to the URL of redis://127", error)[1], old_url)
        shop("forget u17")
        assert not any("u17" in reader.everything() for reader in [*stores, *moved])
        moved[1].client.close()
    stores[0].connection.execute("DROP SCHEMA moved CASCADE")


def test_a_retry_after_a_rollback_goes_where_the_store_is_now(shop):
    export = "--set stores.export.kind=files --set stores.export.path="
    shop.night(1, f"{export}old")
    shop.night(2, f"{export}new")
    shop("rollback")
    shutil.rmtree("old")
    shutil.rmtree("new")
    shop(f"publish --run {shop.lake.live.name} --store export")
    assert (Path("old").exists(), Path("new/current.json").exists()) == (False, True)


def test_a_bare_publish_follows_the_newest_settings_of_a_store(shop):
    export = "--set stores.export.kind=files --set stores.export.path="
    shop.night(1, f"{export}first")
    shop(f"publish {export}second")
    shutil.rmtree("first")
    shop("publish")
    assert not Path("first").exists()

    shop(f"gate daily --date 2024-01-02 {QUICK} {export}third")
    shop("publish")
    assert json.loads(Path("third/current.json").read_text())["run"] == shop.lake.live.name


def test_a_renamed_store_is_written_once_with_its_new_settings(shop):
    shop.night(1, "--set stores.old.kind=files --set stores.old.path=export")
    shop.night(2, "--set stores.new.kind=files --set stores.new.path=export --set stores.new.format=jsonl")
    assert json.loads(Path("export/current.json").read_text())["format"] == "jsonl"
    assert [file.name for file in Path("lake/stores").iterdir()] == ["new.json"]


def test_named_lists_of_a_real_night_reach_every_store_and_leave_on_rollback(shop, stores):
    kinds = {"sale": "for_user", "hot": "trending", "alike": "similar"}
    shop.night(1, CONF)
    shop.night(2, " ".join(f"--set lists.{name}.kind={kind}" for name, kind in kinds.items()))
    named = [output for output in outputs_of(Lake.at("lake").live()) if output.path.startswith("lists/")]
    assert {output.name for output in named} == {*kinds, "sale_unknown_user"}
    keys = {}
    for output in named:
        rows = shop.lake.rows(output.path)
        keys[output] = key = [rows[0][name] for name in output.key]
        expected = [entry(output, row)[0] for row in rows if [row[name] for name in output.key] == key]
        assert [[row[0] for row in reader.named(output, *key)] for reader in stores] == [expected] * 3
    shop("rollback")
    assert not any(reader.named(output, *key) for reader in stores for output, key in keys.items())
