"""Resumable jobs on single-threaded processes, one for each core."""

import argparse
import math
import multiprocessing
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

Job = Callable[[float], None]
"""Takes a deadline as `time.time()` counts, and starts no new work after it."""


def common_arguments(description: str, datasets: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="holds one folder for each data set")
    parser.add_argument("--datasets", nargs="+", choices=datasets, default=datasets)
    parser.add_argument("--peers-only", action="store_true", help="leave longtail out")
    parser.add_argument(
        "--seconds", type=float, default=math.inf, help="start no peer after this long; a rerun resumes"
    )
    return parser


def run_jobs(jobs: Sequence[Job], seconds: float) -> None:
    if seconds <= 0:
        return
    deadline = time.time() + seconds
    before = dict(os.environ)
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    try:
        with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
            for future in [pool.submit(job, deadline) for job in jobs]:
                future.result()
    finally:
        os.environ.clear()
        os.environ.update(before)
