"""A fit of `ials` on an S3 server, with the users' factors sent to the blocks that need them, or read whole.

Each block is a task of its own, as on a cluster with a core for each. They run one after another in this
process, without a cache. The server shares the machine.
"""

import argparse
import math
import os
import pickle
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pyspark import cloudpickle

from benchmarks import generate
from longtail.algorithms import routing
from longtail.compute.cluster import Cluster
from longtail.lake.location import Location
from longtail.models.base import Plan, fit_models
from tests.conformance.servers import s3_server
from tests.dataset.matrices import COUNTS, build


class TaskForEachBlock(Cluster):
    slots = 10_000

    def map(self, label: str, task: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """Each task gets a copy of its own, as from Spark, and so has nothing that another has loaded."""
        pickled = cloudpickle.dumps(task)
        return super().map(label, lambda item: pickle.loads(pickled)(item), items)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=250_000)
    parser.add_argument("--blocks", type=int, default=24)
    parser.add_argument("--delay-ms", type=float, default=5)
    options = parser.parse_args()
    os.environ["LONGTAIL_CACHE_MB"] = "0"
    shop = replace(generate.SHAPES["visitors"], users=options.users, ratings=2 * options.users)
    events = pa.concat_tables(generate.chunks(shop)).to_pandas()
    events = events.assign(user_id=events["user"].astype(str), item_id=events["item"].astype(str), rating=1)
    with s3_server(options.delay_ms / 1000) as server:
        ratings = build(Location.parse(server.url), events, options.blocks, COUNTS)
        assert routing.is_sent(ratings, "user")
        print("| Users' factors | Seconds | Read, MB | Written, MB | Requests |\n|---|---|---|---|---|")
        for way, cost in (("sent", routing._COST_OF_SENDING), ("read whole", math.inf)):
            routing._COST_OF_SENDING = cost
            plan = Plan(settings={"ials": {"iterations": 2}}, model_dir=way.replace(" ", "-"))
            server.meter.take()
            began = time.perf_counter()
            fit_models(TaskForEachBlock(), [plan.model("ials", ratings)])
            seconds, traffic = time.perf_counter() - began, server.meter.take()
            megabytes = f"{traffic.downloaded / 1e6:,.0f} | {traffic.uploaded / 1e6:,.0f}"
            print(f"| {way} | {seconds:.1f} | {megabytes} | {traffic.requests} |")


if __name__ == "__main__":
    main()
