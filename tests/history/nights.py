"""A history that is fed night by night, without an audit or a run."""

import gzip
from collections import Counter
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from longtail.compute.cluster import Cluster
from longtail.history.ledger import Cause, Ledger
from longtail.history.rejects import write_rejects
from longtail.history.update import drop_corrected, update_history
from longtail.history.version import HistorySettings, HistoryVersion
from longtail.lake.location import Location
from longtail.readers.settings import InputSettings
from longtail.readers.survey import survey
from longtail.times import NO_TIME

NEW_YEAR, DAY = 1_704_067_200, 86_400
CLICKS = "user,item,timestamp"


def clicks(day, count=1000):
    """One day of January 2024, in time order. Every tenth click is a real repeat of the one before."""
    random = np.random.default_rng(day)
    times = np.sort(random.integers(DAY, size=count)) + NEW_YEAR + (day - 1) * DAY
    rows = [(f"u{random.integers(300)}", f"i{int(200 * random.random() ** 2)}", int(time)) for time in times]
    return [rows[n - 1] if n % 10 == 5 else row for n, row in enumerate(rows)]


def days(first, last, count=1000):
    return [row for day in range(first, last + 1) for row in clicks(day, count)]


def save(path, rows, header=CLICKS):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(
            pa.Table.from_pylist([dict(zip(header.split(","), row, strict=True)) for row in rows]), path
        )
    else:
        content = "".join(f"{','.join(map(str, row))}\n" for row in [header.split(","), *rows]).encode()
        path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


class Nights:
    def __init__(self, path):
        self.path, self.inbox, self.folder = path, path / "in", Location.parse(path / "history")
        self.cluster, self.forgotten = Cluster(), np.empty(0, np.uint64)

    def deliver(self, name, rows, header=CLICKS, **settings):
        return self.ingest(save(self.inbox / name, rows, header), **settings)

    def ingest(self, *sources, **settings):
        settings = InputSettings(**settings)
        files = survey(list(map(str, sources or [self.inbox])), settings, surveyed=self.ledger.surveyed)
        with self.edit() as ledger:
            update = update_history(
                self.cluster, self.folder, ledger, files, settings, date.today(), self.forgotten
            )
            drop_corrected(ledger, update.new)
            for delivery in ledger.in_state("waiting"):
                delivery.accept(Cause.AUDIT)
        return self.events()

    @property
    def ledger(self):
        return Ledger.load(self.folder)

    def edit(self):
        return Ledger.edit(self.folder, lambda: None)

    def accept(self, number, meaning=None):
        with self.edit() as ledger:
            ledger[number].accept(Cause.BY_HAND)
            if meaning:
                ledger[number].settle(meaning)
        return self.events()

    @property
    def held(self):
        return [delivery.number for delivery in self.ledger.in_state("held")]

    def drop(self, number):
        with self.edit() as ledger:
            ledger[number].drop(Cause.BY_HAND)

    def version(self, until=None, **settings):
        ledger = self.ledger
        return HistoryVersion.of(
            self.folder, ledger, ledger.in_state("accepted"), until, HistorySettings(**settings)
        )

    def rows(self, until=None, **settings):
        views = self.version(until, **settings).views(self.folder, self.ledger)
        return [row for view in views for row in view.read().to_pylist()]

    def events(self, until=None, **settings):
        """How often each user, item and time in seconds occurs. A row without a time has none."""
        return Counter(
            (
                row["user_id"],
                row["item_id"],
                *([] if row["timestamp"] == NO_TIME else [row["timestamp"] // 1000]),
            )
            for row in self.rows(until, **settings)
        )

    def rejects(self):
        ledger, place = self.ledger, self.path / "rejects"
        write_rejects(
            self.cluster, self.folder, ledger.in_state("accepted"), ledger.feedback, Location.parse(place)
        )
        return pq.read_table(place).to_pylist()

    def stored_files(self):
        return {
            file: file.stat().st_mtime_ns for file in (self.path / "history").rglob("*") if file.is_file()
        }
