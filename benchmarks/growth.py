"""What receiving a night costs when the same history has come in few deliveries or in many.

python -m benchmarks.growth --rows 1000000 --deliveries 10 1000
"""

import argparse
import tempfile
import time
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from longtail.compute.cluster import Cluster
from longtail.history.ledger import Cause, Ledger
from longtail.history.update import update_history
from longtail.history.version import HistorySettings, HistoryVersion
from longtail.lake.location import Location
from longtail.readers.settings import InputSettings
from longtail.readers.survey import survey

_NEW_ROWS = 10_000


def receive(folder: Location, source: Path) -> float:
    """Return the CPU seconds that it takes to receive a source and to find the run's rows."""
    began, settings = time.process_time(), InputSettings()
    with Ledger.edit(folder, lambda: None) as ledger:
        files = survey([str(source)], settings)
        update_history(Cluster(), folder, ledger, files, settings, date.today(), np.empty(0, np.uint64))
        for delivery in ledger.in_state("waiting"):
            delivery.accept(Cause.AUDIT)
    HistoryVersion.of(folder, ledger, ledger.in_state("accepted"), None, HistorySettings())
    return time.process_time() - began


def measure(rows: int, deliveries: int, place: Path) -> None:
    random, count = np.random.default_rng(0), rows + 3 * _NEW_ROWS
    events = pa.table(
        {
            "user_id": random.integers(rows // 20, size=count),
            "item_id": random.integers(5000, size=count),
            "timestamp": 1_600_000_000 + np.cumsum(random.integers(1, 60, size=count)),
        }
    )
    folder, step = Location.parse(str(place / "history")), rows // deliveries
    (place / "days").mkdir()
    for number in range(deliveries):
        pq.write_table(events.slice(number * step, step), place / f"days/day{number}.parquet")
    receive(folder, place / "days")
    seconds = []
    for start, stop in ((0, rows + _NEW_ROWS), (0, rows + 2 * _NEW_ROWS), (rows + 2 * _NEW_ROWS, count)):
        pq.write_table(events[start:stop], place / "tonight.parquet")
        seconds.append(receive(folder, place / "tonight.parquet"))
    print(f"{deliveries:,} deliveries: a full export {seconds[1]:.1f} s, a new day {seconds[2]:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--deliveries", type=int, nargs="+", default=[10, 1000])
    options = parser.parse_args()
    for many in options.deliveries:
        with tempfile.TemporaryDirectory() as scratch:
            measure(options.rows, many, Path(scratch))
