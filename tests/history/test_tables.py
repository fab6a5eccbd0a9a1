"""A table's log is evidence: what it deletes leaves, and what expires from its oldest end stays."""

import json
import shutil
from collections import Counter

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from tests.history.nights import DAY, NEW_YEAR, clicks, days
from tests.readers.tables.writers import Delta, Iceberg


@pytest.fixture(params=[Delta, Iceberg])
def table(request, tmp_path):
    return request.param(tmp_path)


def load(table, night, rows):
    """The table is partitioned by the night on which rows were loaded."""
    users, items, times = zip(*rows, strict=True)
    columns = {"user": users, "item": items, "timestamp": times, "batch": [f"n{night}"] * len(rows)}
    table.append(pa.table(columns), by="batch")


def five_days(nights, table):
    for day in range(1, 6):
        load(table, day, clicks(day, 200))
    assert nights.ingest(table.path) == Counter(days(1, 5, 200))


def test_a_table_that_keeps_three_days_loses_none(nights, table):
    stream = []
    for day in range(1, 7):
        late, early = (
            ("late", f"i{day}", NEW_YEAR + (day - 4) * DAY + 9),
            ("early", "i1", NEW_YEAR + day * DAY + 5000),
        )
        stream += (rows := [*clicks(day, 200), late, early])
        load(table, day, rows)
        if day > 3:
            table.delete(f"batch = 'n{day - 3}'")
        assert nights.ingest(table.path) == Counter(stream)
    assert [delivery.rows for delivery in nights.ledger.deliveries] == [202] * 6, "only new files are read"


@pytest.mark.parametrize("is_compacted", [False, True])
def test_deleted_rows_and_lost_partitions_leave(nights, table, is_compacted):
    five_days(nights, table)
    if is_compacted:
        table.compact()
        assert nights.ingest(table.path) == Counter(days(1, 5, 200))
    user = Counter(row[0] for row in days(1, 5, 200)).most_common(1)[0][0]
    table.delete(f"user = '{user}'")
    left = [row for row in days(1, 5, 200) if row[0] != user]
    assert nights.ingest(table.path) == Counter(left)
    for day in (3, 5):
        table.delete(f"batch = 'n{day}'")
        left = [row for row in left if row not in clicks(day, 200)]
        assert nights.ingest(table.path) == Counter(left)
    table.delete(f"timestamp < {NEW_YEAR + DAY + 40_000}")
    assert nights.ingest(table.path) == Counter(left)
    assert sum(part.rows for part in nights.ledger.parts.values()) == 1000


def test_a_delete_of_most_rows_is_no_expiry(nights, table):
    five_days(nights, table)
    table.delete("user > 'u15'")
    assert nights.ingest(table.path) == Counter(row for row in days(1, 5, 200) if row[0] <= "u15")


def test_an_update_replaces_its_rows_and_a_restore_brings_them_back(nights, tmp_path):
    five_days(nights, table := Delta(tmp_path))
    item = clicks(1, 200)[0][1]
    DeltaTable(table.path).update(new_values={"item": "other"}, predicate=f"item = '{item}'")
    updated = [(u, "other" if i == item else i, t) for u, i, t in days(1, 5, 200)]
    assert nights.ingest(table.path) == Counter(updated)
    DeltaTable(table.path).restore(4)
    assert nights.ingest(table.path) == Counter(days(1, 5, 200))


def test_a_partition_that_returns_after_its_loss_was_refused_counts_once(nights, table):
    five_days(nights, table)
    table.delete("batch = 'n3'")
    nights.ingest(table.path)
    nights.drop(2)
    assert nights.ingest(table.path) == Counter(days(1, 5, 200))
    load(table, 3, clicks(3, 200))
    assert nights.ingest(table.path) == Counter(days(1, 5, 200))


@pytest.mark.parametrize("columns", [3, 2])
def test_a_table_that_is_overwritten_with_each_day_adds_up(nights, tmp_path, columns):
    for day in (1, 2, 3):
        rows = dict(
            zip(["user", "item", "timestamp"][:columns], zip(*clicks(day), strict=True), strict=False)
        )
        write_deltalake(tmp_path / "t", pa.table(rows), mode="overwrite")
        assert nights.ingest(tmp_path / "t") == Counter(row[:columns] for row in days(1, day))


def test_a_table_that_is_made_again_or_moved_counts_once(nights, tmp_path):
    five_days(nights, table := Delta(tmp_path))
    shutil.rmtree(table.path)
    load(table, 6, days(4, 6, 200))
    assert nights.ingest(table.path) == Counter(days(1, 6, 200))
    assert nights.ingest(table.path.rename(tmp_path / "moved")) == Counter(days(1, 6, 200))


def test_a_table_in_a_ledger_of_format_2_is_read_once_more_and_counts_once(nights, tmp_path):
    five_days(nights, table := Delta(tmp_path))
    for file in nights.path.glob("history/ledger*.json"):
        (delivery,) = json.loads(file.read_text())["deliveries"]
        delivery["files"] = [
            own | {"key": f"k{n}", "content": f"c{n}"} for n, own in enumerate(delivery["files"])
        ]
        file.write_text(json.dumps({"deliveries": [delivery | {"is_table": True, "effect": None}]}))
    table.delete("batch = 'n1' OR batch = 'n4'")
    assert nights.ingest(table.path) == Counter(days(1, 3, 200) + clicks(5, 200))
