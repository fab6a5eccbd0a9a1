"""Nights through `spark-submit` on several hosts, with faults, give the lists of a local run."""

import json
import re
import shutil
import signal
import time

import pandas as pd
import pytest

from tests.compute.standalone import wait_for
from tests.hosts.cluster import running_hosts

pytestmark = pytest.mark.timeout(3000)
DATES = ("2024-03-13", "2024-03-14")
STORE = "--set stores.shop.kind=postgres --set stores.shop.url_env=SHOP_DATABASE_URL"
# A worker that is cut off counts as lost before its link is back.
IMPATIENT = {"network.timeout": "40s", "executor.heartbeatInterval": "5s", "network.timeoutInterval": "5s"}
SPECULATIVE = {"speculation": "true", "speculation.quantile": "0.3", "speculation.multiplier": "2"}


@pytest.fixture
def hosts():
    with running_hosts() as running:
        yield running


def flags(inputs, date):
    files = (
        f"{inputs}/events --items {inputs}/items.csv --users {inputs}/customers.csv --conf {inputs}/shop.toml"
    )
    return f"{files} --date {date} --set engine.blocks=3"


class Night:
    def __init__(self, hosts, date, properties):
        self.log = hosts.network.log(date)
        arguments = f"{flags('s3://shop/in', date)} {STORE} --out s3://shop/lake"
        self.driver = hosts.submit(date, properties, "jobs/run.py", *arguments.split())

    def wait_until(self, text):
        wait_for(
            lambda: time.sleep(0.2) or text in self.log.read_text() or self.driver.poll() is not None, 1500
        )
        assert self.driver.poll() is None, self.log.read_text()[-5000:]

    def finish(self):
        assert self.driver.wait() == 0, self.log.read_text()[-5000:]
        return self.log.read_text()


def stall(hosts, name):
    """Stop a host in mid-task until a copy of the task has ended its stage. Then the task goes on."""
    hosts.signal(name, signal.SIGSTOP)
    time.sleep(6)
    hosts.signal(name, signal.SIGCONT, "pyspark.daemon")
    time.sleep(2)
    hosts.signal(name, signal.SIGCONT)
    time.sleep(6)


def tables(run):
    folders = [run / name for name in ("recommendations", "unknown_user", "similar_items")]
    return {folder.name: pd.read_parquet(folder) for folder in [*folders, *(run / "lists").iterdir()]}


def test_lost_cut_off_and_stalled_workers_change_no_list(shop, hosts):
    shop("example shop --shop", out=None)
    shutil.copytree("shop", hosts.driver.disk / "shop")
    hosts.copy("shop", "s3://shop/in")

    first = Night(hosts, DATES[0], IMPATIENT)
    first.wait_until("ingest: done")
    hosts.signal("worker-1", signal.SIGKILL)
    first.wait_until("train: done")
    hosts.hosts["worker-2"].set_link("down")
    time.sleep(60)
    hosts.hosts["worker-2"].set_link("up")
    assert len(set(re.findall(r"Lost executor (\d+)", first.finish()))) >= 2

    hosts.start_worker("worker-1", "worker-1 again")
    second = Night(hosts, DATES[1], SPECULATIVE)
    second.wait_until("Finished task")
    while second.driver.poll() is None:
        stall(hosts, "worker-3")
    assert re.search(r"Killing attempt \d+ .* as the attempt \d+ succeeded", second.finish())

    hosts.copy("s3://shop/lake", "lake")
    for date in DATES:
        shop(f"run {flags('shop', date)}")
        there, here = (tables(lake / "runs" / date) for lake in (hosts.driver.disk / "lake", shop.lake.path))
        assert there.keys() == here.keys()
        for name, table in here.items():
            pd.testing.assert_frame_equal(there[name], table, atol=1e-4, obj=f"{date} {name}")
    stored = json.loads(hosts.query("SELECT user_id, rank, item_id FROM longtail.recommendations"))
    assert sorted(stored) == sorted(
        here["recommendations"][["user_id", "rank", "item_id"]].to_numpy().tolist()
    )
