"""Items that nobody has had yet: lists against `content_profile`, and audiences against the most active.

A tenth of the items, by a hash of their ids, lose all their events and stay in the items file.
"""

import argparse
import tempfile
import zlib
from pathlib import Path

import pandas as pd

from benchmarks.baskets import order_lines
from benchmarks.datasets import DATASETS
from benchmarks.metrics import ndcg_by_user, paired_lead, relevant_pairs
from longtail.compute.cluster import Cluster
from longtail.pipeline.context import Command
from longtail.pipeline.runner import execute

AUDIENCE = 100
HELD_TENTHS = {"validation": (1, 2), "test": (0,)}
CONF = f"""
serve.model = "blend"
train.models = ["blend", "content_profile"]
items.features = FEATURES
lists.ours = {{ where = "item.is_held" }}
lists.profile = {{ where = "item.is_held", model = "content_profile" }}
lists.fans = {{ kind = "audience", n = {AUDIENCE}, where = "item.is_held" }}
"""
Tables = tuple[pd.DataFrame, pd.DataFrame, tuple[float, float] | None]


def rated_set(data: Path, name: str, columns: list[str]) -> Tables:
    """Return the ratings, the items and the scale. The items keep no column that tells their popularity."""
    dataset = DATASETS[name]
    items = pd.read_csv(data / name / dataset.items, sep=dataset.separator).iloc[:, : len(columns)]
    return dataset.read(data / name / dataset.ratings), items.set_axis(columns, axis=1), dataset.scale


def retail_set(data: Path) -> Tables:
    lines = order_lines(data / "online-retail").dropna(subset="CustomerID")
    lines = lines.assign(user=lines["CustomerID"].astype(int), item=lines["StockCode"])
    titles = lines.sort_values("InvoiceDate").groupby("item")["Description"].first().rename("title")
    return lines[["user", "item"]].drop_duplicates(), titles.reset_index(), None


def night(ratings: pd.DataFrame, items: pd.DataFrame) -> dict[str, pd.DataFrame]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ratings.to_csv(folder / "ratings.csv", index=False)
        items.to_csv(folder / "items.csv", index=False)
        (folder / "conf.toml").write_text(CONF.replace("FEATURES", str(list(items.columns[1:-1]))))
        command = Command(f"{name}/lake", [f"{name}/ratings.csv"], f"{name}/items.csv", [f"{name}/conf.toml"])
        run = execute("recommend", command, Cluster())
        tables = {name: pd.read_parquet(f"{run.folder}/lists/{name}") for name in ("ours", "profile", "fans")}
    return {
        name: table.rename(columns={"user_id": "user", "item_id": "item"}) for name, table in tables.items()
    }


def by_item(pairs: pd.DataFrame) -> pd.DataFrame:
    """An audience is a list of users for an item."""
    return pairs.rename(columns={"user": "item", "item": "user"})


def report(label: str, ours: pd.Series, theirs: pd.Series) -> None:
    lead, low, high = paired_lead(ours.to_numpy(), theirs.to_numpy())
    print(f"{label}: {ours.mean():.3f} against {theirs.mean():.3f}, {lead:+.0%} ({low:+.0%} to {high:+.0%})")


def measure(name: str, tables: Tables, tenths: tuple[int, ...]) -> None:
    ratings, items = tables[0].astype({"user": str, "item": str}), tables[1].astype({"item": str})
    tenth = ratings["item"].map(lambda item: zlib.crc32(item.encode()) % 10)
    # The test items are unknown during validation too.
    known, held = ratings[tenth > max(tenths)], ratings[tenth.isin(tenths)]
    wanted = relevant_pairs(held[held["user"].isin(known["user"])], tables[2])
    lists = night(known, items.assign(is_held=items["item"].isin(held["item"])))
    report(
        f"{name}, lists, NDCG@10", ndcg_by_user(lists["ours"], wanted), ndcg_by_user(lists["profile"], wanted)
    )
    active = (
        known["user"]
        .value_counts()
        .head(AUDIENCE)
        .reset_index()[["user"]]
        .assign(rank=range(1, AUDIENCE + 1))
    )
    rivals = lists["fans"], active.merge(wanted[["item"]].drop_duplicates(), how="cross")
    report(
        f"{name}, audiences, NDCG@{AUDIENCE}",
        *(ndcg_by_user(by_item(rival), by_item(wanted), AUDIENCE) for rival in rivals),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--part", choices=HELD_TENTHS, default="test")
    arguments = parser.parse_args()
    sets = {
        "ml-latest-small": rated_set(arguments.data, "ml-latest-small", ["item", "title", "genres"]),
        "anime": rated_set(arguments.data, "anime", ["item", "title", "genre", "type", "episodes"]),
        "online-retail": retail_set(arguments.data),
    }
    for name, tables in sets.items():
        measure(name, tables, HELD_TENTHS[arguments.part])


if __name__ == "__main__":
    main()
