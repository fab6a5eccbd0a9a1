"""Default nights on large generated data: time, peak memory and bytes read and written, step by step.

With `--cores`, the first night is cut up as for that many cores, and its tasks are laid out on them.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.cache import OUT
from benchmarks.counting_daemon import LOG_VARIABLE
from benchmarks.generate import SHAPES, generated, run_flags, write
from benchmarks.isolation import kill_tree
from benchmarks.projection import Trace
from benchmarks.shops import DAY, Shop
from longtail.lake.runs import Lake
from longtail.outputs.lookup import Lookup

NIGHTS = ("first", "later", "rules")
"""After the first night come one with 1% new rows, and a change of rules."""
FURTHER_LIST = "--set=lists.sale.where=item.item_id::INT % 5 = 0"
COUNTING = "--set=spark.conf.spark.python.daemon.module=benchmarks.counting_daemon"
ROOT = Path(__file__).parent.parent
CAP = 16 << 30
GIGABYTE = 10**9


def _sample(driver: psutil.Process, written: dict[int, int]) -> dict[str, int]:
    """Return the processes' own memory.

    Mapped files of the lake are cache, which the system can take back.
    """
    memory = {"all": 0, "driver": 0, "jvm": 0}
    for process in [driver, *driver.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            info = process.memory_info()
            memory["all"] += info.rss - info.shared
            if role := "driver" if process == driver else "jvm" if process.name() == "java" else None:
                memory[role] += info.rss - info.shared
            written[process.pid] = process.io_counters().write_chars
    return memory


def head_recall(lake: Path, users: int = 2000) -> float:
    """Return the share of the exact top 10 of `ials` that is left under `serve.max_candidates`."""
    model = Lookup(Lake.at(str(lake)).live()).model("ials")
    ratings = model.ratings
    exact = replace(model.plan, max_candidates=ratings.item_count).model("ials", ratings)
    some = ratings.users(0).take(np.arange(min(users, ratings.user_bounds[1])))
    bounded, whole = (one.top(some, ratings.catalogue, some.rows, 10)[0] for one in (model, exact))
    return float((whole[:, :, None] == bounded[:, None, :]).any(axis=2)[whole >= 0].mean())


def measure(lake: Path, *arguments: object, cores: int = 0) -> dict[str, Any]:
    reads, trace = lake.with_name("reads.log"), lake.with_name("trace.json")
    command = [sys.executable, "-m", "benchmarks.metered", cores, trace, "run", *arguments, "--out", lake]
    reads.write_text("")
    variables = os.environ | {
        LOG_VARIABLE: str(reads),
        "PYTHONPATH": os.pathsep.join(map(str, (ROOT, ROOT / "lib"))),
    }
    began, done, written = time.perf_counter(), [], {}
    run = subprocess.Popen([*map(str, command), COUNTING], stderr=subprocess.PIPE, text=True, env=variables)

    def follow() -> None:
        for line in run.stderr:
            print(line, end="", file=sys.stderr, flush=True)
            if step := re.search(r"(\w+): (done|reused from \S+) in ", line):
                read = np.array(reads.read_text().split(), int).reshape(-1, 2).sum(axis=0)
                done.append((step[1], np.array([sum(written.values()), *read]) / GIGABYTE))

    threading.Thread(target=follow, daemon=True).start()
    peaks: dict[int, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    while run.poll() is None:
        with suppress(psutil.NoSuchProcess):
            for role, size in _sample(psutil.Process(run.pid), written).items():
                peaks[len(done)][role] = max(peaks[len(done)][role], size)
        if peaks[len(done)]["all"] > CAP:
            kill_tree(run.pid)
        time.sleep(0.25)
    if run.returncode:
        sys.exit(f"the run ended with {run.returncode}")
    seconds = time.perf_counter() - began
    folder = Path(Lake.at(str(lake)).live().folder.path)
    manifest, metrics = (
        json.loads((folder / name).read_text()) for name in ("manifest.json", "metrics.json")
    )
    steps = {
        step: {
            "seconds": json.loads((folder / "steps" / f"{step}.json").read_text())["seconds"],
        }
        | dict(
            zip(("written", "read", "read without cache"), total - (done[n - 1][1] if n else 0), strict=True)
        )
        | {role: size / GIGABYTE for role, size in peaks[n].items()}
        for n, (step, total) in enumerate(done)
    }
    return {
        "seconds": seconds,
        "counts": manifest["counts"],
        "served": metrics["served"],
        "ndcg": {name: metrics["models"][name]["ndcg@10"] for name in (metrics["served"], "popular")},
        "fits": {
            name: facts["seconds"]
            for name, facts in json.loads((folder / "steps/train.json").read_text())["models"].items()
        },
        "lake": sum(file.stat().st_size for file in lake.rglob("*")) / GIGABYTE,
        "steps": steps,
    } | (Trace.load(trace).projection(cores) if cores else {})


def work_of(shape: str) -> dict[str, float]:
    """Return what the steps' work follows. A neighbour search visits each pair of one user's ratings."""
    users = pq.read_table(generated(shape), columns=["user"])["user"].to_numpy()
    lengths = np.bincount(users).astype(float)
    return {"ratings": len(users), "users": SHAPES[shape].users, "pairs": float(lengths @ lengths)}


def two_nights(shape: str) -> tuple[Path, Path]:
    """Return a file of the history, and one of a shop's last day or of the newest hundredth of ratings."""
    whole = pq.ParquetFile(generated(shape))
    files = tuple(OUT / "generated" / f"{shape}-{name}.parquet" for name in ("history", "tonight"))
    times = whole.read(["timestamp"])["timestamp"].to_numpy()
    cut = times.max() // DAY * DAY if isinstance(SHAPES[shape], Shop) else np.quantile(times[::10], 0.99)
    for file, rows in zip(files, (pc.field("timestamp") <= cut, pc.field("timestamp") > cut), strict=True):
        if not file.exists():
            write((whole.read_row_group(group).filter(rows) for group in range(whole.num_row_groups)), file)
    return files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="+", choices=SHAPES)
    parser.add_argument("--nights", nargs="+", choices=NIGHTS, default=NIGHTS[:2])
    parser.add_argument("--further-list", action="store_true", help="Add a list for a fifth of the items.")
    parser.add_argument("--lake", type=Path, help="Keep the lake here, to go on with it later.")
    parser.add_argument("--cores", type=int, default=0, help="Project the first night onto this many cores.")
    arguments, today = parser.parse_args(), date.today()
    for shape in arguments.shapes:
        (history, tonight), results = two_nights(shape), {}
        with tempfile.TemporaryDirectory() as folder:
            lake, blocked = arguments.lake or Path(folder) / "lake", Path(folder) / "blocked.txt"
            blocked.write_text("1\n2\n3\n")
            rule = f"--set=rules.blocked={blocked}"
            commands = {
                "first": [history, *run_flags(shape), f"--date={today - timedelta(days=1)}"],
                "later": [tonight, *run_flags(shape), f"--date={today}"],
                "rules": [rule],
            }
            for night in arguments.nights:
                flags = [*commands[night], *[FURTHER_LIST] * arguments.further_list]
                results[night] = measure(lake, *flags, cores=arguments.cores * (night == "first"))
                print(shape, night, json.dumps(results[night], default=str), flush=True)
            results |= {"head_recall": head_recall(lake), "work": work_of(shape)}
        (OUT / f"scale-{shape}.json").write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
