"""The Spark job of `benchmarks.shuffle`. It moves the same arrays in several ways, and prints a line each.

Pattern        Each sender has                            What must land in the lake, whatever the way
events         a piece of its events for each receiver    each receiver's block
user factors   a shard, most of which all receivers need  each sender's shard
item factors   the same, but smaller                      each sender's shard

Way        The pieces travel
nothing    not at all: each receiver makes them up. This is the floor under the other ways.
exchange   through `Exchange`
shards     as the shards in the lake, which every receiver reads whole. Only factors can.
rdd        through an RDD's shuffle, as one large binary value each
frame      through a DataFrame's shuffle, likewise. Spark Connect has only this one.

Tasks do no other work, so the differences between the ways are as large as they can be.
"""

import argparse
import json
import math
import os
import signal
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from longtail.compute.cluster import SparkCluster
from longtail.compute.exchange import Exchange
from longtail.compute.session import SparkSettings, spark_cluster
from longtail.compute.worker import OWN_WORKERS, run_task
from longtail.lake.arrays import Arrays, read_each, write_arrays
from longtail.lake.location import Location

RANK = 64
# In the generated 100M ratings, a block has ratings with these shares of the users and of the items.
NEEDED_USERS, NEEDED_ITEMS = 0.91, 1.0
EVENT_TYPES = {"users": np.int32, "items": np.int32, "values": np.float32, "times": np.int64}


@dataclass(frozen=True)
class Pattern:
    folder: Location
    blocks: int
    rows: int
    """Each sender has this many events, or rows of factors."""
    needed: float | None = None
    """A receiver needs this share of the factors. Events have None."""
    loses_executor: bool = False

    def made_up(self, sender: int) -> Arrays:
        """Return a shard of factors, or one piece of events. They compress about as well as real ones."""
        random = np.random.default_rng(sender)
        if self.needed is not None:
            return {"factors": random.random((self.rows, RANK), np.float32) - 0.5}
        count = self.rows // self.blocks
        columns = {
            "users": np.arange(count) // 100,
            "items": 100_000 ** random.random(count),
            "values": random.integers(1, 6, count),
            "times": 1_420_070_400 + random.integers(10**8, size=count),
        }
        return {name: columns[name].astype(kind) for name, kind in EVENT_TYPES.items()}

    def piece_of(self, arrays: Arrays) -> Arrays:
        """Return what a receiver needs. All get the same piece, so that making it costs little."""
        if self.needed is None:
            return arrays
        return {"factors": arrays["factors"][: round(self.rows * self.needed)]}

    def shard(self, sender: int) -> Location:
        return self.folder / "shards" / f"{sender}.arrow"

    def produce(self, sender: int) -> list[Arrays]:
        (self.folder / "senders" / uuid.uuid4().hex).touch()
        arrays = self.made_up(sender)
        if self.needed is not None:
            write_arrays(self.shard(sender).as_scratch(), **arrays)
        return [self.piece_of(arrays)] * self.blocks

    def consume(self, receiver: int, pieces: Iterable[Arrays]) -> float:
        """Join the pieces, and return a sum of a sample of them, which every way must agree on."""
        if self.loses_executor and receiver == self.blocks // 2:
            kill_own_executor_once(self.folder / "killed")
        pieces = list(pieces)
        joined = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
        if self.needed is None:
            # A stored block has no user for each event.
            del joined["users"]
            write_arrays(self.folder / "blocks" / f"{receiver}.arrow", **joined)
        return math.fsum(len(a) + a[:100].sum(dtype=float) for piece in pieces for a in piece.values())


def kill_own_executor_once(mark: Location) -> None:
    if not mark.exists():
        mark.touch()
        # The executor started a daemon, and that started this worker.
        daemon = Path(f"/proc/{os.getppid()}/stat").read_text()
        os.kill(int(daemon.rpartition(")")[2].split()[1]), signal.SIGKILL)
        os._exit(1)


def two_stages(
    cluster: SparkCluster,
    pattern: Pattern,
    send: Callable[[int, list[Arrays]], None],
    receive: Callable[[int], Iterable[Arrays]],
) -> list[float]:
    blocks = range(pattern.blocks)
    cluster.map("Sending", lambda sender: send(sender, pattern.produce(sender)), blocks)
    return cluster.map("Receiving", lambda receiver: pattern.consume(receiver, receive(receiver)), blocks)


def nothing(cluster: SparkCluster, pattern: Pattern) -> list[float]:
    def make_up(receiver: int) -> list[Arrays]:
        return [pattern.piece_of(pattern.made_up(receiver))] * pattern.blocks

    return two_stages(cluster, pattern, lambda *_: None, make_up)


def exchange(cluster: SparkCluster, pattern: Pattern) -> list[float]:
    files = Exchange(pattern.folder / "exchange", pattern.blocks)
    sums = two_stages(cluster, pattern, files.send, files.receive)
    files.delete()
    return sums


def shards(cluster: SparkCluster, pattern: Pattern) -> list[float]:
    files = [pattern.shard(sender).as_scratch() for sender in range(pattern.blocks)]
    return two_stages(cluster, pattern, lambda *_: None, lambda _: map(pattern.piece_of, read_each(files)))


def packed(piece: Arrays) -> bytes:
    return b"".join(array.data for array in piece.values())


def unpacked(pattern: Pattern, content: bytes | pa.Buffer) -> Arrays:
    """Return views of the bytes, with no copy."""
    if pattern.needed is not None:
        return {"factors": np.frombuffer(content, np.float32).reshape(-1, RANK)}
    rows, start, piece = pattern.rows // pattern.blocks, 0, {}
    for name, kind in EVENT_TYPES.items():
        piece[name] = np.frombuffer(content, kind, rows, start)
        start += piece[name].nbytes
    return piece


def rdd(cluster: SparkCluster, pattern: Pattern) -> list[float]:
    def receive(receiver: int, rows: Iterable[tuple[int, bytes]]) -> Iterator[float]:
        pieces = (unpacked(pattern, content) for _, content in rows)
        yield run_task(lambda number: pattern.consume(number, pieces), receiver)

    senders = cluster.spark.sparkContext.parallelize(range(pattern.blocks), pattern.blocks)
    pieces = senders.flatMap(lambda sender: enumerate(map(packed, run_task(pattern.produce, sender))))
    return pieces.partitionBy(pattern.blocks, int).mapPartitionsWithIndex(receive).collect()


def frame(cluster: SparkCluster, pattern: Pattern) -> list[float]:
    def send(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for sender in (number for batch in batches for number in batch["id"].to_pylist()):
            for receiver, piece in enumerate(run_task(pattern.produce, sender)):
                yield pa.record_batch({"receiver": pa.array([receiver], "int32"), "piece": [packed(piece)]})

    def receive(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        rows = pa.Table.from_batches(batches)
        pieces = (unpacked(pattern, content.as_buffer()) for content in rows["piece"])
        total = run_task(lambda number: pattern.consume(number, pieces), rows["receiver"][0].as_py())
        yield pa.record_batch({"total": [total]})

    # A larger batch would only take more of the executor's memory.
    cluster.spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", "1")
    senders = cluster.spark.range(0, pattern.blocks, 1, pattern.blocks)
    pieces = senders.mapInArrow(send, "receiver int, piece binary")
    totals = pieces.repartitionById(pattern.blocks, "receiver").mapInArrow(receive, "total double")
    return [row.total for row in totals.collect()]


WAYS = {way.__name__: way for way in (nothing, exchange, shards, rdd, frame)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("lake", type=Location.parse)
    for size in ("--users", "--items", "--ratings"):
        parser.add_argument(size, type=int, required=True)
    parser.add_argument("--blocks", type=int, default=18)
    parser.add_argument("--patterns", nargs="+", default=["events", "user factors", "item factors"])
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--lose-executor", action="store_true", help="Kill one when half have received.")
    options = parser.parse_args()
    lake, blocks = options.lake, options.blocks
    patterns = {
        "events": Pattern(lake, blocks, options.ratings // blocks),
        "user factors": Pattern(lake, blocks, options.users // blocks, NEEDED_USERS),
        "item factors": Pattern(lake, blocks, options.items // blocks, NEEDED_ITEMS),
    }
    cluster = spark_cluster(SparkSettings())
    # The shuffles get the same tuned workers as our own stages.
    cluster.spark.sparkContext.environment |= OWN_WORKERS
    for way in options.ways:
        WAYS[way](cluster, Pattern(lake / "warm-up" / way, 6, 10, 1.0))

    for name in options.patterns:
        expected = None
        for way in options.ways:
            if way == "shards" and name == "events":
                continue
            pattern = replace(patterns[name], folder=lake / name / way, loses_executor=options.lose_executor)
            began = time.perf_counter()
            sums = WAYS[way](cluster, pattern)
            seconds = round(time.perf_counter() - began, 1)
            if way != "nothing" and sums != (expected := expected or sums):
                raise SystemExit(f"{way} delivered other {name} than the ways before it")
            senders = len((pattern.folder / "senders").files())
            print(json.dumps({"pattern": name, "way": way, "seconds": seconds, "senders_run": senders}))
            pattern.folder.delete_folder()


if __name__ == "__main__":
    main()
