"""Settings do not vanish, and a trial reaches readers only through `promote`."""

import json
from pathlib import Path

import pytest

from tests.pipeline.shop import QUICK, ratings, snapshot, write_csv

CONF = "--conf shop.toml"
STORE = 'stores.export = { kind = "files", path = "export" }'


@pytest.fixture
def configured(shop):
    Path("blocked.txt").write_text("i00")
    Path("shop.toml").write_text(f'serve.n = 4\nrules.blocked = "blocked.txt"\nlists.home.n = 2\n{STORE}')
    shop.night(1, CONF)
    return shop


def length(shop):
    return len(shop.lake.lists()["u1"])


def test_a_night_without_its_conf_is_refused(configured):
    before = snapshot(configured.lake.path)
    refusal = configured.night(2, code=2).err
    assert all(name in refusal for name in ("lists.home", "rules.blocked", "serve.n", "--conf"))
    Path("shop.toml").write_text("\n")
    configured.night(2, CONF, 2)
    assert snapshot(configured.lake.path) == before
    assert "Overridden: " in configured.night(2, "--allow settings").err
    configured.night(3)
    assert length(configured) == 10


def test_a_setting_can_be_taken_out_of_the_conf(configured):
    Path("shop.toml").write_text("serve.n = 4")
    configured.night(2, CONF)
    assert not (configured.lake.live / "lists").exists()


def test_an_override_names_a_known_subject(configured):
    assert "expected one of deliveries" in configured.night(2, f"{CONF} --allow hme", 2).err


def test_a_bare_run_starts_from_the_live_run(configured):
    configured.night(2, f"{CONF} --set serve.n=6")
    configured("rollback")
    configured("history accept 2")
    configured("run")
    assert (length(configured), configured.lake.json("history.json")["deliveries"]) == (4, [1, 2])
    configured.night(1, f"{CONF} --set serve.n=3")
    configured("run --set seed=1")
    assert (length(configured), configured.lake.live.name) == (4, "2024-01-02.3")
    configured("recommend --set serve.n=2")
    configured("run")
    assert length(configured) == 4


def test_a_bare_run_finishes_a_night_that_was_begun(configured):
    write_csv("second.csv", ratings(day=2, each=6))
    configured(f"ingest second.csv --date 2024-01-02 {QUICK} {CONF}")
    configured("run")
    assert configured.lake.live.name == "2024-01-02"


def test_a_preview_changes_nothing_for_readers_or_later_nights(configured):
    history, store = configured.lake.history(), snapshot(configured.folder / "export")
    write_csv("trial.csv", ratings(range(60, 70), 2))
    configured(f"run trial.csv --date 2024-01-02 {QUICK} {CONF} --set serve.n=7 --preview")
    assert len(configured.lake.lists("2024-01-02")["u65"]) == 7
    assert (configured.lake.history(), snapshot(configured.folder / "export")) == (history, store)
    assert configured("runs").out.splitlines()[-1].split()[:2] == ["2024-01-02", "preview"]
    for command in ("gate", "publish", "run"):
        configured(command)
        assert configured.lake.live.name == "2024-01-01"
    configured.night(3, CONF)
    assert "u65" not in configured.lake.lists()


def test_promote_makes_a_preview_live_with_its_deliveries_and_todays_blocks(configured):
    configured.night(2, f"{CONF} --preview", rows=ratings(range(60, 70), 2))
    configured("run --set serve.n=5")
    blocked = configured.lake.lists("2024-01-02")["u65"][0]
    Path("blocked.txt").write_text(f"i00\n{blocked}")
    configured("promote 2024-01-02")
    assert (
        json.loads(Path("export/current.json").read_text())["run"]
        == configured.lake.live.name
        == "2024-01-02"
    )
    assert blocked not in configured.lake.lists()["u65"] and length(configured) == 4
    assert configured.deliveries() == ["accepted"] * 2 and "u65" in {
        row[0] for row in configured.lake.history()
    }
    configured("rollback")
    assert configured.lake.live.name == "2024-01-01.2"


def test_the_real_night_takes_its_preview_over(configured):
    configured.night(2, f"{CONF} --preview")
    assert "train: " not in configured.night(2, CONF).err
    assert configured.lake.live.name == "2024-01-02" and configured.deliveries() == ["accepted"] * 2
