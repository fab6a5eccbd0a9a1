"""Completing held-out orders of online-retail: bought_together against co-occurrence and similar items."""

import argparse
import tempfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from longtail.compute.cluster import Cluster
from longtail.pipeline.context import Command
from longtail.pipeline.runner import execute

TOP = 10
PERIODS = {
    "validation": (date(2011, 10, 15), date(2011, 11, 12)),
    "test": (date(2011, 11, 12), date(2012, 1, 1)),
}
Lists = dict[str, list[str]]


def order_lines(folder: Path) -> pd.DataFrame:
    lines = pd.concat(
        pd.read_csv(file, dtype={"InvoiceNo": str, "StockCode": str}) for file in folder.glob("*.csv.gz")
    )
    lines = lines[lines["Quantity"] > 0].drop_duplicates(["InvoiceNo", "StockCode"])
    return lines.assign(day=pd.to_datetime(lines["InvoiceDate"]).dt.date)


def co_occurrence(lines: pd.DataFrame) -> Lists:
    """Return what the usual SQL self-join gives: the items that share the most orders."""
    orders, (items, ids) = pd.factorize(lines["InvoiceNo"])[0], pd.factorize(lines["StockCode"], sort=True)
    matrix = sparse.csr_array((np.ones(len(items)), (orders, items)))
    shared = (matrix.T @ matrix).toarray()
    np.fill_diagonal(shared, 0)
    best = np.argsort(-shared, axis=1, kind="stable")[:, :TOP]
    return {ids[item]: list(ids[row[shared[item, row] > 0]]) for item, row in enumerate(best)}


def ours(folder: Path, cut: date) -> dict[str, Lists]:
    kinds = ("bought_together", "similar")
    settings = ["input.float_ids=integer", "train.models=popular", "serve.model=popular"]
    settings += [f"lists.{kind}.kind={kind}" for kind in kinds]
    with tempfile.TemporaryDirectory() as lake:
        run = execute(
            "recommend",
            Command(lake, [str(folder)], assignments=settings, day=cut - timedelta(days=1)),
            Cluster(),
        )
        tables = {kind: pd.read_parquet(f"{run.folder}/lists/{kind}") for kind in kinds}
    return {
        kind: table.groupby("item_id")["neighbor_id"].agg(list).to_dict() for kind, table in tables.items()
    }


def ndcg_by_order(lists: Lists, orders: list[set[str]]) -> np.ndarray:
    """Each item of an order asks for the others in turn. Every order counts once, whatever its size."""
    discounts = 1 / np.log2(np.arange(TOP) + 2)

    def of_order(order: set[str]) -> float:
        gains = (
            sum(discounts[place] for place, other in enumerate(lists.get(item, [])) if other in order)
            for item in order
        )
        return sum(gains) / len(order) / discounts[: len(order) - 1].sum()

    return np.array(list(map(of_order, orders)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--period", choices=PERIODS, default="test")
    arguments = parser.parse_args()
    folder, (cut, end) = arguments.data / "online-retail", PERIODS[arguments.period]
    lines = order_lines(folder)
    held = lines[(lines["day"] >= cut) & (lines["day"] < end)].groupby("InvoiceNo")["StockCode"].agg(set)
    orders = [order for order in held if len(order) > 1]
    lists = ours(folder, cut) | {"co-occurrence": co_occurrence(lines[lines["day"] < cut])}
    scores = {name: ndcg_by_order(some, orders) for name, some in lists.items()}
    for name, own in scores.items():
        lead = scores["bought_together"] - own
        margin = 1.96 * lead.std() / len(lead) ** 0.5
        print(
            f"{name}: NDCG@{TOP} {own.mean():.4f} on {len(orders):,} orders; "
            f"lead over it {lead.mean():+.4f} ± {margin:.4f}"
        )


if __name__ == "__main__":
    main()
