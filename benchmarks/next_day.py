"""Next-day NDCG@10 of the lists that real nights serve, beside a plain rule.

The first night gets all earlier events, and each later night that day's file. The lists that are live after
a night are scored against the next day that has events. A user counts once for each day with a relevant
event, and one without a list gets `unknown_user`. An item is in the items file from the night before its
first event.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.metrics import TOP, ndcg_by_user, paired_lead
from benchmarks.ours import live_lists, live_run
from benchmarks.real_logs import LOGS, Log
from longtail.compute.cluster import Cluster
from longtail.pipeline.context import Command
from longtail.pipeline.runner import execute

HALF_LIVES = (0.5, 2, 7, 30)
_OWN_SLOWER = 15


@dataclass(frozen=True)
class Protocol:
    last_day: date
    lowest_rating: float | None = None
    repeats: bool = False
    items: str | None = None


PROTOCOLS = {
    "deskdrop": Protocol(date(2016, 8, 26)),
    "movietweetings": Protocol(date(2013, 8, 25), lowest_rating=8, items="movies.dat"),
    "online-retail": Protocol(date(2011, 11, 25), repeats=True),
}


def events_of(log: Log, protocol: Protocol) -> pd.DataFrame:
    """Return the user, item, day, time in days and relevance of each row that is no guest's and no return."""
    rows, times = log.rows, log.rows[log.time]
    values = rows[log.value].astype(float) if log.value else pd.Series(1.0, rows.index)
    times = (
        pd.to_datetime(times.astype(int), unit="s") if times.str.isdigit().all() else pd.to_datetime(times)
    )
    events = pd.DataFrame(
        {
            "user": rows[log.user].str.removesuffix(".0"),
            "item": rows[log.item],
            "day": log.days,
            "time": (times - times.min().normalize()) / pd.Timedelta(days=1),
            "counts": values >= (protocol.lowest_rating or 0),
        }
    )
    return events[events["user"].notna() & (values >= 0) & (events["day"] <= protocol.last_day)]


def relevant_on(events: pd.DataFrame, day: date, protocol: Protocol) -> pd.DataFrame:
    pairs = events.loc[(events["day"] == day) & events["counts"], ["user", "item"]].drop_duplicates()
    return pairs if protocol.repeats else _without(pairs, events[events["day"] < day])


def _without(pairs: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    found = pairs.merge(others[["user", "item"]].drop_duplicates(), how="left", indicator=True)
    return found[found["_merge"] == "left_only"].drop(columns="_merge")


def plain_rule(known: pd.DataFrame, users: pd.Series, half_life: float, repeats: bool) -> pd.DataFrame:
    """Return lists of what is popular lately. With repeats, a user's own items come first."""
    ages, own = known["time"].max() - known["time"], known["user"].isin(users)
    popular = (known["counts"] * 0.5 ** (ages / half_life)).groupby(known["item"]).sum()
    deepest = TOP + known[own].groupby("user").size().to_numpy().max(initial=0)
    lists = users.to_frame().merge(popular.nlargest(deepest).index.to_frame(index=False), how="cross")
    if repeats:
        # Whole days make the items of one order tie, and popularity then decides among them.
        days = known["time"].max() // 1 - known["time"] // 1
        habits = known[own].assign(weight=0.5 ** (days / (_OWN_SLOWER * half_life)))
        habits = habits.groupby(["user", "item"], as_index=False)["weight"].sum()
        habits = habits.assign(popular=habits["item"].map(popular))
        habits = habits.sort_values(["weight", "popular"], ascending=False)
        lists = pd.concat([habits[["user", "item"]], lists]).drop_duplicates()
    else:
        lists = _without(lists, known[own])
    return lists.assign(rank=lists.groupby("user").cumcount() + 1)


def served(lake: Path, users: pd.Series) -> pd.DataFrame:
    lists = live_lists(lake)
    unknown = pd.read_parquet(live_run(lake) / "unknown_user", columns=["item_id", "rank"])
    others = users[~users.isin(lists["user"])].to_frame()
    return pd.concat([lists, others.merge(unknown.set_axis(["item", "rank"], axis=1), how="cross")])


def replay(
    name: str, data: Path, nights: int, earlier: int, settings: list[str], folder: Path
) -> Iterator[tuple[pd.DataFrame, float]]:
    """Yield for each night the NDCG of each user under each way of making lists, and the processor time."""
    log, protocol = LOGS[name](data), PROTOCOLS[name]
    events, lake = events_of(log, protocol), folder / "lake"
    days = sorted(events["day"].unique())[::-1][earlier : earlier + nights + 1][::-1]
    settings = [*log.settings, f"rules.repeats={protocol.repeats}", *settings]
    (folder / "events").mkdir()
    for night, following in pairwise(days):
        known = events[events["day"] <= night]
        new = known if night == days[0] else known[known["day"] == night]
        log.rows.loc[new.index].to_csv(folder / "events" / f"{night}.csv", index=False)
        items = None
        if protocol.items:
            items = str(folder / "items.csv")
            _write_items(data / name / protocol.items, events.loc[events["day"] <= following, "item"], items)
        began = time.process_time()
        execute("run", Command(str(lake), [str(folder / "events")], items, [], settings, night), Cluster())
        seconds = time.process_time() - began
        relevant = relevant_on(events, following, protocol)
        users = relevant["user"].drop_duplicates()
        lists = {half_life: plain_rule(known, users, half_life, protocol.repeats) for half_life in HALF_LIVES}
        scores = {
            way: ndcg_by_user(own, relevant) for way, own in (lists | {"ours": served(lake, users)}).items()
        }
        table = pd.DataFrame(scores)
        yield table.assign(is_known=table.index.isin(known["user"])), seconds


def _write_items(source: Path, ids: pd.Series, path: str) -> None:
    items = pd.read_csv(source, sep="::", names=["item_id", "title", "genres"], dtype=str, engine="python")
    items[items["item_id"].isin(ids)].to_csv(path, index=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds one folder for each data set")
    parser.add_argument("--datasets", nargs="+", choices=PROTOCOLS, default=list(PROTOCOLS))
    parser.add_argument("--nights", type=int, default=14)
    parser.add_argument("--earlier", type=int, default=0, help="end this many days earlier; tune from 14 on")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for longtail")
    arguments = parser.parse_args()
    print("| data | visits | longtail | known users | new users | plain rule | lead | CPU, first and later |")
    print("|---|---|---|---|---|---|---|---|")
    for name in arguments.datasets:
        with tempfile.TemporaryDirectory() as folder:
            nights = replay(
                name, arguments.data, arguments.nights, arguments.earlier, arguments.set, Path(folder)
            )
            tables, seconds = zip(*nights, strict=True)
        scores = pd.concat(tables)
        ours, best = scores["ours"], max(HALF_LIVES, key=lambda half_life: scores[half_life].mean())
        cells = [
            f"{len(scores):,}",
            f"{ours.mean():.4f} ± {1.96 * ours.sem():.4f}",
            *(f"{ours[scores['is_known'] == is_known].mean():.4f}" for is_known in (True, False)),
            f"{scores[best].mean():.4f}, at {best} days",
            "{:+.1%} ({:+.1%} to {:+.1%})".format(*paired_lead(ours.to_numpy(), scores[best].to_numpy())),
            f"{seconds[0]:.0f} s and {np.median(seconds[1:] or seconds):.0f} s",
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
