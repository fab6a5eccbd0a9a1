"""Real logs, cut into the files that a business would deliver night by night."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pandas as pd


@dataclass(frozen=True)
class Log:
    rows: pd.DataFrame
    """Every cell is text, as in the files."""
    days: pd.Series
    """The date of the night that brings each row."""
    user: str
    item: str
    time: str
    value: str | None = None
    feed: str | None = None
    """Each value of this column gets a file of its own."""
    settings: tuple[str, ...] = ()

    @property
    def nights(self) -> list[date]:
        return sorted(self.days.unique())

    def of_night(self, day: date) -> pd.DataFrame:
        return self.rows[self.days == day]

    def up_to(self, day: date) -> pd.DataFrame:
        return self.rows[self.days <= day]


def deskdrop(data: Path) -> Log:
    rows = pd.read_csv(data / "deskdrop" / "events.csv.gz", dtype=str)
    return Log(rows, pd.to_datetime(rows["timestamp"]).dt.date, "user_id", "item_id", "timestamp")


def movietweetings(data: Path) -> Log:
    names = ["user_id", "item_id", "rating", "timestamp"]
    rows = pd.read_csv(
        data / "movietweetings" / "ratings.dat", sep="::", names=names, dtype=str, engine="python"
    )
    days = pd.to_datetime(rows["timestamp"].astype(int), unit="s").dt.date
    return Log(rows, days, "user_id", "item_id", "timestamp", "rating")


def online_retail(data: Path, feed: str | None = None) -> Log:
    files = sorted((data / "online-retail").glob("*.csv.gz"))
    rows = pd.concat([pd.read_csv(file, dtype=str) for file in files], ignore_index=True)
    days = pd.to_datetime(rows["InvoiceDate"]).dt.date
    settings = ("input.float_ids=integer",)
    return Log(rows, days, "CustomerID", "StockCode", "InvoiceDate", "Quantity", feed, settings)


def movielens_by_week(data: Path) -> Log:
    rows = pd.read_csv(data / "ml-latest-small" / "ratings.csv", dtype=str)
    weeks = pd.to_datetime(rows["timestamp"].astype(int), unit="s").dt.to_period("W")
    return Log(rows, weeks.dt.end_time.dt.date, "userId", "movieId", "timestamp", "rating")


LOGS: dict[str, Callable[[Path], Log]] = {
    "deskdrop": deskdrop,
    "online-retail": online_retail,
    "online-retail-by-country": lambda data: online_retail(data, "Country"),
    "movietweetings": movietweetings,
    "ml-latest-small": movielens_by_week,
}
