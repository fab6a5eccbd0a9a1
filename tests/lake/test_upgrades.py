"""Settings and plug-ins can go, although stored runs name them."""

import json

import pytest

from longtail.lake import upgrades


@pytest.fixture
def moved(monkeypatch):
    names = {"serve.count": "serve.n", "lists.*.count": "lists.*.n", "serve.gone": None}
    monkeypatch.setattr(upgrades, "MOVED", upgrades.MOVED | names)


def edit_stored_settings(shop, edit):
    for name in ("request.json", "manifest.json"):
        record = shop.lake.json(name)
        edit(record["config"])
        (shop.lake.live / name).write_text(json.dumps(record))


def test_a_run_with_former_settings_goes_on_under_their_present_names(shop, moved):
    def make_old(config):
        config["serve"] |= {"count": config["serve"].pop("n"), "gone": 1}
        config["lists"]["home"]["count"] = config["lists"]["home"].pop("n")

    shop.run("--set serve.n=4 --set lists.home.n=2")
    edit_stored_settings(shop, make_old)
    assert len(shop("show user u1 --list home").out.splitlines()) == 3
    shop("run --set seed=1")
    assert (len(shop.lake.lists()["u1"]), len(shop.lake.rows("lists/home"))) == (4, 120)


def test_the_user_is_told_what_became_of_a_setting(shop, moved):
    assert "lists.home.count is now lists.home.n" in shop.run("--set lists.home.count=2", 2).err
    assert "serve.gone is no longer a setting" in shop.run("--set serve.gone=2", 2).err


def test_an_unused_plugin_can_be_uninstalled(shop):
    def add_plugin(config):
        config["models"]["together"] = {"min_users": 2}
        config["stores"]["mine"] = {"kind": "uninstalled"}

    for day in (1, 2):
        shop.night(day)
        edit_stored_settings(shop, add_plugin)
    (shop.lake.path / "tuned.toml").write_text("models.together.min_users = 3")
    for command in ("show user u1", "run", "rollback 2024-01-01", "forget u2"):
        shop(command)
    shop.night(3)
    assert shop.lake.live.name == "2024-01-03"
