"""How often the checks hold real nights, and what becomes of faulty ones."""

import argparse
import json
import logging
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.cache import OUT
from benchmarks.real_logs import LOGS, Log
from longtail.compute.cluster import Cluster
from longtail.errors import GateRefusedError, InputError
from longtail.lake.runs import Lake
from longtail.pipeline.context import Command
from longtail.pipeline.runner import execute

BLOCKED_ITEMS = 10


@dataclass(frozen=True)
class Business:
    """A folder with a lake, an items file, a block list and the files of the nights."""

    folder: Path
    log: Log
    settings: list[str]

    @property
    def lake(self) -> Lake:
        return Lake.at(str(self.folder / "lake"))

    def save(self, rows: pd.DataFrame, name: str) -> str:
        (self.folder / name).parent.mkdir(exist_ok=True)
        rows.to_csv(self.folder / name, index=False)
        return str(self.folder / name)

    def stock_up(self, day: date) -> None:
        """List every item that has an event by this night."""
        ids = self.log.up_to(day)[self.log.item].unique()
        self.save(pd.DataFrame({"item_id": ids, "available": True}), "items.csv")

    def deliver(self, day: date, rows: pd.DataFrame) -> str | None:
        feeds = rows.groupby(self.log.feed) if self.log.feed else [("events", rows)]
        return self.night(day, [self.save(own, f"{feed}/{day}.csv") for feed, own in feeds])

    def night(self, day: date, files: list[str], *settings: str) -> str | None:
        """Run a night, and return what it held or refused, or None if all of it went live."""
        rules = ["rules.available_column=available", f"rules.blocked={self.folder / 'blocked.txt'}"]
        assignments = [*self.log.settings, *rules, *self.settings, *settings]
        command = Command(str(self.lake.root), files, str(self.folder / "items.csv"), [], assignments, day)
        try:
            alerts = execute("run", command, Cluster()).alerts
        except (GateRefusedError, InputError) as refusal:
            return str(refusal)
        return "; ".join(alert.message for alert in alerts) or None

    def places(self) -> set[tuple[str, str]]:
        served = pd.read_parquet(Path(str(self.lake.live().folder)) / "recommendations")
        return set(zip(served["user_id"], served["item_id"], strict=True))

    @contextmanager
    def trying(self) -> Iterator[None]:
        """Put the folder back afterwards. A copy elsewhere would have other paths, and so other feeds."""
        saved = self.folder.with_name("saved")
        shutil.copytree(self.folder, saved)
        yield
        shutil.rmtree(self.folder)
        saved.rename(self.folder)


def faults(business: Business, day: date) -> dict[str, Callable[[], str | None]]:
    """Return a way to run this night with each fault that the log can have."""
    log, random = business.log, np.random.default_rng(day.toordinal())
    rows, items = log.of_night(day), pd.read_csv(business.folder / "items.csv", dtype=str)
    shuffled = rows.assign(**{log.item: random.permutation(rows[log.item])})

    def deliver(faulty: pd.DataFrame) -> str | None:
        return business.deliver(day, faulty)

    def with_accounts(count: int, each: int, goods: np.ndarray) -> pd.DataFrame:
        accounts = [str(900_000 + number // each) for number in range(count * each)]
        fake = rows.sample(count * each, replace=True, random_state=0)
        own_orders = {"InvoiceNo": accounts} if "InvoiceNo" in rows else {}
        return pd.concat([rows, fake.assign(**{log.user: accounts, log.item: goods}, **own_orders)])

    def with_items(faulty: pd.DataFrame) -> str | None:
        business.save(faulty, "items.csv")
        return deliver(rows)

    def unblocked() -> str | None:
        (business.folder / "blocked.txt").write_text("")
        return deliver(rows)

    def full_copies(change: Callable[[pd.DataFrame, int], pd.DataFrame], nights: int) -> str | None:
        for night in range(nights):
            file = business.save(change(log.up_to(day), night + 1), "everything.csv")
            if held := business.night(day + timedelta(night), [file], "input.history=replace"):
                return held
        return None

    def shrunk(everything: pd.DataFrame, night: int) -> pd.DataFrame:
        lots = pd.util.hash_pandas_object(everything[log.user], index=False) % 100
        return everything[lots < 100 * 0.85**night]

    found = {
        "junk file": lambda: deliver(rows.assign(**{log.item: "TEST-SKU"})),
        "every row ten times": lambda: deliver(pd.concat([rows] * 10)),
        "user and item swapped": lambda: deliver(
            rows.dropna().rename(columns={log.item: log.user, log.user: log.item})
        ),
        "items shuffled, times lost": lambda: deliver(shuffled.drop(columns=log.time)),
        "items shuffled": lambda: deliver(shuffled),
        "2,000 accounts with random items": lambda: deliver(
            with_accounts(2000, 3, random.choice(items["item_id"], 6000))
        ),
        "300 bots push one item": lambda: deliver(
            with_accounts(300, 1, np.repeat(random.choice(rows[log.item]), 300))
        ),
        "date run again with 5 rows": lambda: deliver(rows) or deliver(rows[:5]),
        "full copy with other user ids": lambda: full_copies(
            lambda whole, _: whole.assign(**{log.user: "C" + whole[log.user]}), 1
        ),
        "15% fewer users on two nights": lambda: full_copies(shrunk, 2),
        "items file cut to 15%": lambda: with_items(items.sample(frac=0.15, random_state=0)),
        "a tenth available": lambda: with_items(items.assign(available=random.random(len(items)) < 0.1)),
        "block list emptied": unblocked,
    }
    if value := log.value:
        found["value stuck at 1"] = lambda: deliver(rows.assign(**{value: "1"}))
    return found


def inject(business: Business, day: date) -> dict[str, str]:
    """Return for each fault that it was held, or the share of the sound night's places that it changed."""
    with business.trying():
        business.deliver(day, business.log.of_night(day))
        sound = business.places()
    results = {}
    for fault, run in faults(business, day).items():
        with business.trying():
            held = run()
            results[fault] = "held" if held else f"{len(sound - business.places()) / len(sound):.1%}"
        print(f"{day} {fault}: {held or results[fault] + ' of places changed'}", flush=True)
    return results


def replay(business: Business, nights: int, inject_every: int) -> dict[str, object]:
    log, refused, trials, warnings = business.log, {}, {}, Counter[str]()
    first, *days = log.nights[-nights - 1 :]
    best_sellers = log.up_to(first)[log.item].value_counts().index[:BLOCKED_ITEMS]
    (business.folder / "blocked.txt").write_text("\n".join(best_sellers))
    business.stock_up(first)
    assert not (held := business.deliver(first, log.up_to(first))), held
    for number, day in enumerate(days, 1):
        business.stock_up(day)
        if number % inject_every == 0:
            trials[str(day)] = inject(business, day)
        if held := business.deliver(day, log.of_night(day)):
            refused[str(day)] = held
        warned = {finding.check for finding in business.lake.live().decision.checks if finding.warned}
        warnings.update([*warned, "nights with any"] if warned else [])
        print(f"{day}: {held or 'live'}", *sorted(warned), flush=True)
    return {"nights": len(days), "refused": refused, "warnings": warnings, "faults": trials}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--log", choices=LOGS, action="append", help="unset: all")
    parser.add_argument("--nights", type=int, default=120)
    parser.add_argument("--inject-every", type=int, default=50, help="nights")
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    logging.getLogger("longtail").setLevel(logging.ERROR)
    OUT.mkdir(exist_ok=True)
    for name in arguments.log or LOGS:
        # The outcomes and the report take much of such a small night, and no check reads them.
        skipped: dict[str, Any] = dict.fromkeys(("measure_outcomes", "write_report"), lambda *_: None)
        with (
            tempfile.TemporaryDirectory() as folder,
            patch.multiple("longtail.pipeline.steps.gate", **skipped),
        ):
            business = Business(Path(folder) / "business", LOGS[name](arguments.data), arguments.set)
            business.folder.mkdir()
            summary = json.dumps(replay(business, arguments.nights, arguments.inject_every), indent=1)
        (OUT / f"gate-{name}.json").write_text(summary)
        print(name, summary, flush=True)


if __name__ == "__main__":
    main()
