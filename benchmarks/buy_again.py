"""Naming the repeats of each customer's next order in online-retail: `buy_again` against two rivals."""

import argparse
import tempfile
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.baskets import order_lines
from benchmarks.metrics import ndcg_by_user, paired_lead
from longtail.compute.cluster import Cluster
from longtail.pipeline.context import Command
from longtail.pipeline.runner import execute

NIGHTS = {
    "validation": (date(2011, 6, 15), date(2011, 8, 15)),
    "test": (date(2011, 9, 30), date(2011, 11, 4)),
}
FOLLOWING_DAYS = 35
LISTS = {
    "buy_again": "lists/again",
    "blend with repeats": "recommendations",
    "blend, only own items": "lists/own",
}


def purchases(folder: Path) -> pd.DataFrame:
    lines = order_lines(folder).dropna(subset="CustomerID")
    users = lines["CustomerID"].astype(int).astype(str)
    return lines.assign(user=users, item=lines["StockCode"])[["user", "item", "day"]].drop_duplicates()


def next_repeats(bought: pd.DataFrame, night: date) -> pd.DataFrame:
    """Return the items of each customer's next day of ordering that they had bought by that night."""
    later = bought[(bought["day"] > night) & (bought["day"] <= night + pd.Timedelta(days=FOLLOWING_DAYS))]
    later = later[later["day"] == later.groupby("user")["day"].transform("min")]
    return later[["user", "item"]].merge(
        bought.loc[bought["day"] <= night, ["user", "item"]].drop_duplicates()
    )


def most_often_bought(bought: pd.DataFrame, night: date) -> pd.DataFrame:
    """Among items bought equally often, the latest comes first, and then the best seller."""
    pairs = bought[bought["day"] <= night].groupby(["user", "item"])["day"].agg(["size", "max"]).reset_index()
    pairs["customers"] = pairs.groupby("item")["user"].transform("size")
    pairs = pairs.sort_values(["size", "max", "customers"], ascending=False)
    return pairs.assign(rank=pairs.groupby("user").cumcount() + 1)


def ours(folder: Path, night: date) -> dict[str, pd.DataFrame]:
    settings = ["input.float_ids=integer", "rules.repeats=true", "train.models=blend", "serve.model=blend"]
    settings += ["lists.again.kind=buy_again", "lists.own.only_days=1000"]
    with tempfile.TemporaryDirectory() as lake:
        run = execute("recommend", Command(lake, [str(folder)], assignments=settings, day=night), Cluster())
        tables = {name: pd.read_parquet(f"{run.folder}/{path}") for name, path in LISTS.items()}
    return {
        name: table.rename(columns={"user_id": "user", "item_id": "item"}) for name, table in tables.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--period", choices=NIGHTS, default="test")
    arguments = parser.parse_args()
    folder, scores = arguments.data / "online-retail", {}
    bought = purchases(folder)
    for night in NIGHTS[arguments.period]:
        wanted = next_repeats(bought, night)
        rivals = ours(folder, night) | {"most often bought": most_often_bought(bought, night)}
        for name, lists in rivals.items():
            scores[name] = np.append(scores.get(name, []), ndcg_by_user(lists, wanted))
    for name, own in scores.items():
        lead, low, high = paired_lead(scores["buy_again"], own)
        interval = f"{low:+.1%} to {high:+.1%}"
        print(f"{name}: NDCG@10 {own.mean():.4f} on {len(own):,} orders; lead {lead:+.1%} ({interval})")


if __name__ == "__main__":
    main()
