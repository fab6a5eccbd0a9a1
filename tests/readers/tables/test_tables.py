import os
import pickle
import shutil
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat, ManifestContent, ManifestWriterV2
from pyiceberg.typedef import Record
from pyiceberg.types import StringType

from longtail.errors import InputError
from longtail.readers.files import find_files
from longtail.readers.items import read_catalog, read_users
from longtail.readers.settings import InputSettings, ItemsSettings, UsersSettings
from longtail.readers.survey import survey
from tests.readers.reading import save, text
from tests.readers.tables.writers import Delta, DeltaLog, Iceberg, mapped, ratings, users_of


@pytest.fixture(params=[Delta, Iceberg])
def table(request, tmp_path):
    return request.param(tmp_path)


def test_deleted_rows_are_gone_however_the_table_is_named(reader, table):
    table.append(ratings(range(10)), by="date")
    table.append(ratings(range(10, 20), "2024-03-15"), by="date")
    table.delete("user_id = 'u3' OR user_id = 'u12'")
    live = [user for user in range(20) if user not in (3, 12)]
    for source in (table.path, table.data, table.path / "**/*.parquet", table.path.parent):
        assert users_of(reader.ingest(source)) == live
    day = reader.ingest(table.data / "date=2024-03-15")
    assert users_of(day) == live[9:]
    assert {row[3] for row in day} == {1_710_460_800_000}


def test_a_file_that_did_not_change_looks_the_same_the_next_night(table):
    def files():
        return {
            (f.name, f.found.modified, repr(f.layout)) for f in survey([str(table.path)], InputSettings())
        }

    table.append(ratings(range(10)))
    first = files()
    table.append(ratings(range(10, 20)))
    second = files()
    assert first < second
    table.delete("user_id = 'u12'")
    assert files() & second == first
    assert {found.table for found in find_files(str(table.path))} == {str(table.path)}


@pytest.mark.parametrize("kind", ["item", "user"])
def test_items_and_users_come_with_their_partitions(table, kind):
    table.append(pa.table({f"{kind}_id": ["a", "b", "c"], "country": ["fr", "a/b c", "fr"]}), by="country")
    table.delete(f"{kind}_id = 'c'")
    read, settings = (read_catalog, ItemsSettings()) if kind == "item" else (read_users, UsersSettings())
    found = read(str(table.path), settings).sort_by(f"{kind}_id")
    assert found.select([f"{kind}_id", "country"]).to_pydict() == {
        f"{kind}_id": ["a", "b"],
        "country": ["fr", "a/b c"],
    }


def test_iceberg_columns_are_followed_through_renames(reader, tmp_path):
    table = Iceberg(tmp_path)
    table.append(ratings(range(5)).rename_columns(["who", "item_id", "rating", "user_id"]))
    table.table.update_schema().delete_column("user_id").commit()
    table.table.update_schema().rename_column("who", "user_id").commit()
    assert users_of(reader.ingest(table.path)) == list(range(5))


def test_an_iceberg_metadata_file_picks_the_version(reader, tmp_path):
    table = Iceberg(tmp_path)
    table.append(ratings(range(5)))
    earlier = table.table.metadata_location
    table.append(ratings(range(5, 9)))
    assert users_of(reader.ingest(earlier)) == list(range(5))


def test_iceberg_position_deletes(reader, tmp_path, monkeypatch):
    table = Iceberg(tmp_path)
    table.append(ratings(range(10)))
    (task,) = table.table.scan().plan_files()
    deletes = table.data / "deletes.parquet"
    pq.write_table(pa.table({"file_path": [task.file.file_path] * 2, "pos": [2, 7]}), deletes)
    file = DataFile.from_args(
        content=DataFileContent.POSITION_DELETES,
        file_path=f"file://{deletes}",
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=2,
        file_size_in_bytes=deletes.stat().st_size,
    )
    # PyIceberg writes no manifest of deletes by itself.
    monkeypatch.setattr(ManifestWriterV2, "content", lambda self: ManifestContent.DELETES)
    with table.table.transaction() as change, change.update_snapshot().fast_append() as snapshot:
        snapshot.append_data_file(file)
    assert users_of(reader.ingest(table.path)) == [0, 1, 3, 4, 5, 6, 8, 9]


RATING_COLUMNS = [
    mapped("user_id", "string", 1),
    mapped("item_id", "string", 2),
    mapped("rating", "double", 3),
]


def stored(users):
    return ratings(users).select([0, 1, 2]).rename_columns(["col-1", "col-2", "col-3"])


def test_deletion_vectors_keep_to_their_own_file_among_files_of_one_name(reader, tmp_path):
    log = DeltaLog(tmp_path, [*RATING_COLUMNS, mapped("shop", "string", 4)], by=["shop"])
    names = {f"shop={shop}/part-00000.parquet": shop for shop in ("a", "b c", "50%25")}
    for number, (name, shop) in enumerate(names.items()):
        log.add(name, stored(range(10 * number, 10 * number + 10)), {"col-4": shop})
    before = {file.entry.key for file in find_files(str(log.path))}
    for name, position in zip(names, (2, 7), strict=False):
        log.delete_row(name, position)
    assert users_of(reader.ingest(log.path)) == [user for user in range(30) if user not in (2, 17)]
    files = find_files(str(log.path))
    assert {(file.partitions, file.entry.rows, file.entry.key in before) for file in files} == {
        ((("shop", "a"),), 9, False),
        ((("shop", "b c"),), 9, False),
        ((("shop", "50%25"),), 10, True),
    }
    log.delete_row(list(names)[2], 0)
    assert users_of(reader.ingest(log.path)) == [user for user in range(30) if user not in (2, 17, 20)]


def test_a_deleted_row_is_found_deep_in_a_large_file(tmp_path):
    log, users = DeltaLog(tmp_path, RATING_COLUMNS[:1]), pa.array(range(200_000)).cast(pa.string())
    log.add("a.parquet", pa.table({"col-1": users}))
    log.delete_row("a.parquet", 140_001)
    (file,) = find_files(str(log.path))
    read = pa.Table.from_batches(file.entry.scan(["user_id"]))["user_id"].combine_chunks()
    assert read == pa.concat_arrays([users[:140_001], users[140_002:]])


@pytest.mark.parametrize(("mode", "prefix"), [("name", "col-"), ("id", "any-")])
def test_delta_column_mapping_reaches_nested_columns(reader, tmp_path, mode, prefix):
    def field(number, kind):
        return pa.field(f"{prefix}{number}", kind, metadata={"PARQUET:field_id": str(number)})

    review = mapped("review", {"type": "struct", "fields": RATING_COLUMNS[1:]}, 4)
    log = DeltaLog(tmp_path, [RATING_COLUMNS[0], review], mode)
    inner = pa.struct([field(3, pa.float64()), field(2, pa.string())])
    schema = pa.schema([field(1, pa.string()), field(4, inner), field(5, pa.string())])
    log.add("a.parquet", pa.table([["u1", "u2"], [(4.0, "a"), (2.0, "b")], ["dropped"] * 2], schema=schema))
    assert reader.ingest(log.path) == [("u1", "a", 4, None), ("u2", "b", 2, None)]


def test_icebergs_name_mapping_follows_a_renamed_column_of_an_adopted_file(reader, tmp_path):
    table, rows = Iceberg(tmp_path), ratings(range(5)).rename_columns(["user_id", "item_id", "x", "date"])
    table.create(rows.schema)
    pq.write_table(rows, tmp_path / "from hive.parquet")
    table.table.add_files([str(tmp_path / "from hive.parquet")])
    table.table.update_schema().rename_column("x", "rating").commit()
    assert [row[2] for row in reader.ingest(table.path)] == [1, 2, 3, 4, 5]


def test_iceberg_partitions_on_a_nested_column(reader, tmp_path):
    table = Iceberg(tmp_path)
    table.append(ratings(range(4)).append_column("shop", [[{"country": c} for c in "abab"]]), "shop.country")
    assert users_of(reader.ingest(table.path)) == list(range(4))


def test_iceberg_partitions_on_a_column_that_was_dropped(reader, tmp_path):
    table = Iceberg(tmp_path)
    table.append(ratings(range(4)).append_column("shop", [list("abab")]), "shop")
    table.table.update_spec().remove_field("shop").commit()
    table.table.update_schema().delete_column("shop").commit()
    table.table.update_schema().add_column("note", StringType()).commit()
    table.append(ratings([4]))
    assert users_of(reader.ingest(table.path)) == list(range(5))
    for file in find_files(str(table.path)):
        assert all(batch["note"].null_count == len(batch) for batch in file.entry.scan(["user_id", "note"]))


def test_an_integer_partition_is_read_though_the_files_lack_its_column(reader, table):
    rows = ratings(range(6)).set_column(2, "rating", pa.array([0, 1, 2, 3, 4, 5]))
    table.append(rows, by="rating")
    if isinstance(table, Iceberg):
        for file in table.data.rglob("*.parquet"):
            pq.write_table(pq.ParquetFile(file).read().drop_columns("rating"), file)
    assert sorted(reader.ingest(table.path, zero_unrated=False))[::5] == [
        ("u0", "i0", 0, 1_710_374_400_000),
        ("u5", "i5", 5, 1_710_374_400_000),
    ]


@pytest.mark.parametrize("commits", [1, 3, 5])
def test_after_drop_and_create_the_folder_is_refused_and_the_catalog_knows(
    reader, tmp_path, monkeypatch, commits
):
    table = Iceberg(tmp_path)
    for user in range(3):
        table.append(ratings([user]))
    (dropped,) = {file.entry.table_id for file in find_files(str(table.path))}
    table.catalog.drop_table("shop.t")
    table.create(ratings([0]).schema)
    for user in range(commits):
        table.append(ratings([10 + user]))
    with pytest.raises(InputError, match=r"several Iceberg tables.* iceberg:CATALOG\.NAMESPACE\.TABLE"):
        reader.ingest(table.path)
    with pytest.raises(InputError, match="PYICEBERG_CATALOG__MY_SHOP__URI"):
        reader.ingest("iceberg:my_shop.shop.t")
    monkeypatch.setenv("PYICEBERG_CATALOG__MY_SHOP__URI", table.uri)
    assert users_of(reader.ingest("iceberg:my_shop.shop.t")) == list(range(10, 10 + commits))
    assert dropped not in {file.entry.table_id for file in find_files("iceberg:my_shop.shop.t")}
    with pytest.raises(InputError, match=r"has no table shop\.orders"):
        reader.ingest("iceberg:my_shop.shop.orders")


def test_the_leftover_of_a_failed_iceberg_commit_makes_the_folder_ambiguous(reader, tmp_path):
    table = Iceberg(tmp_path)
    table.append(ratings(range(3)))
    (current,) = table.path.glob("metadata/00001-*.json")
    shutil.copy(current, current.with_name("00001-lost.metadata.json"))
    with pytest.raises(InputError, match="2 versions numbered 1"):
        reader.ingest(table.path)


def test_a_survey_opens_only_the_newest_file_of_a_table(table):
    for start in (0, 400):
        table.append(ratings(range(start, start + 400)))
    oldest = min(table.data.glob("*.parquet"), key=lambda file: file.stat().st_mtime_ns)
    oldest.write_bytes(b"unread")
    os.utime(oldest, (0, 0))
    assert [bool(file.layout) for file in survey([str(table.path)], InputSettings())] == [True, True]


def test_a_missing_library_file_or_log_is_named(reader, tmp_path, monkeypatch):
    table = Delta(tmp_path)
    table.append(ratings(range(3)))
    next(table.path.glob("*.parquet")).unlink()
    with pytest.raises(InputError, match="is missing, though the log"):
        reader.ingest(table.path)
    next(table.path.glob("_delta_log/*.json")).write_text("{")
    with pytest.raises(InputError, match="its Delta table cannot be read"):
        reader.ingest(table.path)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(InputError, match=r"install longtail\[delta\]"):
        reader.ingest(table.path)


@pytest.mark.parametrize(("gone", "history"), [("u3", "keep"), ("u0", "replace")])
def test_the_history_follows_appends_deletes_and_compaction(shop, table, gone, history):
    def events(users):
        rows = ratings(users).drop_columns("date")
        return rows.append_column("timestamp", pa.array([1_704_067_200 + 60 * user for user in users]))

    def night(day):
        shop(f"ingest '{table.path}' --date 2024-01-0{day} --set input.history={history}")
        return sorted(row[0] for row in shop.lake.history())

    table.append(events(range(100)))
    assert night(1) == sorted(f"u{user}" for user in range(100))
    table.append(events(range(100, 200)))
    everyone = night(2)
    assert everyone == sorted(f"u{user}" for user in range(200))
    table.delete(f"user_id = '{gone}'")
    everyone.remove(gone)
    assert night(3) == everyone
    table.compact()
    assert night(4) == everyone


def test_a_file_called_metadata_does_not_make_its_folder_a_table_or_unreadable(reader, tmp_path):
    (tmp_path / "metadata").write_text("about this export")
    assert len(reader.ingest(save(tmp_path / "in" / "ratings.csv", text()))) == 4


def test_a_data_file_can_be_sent_to_a_task(table):
    table.append(ratings(range(5)), by="date")
    (file,) = pickle.loads(pickle.dumps(survey([str(table.path)], InputSettings())))
    assert len(file.layout.table.sample()) == 5


def test_a_night_takes_ratings_and_items_by_their_catalog_names(shop, tmp_path, monkeypatch):
    table = Iceberg(tmp_path)
    table.append(csv.read_csv("ratings.csv"))
    items = csv.read_csv("items.csv")
    table.catalog.create_table("shop.items", items.schema).append(items)
    monkeypatch.setenv("PYICEBERG_CATALOG__MY_SHOP__URI", table.uri)
    sources = "iceberg:my_shop.shop.t --items iceberg:my_shop.shop.items"
    assert "Iceberg table" in shop(f"check {sources}", out=None).out
    shop(f"run {sources} --set train.models=popular --set serve.model=popular")
    assert len(shop.lake.history()) == 720
    assert shop.lake.json("request.json")["items"] == "iceberg:my_shop.shop.items"
