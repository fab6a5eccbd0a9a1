"""The lists after 30 nights that each start from the last, against those of a new lake on the same rows.

Each night brings the next hundredth of the ratings. A random tenth of all ratings is held out for both sides.
"""

import argparse
import tempfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.generate import SHAPES, generated
from benchmarks.metrics import ndcg_by_user, paired_lead, relevant_pairs
from benchmarks.ours import live_lists
from longtail.compute.cluster import Cluster
from longtail.pipeline.context import Command
from longtail.pipeline.runner import execute

NIGHTS = 30


def night(lake: Path, files: list[Path], day: date) -> None:
    execute("run", Command(str(lake), list(map(str, files)), day=day), Cluster())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="1m")
    shape, today = parser.parse_args().shape, date.today()
    train = pd.read_parquet(generated(shape, "train"))
    relevant = relevant_pairs(pd.read_parquet(generated(shape, "test")), (1, 5))
    cuts = np.quantile(train["timestamp"], 1.01 ** np.arange(-NIGHTS, 0))
    with tempfile.TemporaryDirectory() as name:
        folder, files = Path(name), []
        for number, rows in train.groupby(np.searchsorted(cuts, train["timestamp"])):
            files.append(folder / f"night{number}.parquet")
            rows.to_parquet(files[-1], index=False)
            night(folder / "nightly", files[-1:], today - timedelta(NIGHTS - int(number)))
        night(folder / "rebuilt", files, today)
        nightly, rebuilt = (
            ndcg_by_user(live_lists(folder / lake).astype(int), relevant).to_numpy()
            for lake in ("nightly", "rebuilt")
        )
    lead = "{:+.1%} ({:+.1%} to {:+.1%})".format(*paired_lead(nightly, rebuilt))
    print(f"NDCG@10 after {NIGHTS} nights {nightly.mean():.4f}, rebuilt {rebuilt.mean():.4f}: {lead}")


if __name__ == "__main__":
    main()
