"""How often the audit and the gate refuse real nights of online-retail, and faulty ones."""

import argparse
import json
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.cache import OUT
from longtail.compute.cluster import Cluster
from longtail.errors import GateRefusedError
from longtail.lake.location import Location
from longtail.pipeline.context import Command
from longtail.pipeline.runner import execute

NOT_GOODS = ["POST", "DOT", "M", "D", "C2", "S", "B", "CRUK", "PADS", "AMAZONFEE", "BANK CHARGES"]


def read(file: Path) -> pd.DataFrame:
    return pd.read_csv(file, dtype=str)


@dataclass(frozen=True)
class Shop:
    folder: Path
    settings: list[str]

    def night(self, day: date, *files: Path, settings: tuple[str, ...] = ()) -> str | None:
        """Run a night, and return why it was refused, or None if it went live."""
        rules = ["rules.available_column=available", f"rules.blocked={self.folder / 'blocked.txt'}"]
        assignments = ["input.float_ids=integer", *rules, *self.settings, *settings]
        lake, items = str(self.folder / "lake"), str(self.folder / "items.csv")
        try:
            execute("run", Command(lake, list(map(str, files)), items, [], assignments, day), Cluster())
        except GateRefusedError as refusal:
            return str(refusal)
        return None

    def save(self, rows: pd.DataFrame, name: str) -> Path:
        rows.to_csv(self.folder / name, index=False)
        return self.folder / name


def faults(shop: Shop, files: list[Path]) -> dict[str, Callable[[], str | None]]:
    """Return a way to run the last file's night with each fault."""
    day, rows, random = (
        date.fromisoformat(files[-1].name[:10]),
        read(files[-1]),
        np.random.default_rng(len(files)),
    )
    items, name = read(shop.folder.parent / "items.csv"), f"{day}.csv"
    shuffled = rows.assign(StockCode=random.permutation(rows["StockCode"]))

    def deliver(faulty: pd.DataFrame) -> str | None:
        return shop.night(day, shop.save(faulty, name))

    def with_accounts(count: int, each: int, goods: np.ndarray) -> pd.DataFrame:
        accounts = [f"{90_000 + number // each}.0" for number in range(count * each)]
        fake = rows.sample(count * each, replace=True, random_state=0)
        return pd.concat([rows, fake.assign(CustomerID=accounts, InvoiceNo=accounts, StockCode=goods)])

    def with_items(faulty: pd.DataFrame) -> str | None:
        shop.save(faulty, "items.csv")
        return deliver(rows)

    def unblocked() -> str | None:
        (shop.folder / "blocked.txt").write_text("")
        return deliver(rows)

    def export(change: Callable[[pd.DataFrame, int], pd.DataFrame], nights: int) -> str | None:
        everything, refusal = pd.concat(map(read, files)), None
        for night in range(nights):
            file = shop.save(change(everything, night + 1), "export.csv")
            refusal = refusal or shop.night(
                date.fromordinal(day.toordinal() + night), file, settings=("input.history=replace",)
            )
        return refusal

    def shrunk(everything: pd.DataFrame, night: int) -> pd.DataFrame:
        return everything[everything["CustomerID"].astype(float).fillna(0) % 100 < 100 * 0.85**night]

    return {
        "junk file": lambda: deliver(rows.assign(StockCode="TEST-SKU")),
        "items file cut to 15%": lambda: with_items(items.sample(frac=0.15, random_state=0)),
        "a tenth available": lambda: with_items(items.assign(available=random.random(len(items)) < 0.1)),
        "export with other user ids": lambda: export(
            lambda whole, _: whole.assign(CustomerID="C" + whole["CustomerID"]), 1
        ),
        "user and item swapped": lambda: deliver(
            rows.dropna().rename(columns={"StockCode": "CustomerID", "CustomerID": "StockCode"})
        ),
        "items shuffled, times lost": lambda: deliver(shuffled.drop(columns="InvoiceDate")),
        "items shuffled": lambda: deliver(shuffled),
        "quantity stuck at 1": lambda: deliver(rows.assign(Quantity=1)),
        "2,000 accounts with random items": lambda: deliver(
            with_accounts(2000, 3, random.choice(items["item_id"], 6000))
        ),
        "300 bots push one item": lambda: deliver(
            with_accounts(300, 1, np.repeat(random.choice(rows["StockCode"]), 300))
        ),
        "date run again with 5 rows": lambda: None if deliver(rows) else deliver(rows[:5]),
        "block list emptied": unblocked,
        "15% fewer users on two nights": lambda: export(shrunk, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--nights", type=int, default=120)
    parser.add_argument("--inject-every", type=int, default=20, help="nights")
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    files = sorted((arguments.data / "online-retail").glob("*.csv.gz"))
    first, refused, caught = len(files) - arguments.nights, {}, {}
    with tempfile.TemporaryDirectory() as name:
        shop = Shop(Path(name), arguments.set)
        trial = Shop(shop.folder / "trial", arguments.set)
        codes = pd.concat(read(file)["StockCode"] for file in files).unique()
        shop.save(pd.DataFrame({"item_id": codes, "available": True}), "items.csv")
        (shop.folder / "blocked.txt").write_text("\n".join(NOT_GOODS))
        assert shop.night(date.fromisoformat(files[first - 1].name[:10]), *files[:first]) is None
        for number in range(first, len(files)):
            day = date.fromisoformat(files[number].name[:10])
            if (number - first + 1) % arguments.inject_every == 0:
                for fault, run in faults(trial, files[: number + 1]).items():
                    Location.parse(shop.folder / "lake").copy_to(Location.parse(trial.folder / "lake"))
                    for part in ("items.csv", "blocked.txt"):
                        shutil.copy(shop.folder / part, trial.folder)
                    refusal = run()
                    caught.setdefault(fault, []).append(refusal is not None)
                    print(f"{day} {fault}: {refusal or 'WENT LIVE'}", flush=True)
                    shutil.rmtree(trial.folder)
            if refusal := shop.night(day, files[number]):
                refused[str(day)] = refusal
            print(f"{day}: {refusal or 'live'}", flush=True)
    summary = {
        "refused": refused,
        "caught": {fault: f"{sum(hits)} of {len(hits)}" for fault, hits in caught.items()},
    }
    OUT.mkdir(exist_ok=True)
    (OUT / "gate.json").write_text(json.dumps(summary, indent=1))
    print(
        f"{len(refused)} of {arguments.nights} real nights were refused",
        json.dumps(summary["caught"], indent=1),
    )


if __name__ == "__main__":
    main()
