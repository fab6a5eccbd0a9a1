import shutil

import pytest

from tests.checks.purchases import open_shop


@pytest.fixture(scope="package")
def place(tmp_path_factory):
    return tmp_path_factory.mktemp("checks")


@pytest.fixture
def running(shop, place, monkeypatch):
    """A shop after three good nights. It always lies in one folder, since a feed is known by its path."""
    folder, saved = place / "shop", place / "saved"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(saved if saved.exists() else shop.folder, folder)
    monkeypatch.chdir(folder)
    shop.folder, shop.lake.path = folder, folder / "lake"
    if not saved.exists():
        open_shop(shop)
        shutil.copytree(folder, saved)
    return shop
