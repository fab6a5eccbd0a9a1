"""The manual's plug-in store is installed as a package of its own, and published to."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from longtail import plugins
from longtail.lake.runs import Lake
from longtail.stores import settings
from longtail.stores.known import KnownStores
from tests.stores.readers import documented

STORE = "--set stores.local.kind=sqlite"


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    source, site = tmp_path / "source", tmp_path / "site"
    source.mkdir()
    (source / "longtail_sqlite.py").write_text(documented("python", "plugins.md")[-1])
    (source / "pyproject.toml").write_text(documented("toml", "plugins.md")[-1])
    install = [sys.executable, "-m", "uv", "pip", "install", "--no-deps", "--target", site, source]
    subprocess.run(install, check=True, capture_output=True, env=os.environ | {"UV_PYTHON": sys.executable})
    monkeypatch.syspath_prepend(site)
    plugins.installed.cache_clear()
    installed = plugins.installed
    yield
    installed.cache_clear()


def test_a_store_from_another_package_is_validated_served_and_remembered(shop, plugin):
    def served():
        with closing(sqlite3.connect("shop.db")) as database:
            query = "SELECT item_id FROM recommendations WHERE user_id = 'u1' ORDER BY rank"
            return [item for (item,) in database.execute(query)]

    assert "stores.local.file: Field required" in shop.night(1, STORE, 2).err
    typo = f"{STORE} --set stores.local.file=shop.db --set stores.local.fiel=x"
    assert "did you mean stores.local.file?" in shop.night(1, typo, 2).err
    assert "sqlite" in shop.night(1, "--set stores.local.kind=sqlit", 2).err

    shop.night(1, f"{STORE} --set stores.local.file=shop.db")
    assert served() == shop.lake.lists()["u1"]
    assert json.loads(Path("lake/stores/local.json").read_text())["file"] == str(shop.folder / "shop.db")
    shop.night(2)
    assert served() == shop.lake.lists()["u1"]
    assert "another lake" in shop.night(1, f"{STORE} --set stores.local.file=shop.db", 2, out="trial").err
    shop("forget u1")
    assert served() == []


def test_an_uninstalled_plug_in_costs_only_its_own_store(shop, plugin, monkeypatch):
    export = "--set stores.export.kind=files --set stores.export.path=export"
    shop.night(1, f"{STORE} --set stores.local.file=shop.db {export}")
    monkeypatch.setattr(plugins, "installed", lambda kind: {})
    settings._adapter.cache_clear()
    assert "install the package that provides it, or delete" in shop.night(2, code=2).err
    known = KnownStores(Lake.at("lake"))
    assert [known.get(name).serves for name in ("export", "local")] == ["2024-01-02", "2024-01-01"]
    assert shop.lake.live.name == "2024-01-02"
    Path("lake/stores/local.json").unlink()
    for command in ("runs", "rollback", "show user u1", "publish --run 2024-01-01", "forget u1"):
        shop(command)
    assert known.get("export").serves == "2024-01-01"


def test_the_manuals_store_imports_only_from_extend():
    assert re.findall(r"^(?:from|import) (longtail\S*)", documented("python", "plugins.md")[-1], re.M) == [
        "longtail.extend"
    ]
