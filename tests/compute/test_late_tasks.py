"""Under speculation, a second copy of a task may run after its stage has ended, when nobody waits for it."""

from collections import deque
from contextlib import suppress

import pandas as pd
import pytest
from pyspark import cloudpickle

from longtail.compute.cluster import Cluster
from longtail.pipeline.context import Command
from longtail.pipeline.runner import execute


class Speculating(Cluster):
    """It runs a copy of each stage's first task once `delay` further stages have ended."""

    def __init__(self, delay):
        self.delay, self.copies = delay, deque()

    def map(self, label, task, items):
        items = list(items)
        self.copies.extend(cloudpickle.dumps((task, item)) for item in items[:1])
        results = super().map(label, task, items)
        self.run_copies(but=self.delay)
        return results

    def run_copies(self, but=0):
        while len(self.copies) > but:
            task, item = cloudpickle.loads(self.copies.popleft())
            # Spark ignores the failure of a copy, such as one whose input has been deleted.
            with suppress(Exception):
                super().map("Running late", task, [item])


def two_nights(folder, out, cluster):
    settings = ["engine.blocks=2", "train.models=ials,sparse_ease", "models.ials.iterations=2"]
    settings += ["stores.export.kind=files", f"stores.export.path={folder / out}-export"]
    for day in (13, 14):
        files = [f"{folder}/shop/events"], f"{folder}/shop/items.csv", [f"{folder}/shop/shop.toml"]
        users, date = f"{folder}/shop/customers.csv", pd.Timestamp(2024, 3, day).date()
        run = execute("run", Command(str(folder / out), *files, settings, day=date, users=users), cluster)
    return folder / out / "runs" / run.name


@pytest.mark.parametrize("delay", [1, 4])
def test_late_copies_of_tasks_change_no_list(shop, delay):
    shop("example shop --shop", out=None)
    plain, late = (
        two_nights(shop.folder, "plain", Cluster()),
        two_nights(shop.folder, "late", cluster := Speculating(delay)),
    )
    cluster.run_copies()
    for table in [plain / "recommendations", plain / "similar_items", *(plain / "lists").iterdir()]:
        pd.testing.assert_frame_equal(
            pd.read_parquet(late / table.relative_to(plain)), pd.read_parquet(table)
        )
    shop("publish", out="late")
