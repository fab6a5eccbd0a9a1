"""Time every command and every Python call, and print one table with a column of seconds for each shape.

Each shape gets one lake of two default nights, which all that follows uses. A command's time is that of its
whole process. The Python calls follow each other in one new process. Whatever fits models again, such as
`tune` and `backtest`, does a fixed small amount of work with `ials`. `scale.py` times a night's steps.
"""

import argparse
import compileall
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, chdir
from datetime import date, timedelta
from pathlib import Path
from typing import TypeVar

import pandas as pd

import longtail
from benchmarks.generate import SHAPES, run_flags
from benchmarks.scale import two_nights
from tests.servers import postgres_server, redis_server

IALS = {"train.models": "ials", "serve.model": "ials"}
STORES = {
    "files": ["path=export"],
    "postgres": [],
    "redis": [],
    "delta": ["path=delta"],
    "iceberg": [],
}
Seconds = dict[str, float]
Result = TypeVar("Result")


def as_flags(settings: dict[str, str]) -> list[str]:
    return [f"--set={key}={value}" for key, value in settings.items()]


def commands(shape: str) -> Iterator[tuple[str, list[object]]]:
    """Yield each command's label and arguments, once the one before it has run in the working folder."""
    (history, tonight), flags, today = two_nights(shape), run_flags(shape), date.today()
    lake, blocked = "--out=lake", Path("blocked.txt")
    night = ["run", *flags, f"--set=rules.blocked={blocked}", lake]
    blocked.write_text("1\n")
    yield "`--help`", ["--help"]
    yield "`example`", ["example"]
    yield "`init`", ["init"]
    yield "`settings`", ["settings"]
    yield "`check`", ["check", history, *flags]
    yield "`run`, first night", [*night, history, f"--date={today - timedelta(days=1)}"]
    yield "`run`, later night", [*night, tonight, f"--date={today}"]
    yield "`run`, the same again", [*night, tonight, f"--date={today}"]
    for name in ("status", "runs", "history", "diff"):
        yield f"`{name}`", [name, lake]
    served = pd.read_parquet(next(Path(f"lake/runs/{today}/recommendations").iterdir())).tail(10)
    user, items = served["user_id"].iloc[0], served["item_id"].tolist()
    yield "`show user`", ["show", "user", user, lake]
    yield "`show item`", ["show", "item", items[0], lake]
    yield "`show list`", ["show", "list", "unknown_user", lake]
    yield "`predict`", ["predict", user, items[0], lake]
    yield "`explain`", ["explain", user, items[0], lake]
    blocked.write_text(f"1\n{items[1]}\n")
    yield "`run --preview`, a new block", ["run", "--preview", lake]
    yield "`promote`", ["promote", f"{today}.2", lake]
    yield "`rollback`, under that block", ["rollback", lake]
    blocked.write_text(f"1\n{items[1]}\n{items[2]}\n")
    yield "`withdraw`, one item", ["withdraw", lake]
    yield "`forget`, one user in three runs", ["forget", user, lake]
    yield "`cleanup`", ["cleanup", "--set=lake.keep_runs=1", lake]
    for kind, keys in STORES.items():
        settings = [f"--set=stores.{kind}.{key}" for key in (f"kind={kind}", *keys)]
        yield f"`publish` to {kind}", ["publish", f"--store={kind}", *settings, lake]
    yield "`compare`, `ials`", ["compare", history, "--models=ials", *flags]
    yield "`tune`, 2 trials", ["tune", *as_flags({"tune.models": "ials", "tune.trials": "2"}), lake]
    yield "`backtest`, 2 nights", ["backtest", history, "--nights=2", *flags, *as_flags(IALS)]


def time_commands(shape: str) -> Seconds:
    seconds = {}
    with ExitStack() as servers:
        variables = os.environ | {
            "LONGTAIL_POSTGRES_URL": servers.enter_context(postgres_server()),
            "LONGTAIL_REDIS_URL": servers.enter_context(redis_server()),
            "PYICEBERG_CATALOG__DEFAULT__URI": f"sqlite:///{Path('catalog.db').resolve()}",
            "PYICEBERG_CATALOG__DEFAULT__WAREHOUSE": Path("warehouse").resolve().as_uri(),
        }
        for label, arguments in commands(shape):
            command = [Path(sys.executable).with_name("longtail"), *map(str, arguments)]
            began = time.perf_counter()
            done = subprocess.run(command, capture_output=True, text=True, env=variables)
            note(seconds, label, began)
            # Exit 3 says that a check has found something, and the work was done all the same.
            if done.returncode not in (0, 3):
                sys.exit(f"{label} ended with {done.returncode}: {done.stderr}")
    return seconds


def time_calls(shape: str) -> Seconds:
    seconds: Seconds = {}

    def timed(label: str, call: Callable[[], Result]) -> Result:
        began = time.perf_counter()
        result = call()
        note(seconds, f"Python {label}", began)
        return result

    events = pd.read_parquet(two_nights(shape)[0])
    model = timed("`load`", lambda: longtail.load("lake"))
    served = timed("`lists[...]`", lambda: model.lists["recommendations"])
    users, items = (served[name].drop_duplicates().head(1000) for name in ("user_id", "item_id"))
    user, item, pairs = users.iloc[0], items.iloc[0], events.head(10_000)
    timed("`recommend`, one user", lambda: model.recommend(user))
    timed("`recommend`, all as served", model.recommend)
    timed("`recommend`, 1,000 users anew", lambda: model.recommend(users, n=20))
    timed("`recommend_for`", lambda: model.recommend_for(items.head(3)))
    timed("`predict`, one pair", lambda: model.predict(user, item))
    timed("`predict`, 10,000 pairs", lambda: model.predict(pairs))
    timed("`similar_items`, one item", lambda: model.similar_items(item))
    timed("`audience`, one item", lambda: model.audience(item))
    if run_flags(shape):
        timed("`profile`", lambda: model.profile(user))
    timed("`save`", lambda: model.save("model"))
    timed("`fit`, `ials`", lambda: longtail.fit(events, "ials"))
    timed("`compare`, `ials`", lambda: longtail.compare(events, ["ials"]))
    timed("`backtest`, 2 nights", lambda: longtail.backtest(events, 2, settings=IALS))
    timed("`similarity`", lambda: longtail.similarity(events))
    tastes = pd.DataFrame({"taste": 1.0}, users)
    timed("`learn_item_features`", lambda: longtail.learn_item_features(events, tastes))
    return seconds


def note(seconds: Seconds, label: str, began: float) -> None:
    seconds[label] = time.perf_counter() - began
    print(f"{seconds[label]:7.2f} s  {label}", file=sys.stderr, flush=True)


def table(by_shape: dict[str, Seconds]) -> str:
    lines = [["Seconds", *by_shape], ["---", *["---:"] * len(by_shape)]]
    for label in dict.fromkeys(label for seconds in by_shape.values() for label in seconds):
        cells = (seconds.get(label) for seconds in by_shape.values())
        lines.append([label, *("" if cell is None else f"{cell:.{1 + (cell < 1)}f}" for cell in cells)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="+", choices=SHAPES)
    by_shape = {}
    # An installation compiles the sources once. In a checkout, each process might do so again.
    compileall.compile_dir(Path(longtail.__file__).parent, quiet=1)
    for shape in parser.parse_args().shapes:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            by_shape[shape] = time_commands(shape)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                by_shape[shape] |= process.submit(time_calls, shape).result()
    print(table(by_shape))


if __name__ == "__main__":
    main()
