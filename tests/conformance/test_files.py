"""What longtail assumes of a file or folder, on each kind of storage."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import fs

from longtail.errors import LongtailError
from longtail.lake.arrays import read_arrays, read_each, write_arrays, write_pieces
from longtail.lake.leases import EVERYTHING, lease
from longtail.lake.location import DamagedFileError, Location
from longtail.lake.ranges import SIGHTINGS
from tests.conformance.conftest import KINDS

remote_only = pytest.mark.parametrize("server", [kind for kind in KINDS if kind != "disk"], indirect=True)


def test_folders_are_listed_without_markers_and_agree_with_single_files(place):
    for name in ("a.csv", "runs/1/steps/x.json", "runs/2/y", "runs.txt", "dt=2024-01-01/é+&%20.csv", ".hid"):
        (place / name).write_bytes(name.encode())
    assert [child.name for child in place.children()] == ["a.csv", "dt=2024-01-01", "runs", "runs.txt"]
    assert [child.name for child in (place / "runs").children()] == ["1", "2"]
    assert place.entries()[place / "runs"].type == (place / "runs").info().type == fs.FileType.Directory
    assert [file.name for file in place.files()] == [".hid", "a.csv", "runs.txt"]
    listed = place.files(recursive=True)
    assert len(listed) == 6
    for file, info in listed.items():
        assert (info.size, info.mtime_ns) == (file.info().size, file.info().mtime_ns)
        assert place / file.read_bytes().decode() == file


def test_what_is_missing_or_deleted_is_not_found(place):
    for name in ("run/a", "run/deep/b", "run.2/a"):
        (place / name).write_bytes(b"1")
    for _ in range(2):
        (place / "run").delete()
    (place / "run").delete_folder()
    assert list(place.files(recursive=True)) == [place / "run.2/a"]
    assert not (place / "run").exists() and not (place / "run").children()
    with pytest.raises(FileNotFoundError):
        (place / "run/a").read_json()


def test_an_empty_file_is_damaged_and_a_failed_write_leaves_the_old_one(place):
    file = place / "current.json"
    file.touch()
    for read in (file.read_json, lambda: read_arrays(file)):
        with pytest.raises(DamagedFileError, match=r"current\.json"):
            read()
    file.write_json(1)
    with pytest.raises(ZeroDivisionError), file.create() as stream:
        stream.write(b"2")
        raise ZeroDivisionError
    assert file.read_json() == 1 and list(place.files()) == [file]


def test_a_reader_sees_only_whole_files_while_they_are_replaced(place):
    file, values = place / "current.json", [{"run": "x" * (n % 3 * 100), "night": n} for n in range(60)]
    file.write_json(values[0])
    done = threading.Event()

    def read():
        seen = [file.read_json()]
        while not done.is_set():
            seen.append(file.read_json())
        return seen

    with ThreadPoolExecutor() as pool:
        reader = pool.submit(read)
        try:
            for value in values:
                file.write_json(value)
        finally:
            done.set()
        assert all(value in values for value in reader.result())


def test_a_file_replaced_at_the_same_size_has_a_new_version_and_is_read_anew(place):
    file, versions = place / "0.arrow", set()
    for value in range(3):
        write_arrays(file, numbers=np.full(100_000, value))
        versions.add(file.version())
        assert set(read_arrays(file)["numbers"]) == {value}
    assert len(versions) == 3


def test_pieces_and_columns_come_back_as_written(place):
    pieces = [
        {"table": np.full((n, 16), n, np.float32), "ids": pa.array(map(str, range(n)), pa.string())}
        for n in (9000, 0, 5)
    ]
    files = [place / f"{number}.arrow" for number in range(10)]
    for number, file in enumerate(files):
        write_pieces(file, [piece | {"number": np.array([number])} for piece in pieces])
    for number, piece in enumerate(pieces):
        assert np.array_equal(read_arrays(files[0], number)["table"], piece["table"])
        assert read_arrays(files[1], number, ["ids", "absent"]) == {"ids": piece["ids"]}
    assert read_arrays(files[0], columns=["absent"]) == {}
    assert [arrays["number"][0] for arrays in read_each(files, 2, ["number"])] == list(range(10))


def test_of_writers_that_start_together_one_works_at_a_time(place):
    def count(_):
        with lease(place, EVERYTHING, 120) as confirm:
            before = (place / "count.json").read_json()
            with pytest.raises(LongtailError, match="in use"), lease(place, "models", 0):
                pass
            confirm()
            (place / "count.json").write_json(before + 1)

    (place / "count.json").write_json(0)
    with ThreadPoolExecutor() as pool:
        list(pool.map(count, range(3)))
    assert (place / "count.json").read_json() == 3
    assert [file.name for file in place.files()] == ["count.json"]


@remote_only
def test_a_column_costs_its_own_bytes_once_and_then_one_request(place, server):
    file, counts, values = place / "0.arrow", np.arange(4000, dtype=np.int32), np.arange(2_500_000)
    write_arrays(file, values=values, counts=counts)
    server.meter.take()
    assert np.array_equal(read_arrays(file, columns=["counts"])["counts"], counts)
    traffic = server.meter.take()
    if server.url.startswith("gs:"):
        # Arrow starts a download that is dropped at once, but loopback's buffers fill meanwhile.
        assert traffic.downloaded < values.nbytes / 2 and traffic.requests <= 7
    else:
        assert traffic.downloaded < counts.nbytes + 32_000 and traffic.requests <= 4
    assert np.array_equal(read_arrays(file)["values"], values)
    for columns in (["counts"], None):
        server.meter.take()
        read_arrays(file, columns=columns)
        traffic = server.meter.take()
        assert traffic.downloaded < 2000 and traffic.requests == 1


@remote_only
def test_a_whole_file_takes_one_download_and_then_one_request(place, server):
    file, values = place / "0.arrow", np.arange(500_000)
    write_arrays(file, values=values, doubled=2 * values)
    server.meter.take()
    read_arrays(file)
    assert server.meter.take().requests <= (4 if server.url.startswith("gs:") else 2)
    assert np.array_equal(read_arrays(file)["doubled"], 2 * values)
    assert server.meter.take().requests == 1


@remote_only
def test_a_task_asks_for_a_file_once_but_sees_its_own_changes(place, server):
    def task(file):
        read_arrays(file)
        server.meter.take()
        assert read_arrays(file)["values"][0] == 1
        assert server.meter.take().requests == 0
        write_arrays(file, values=np.array([2]))
        assert read_arrays(file)["values"][0] == 2
        file.delete()
        with pytest.raises(FileNotFoundError):
            read_arrays(file)

    write_arrays(place / "0.arrow", values=np.array([1]))
    with SIGHTINGS.during_task():
        task(place / "0.arrow")


def test_only_a_file_is_a_file(place):
    (place / "folder" / "file").write_bytes(b"1")
    assert [(place / name).is_file() for name in ("folder/file", "folder", "absent")] == [True, False, False]


@remote_only
def test_a_copy_stays_on_the_server(place, server):
    content = np.random.default_rng(0).bytes(1_000_000)
    for name in ("a", "deep/b"):
        (place / "old" / name).write_bytes(content)
    server.meter.take()
    (place / "old").copy_to(place / "new")
    traffic = server.meter.take()
    assert traffic.downloaded + traffic.uploaded < 50_000
    (place / "old").delete()
    assert [file.read_bytes() for file in (place / "new").files(recursive=True)] == [content] * 2


def test_writers_of_different_files_never_disturb_each_other(place):
    """Leases come and go while a night writes its files."""

    def write(number):
        (place / f"{number}.lease").touch()
        (place / f"{number}.json").write_json(number)
        (place / f"{number}.lease").delete()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(80)))
    assert sorted(file.read_json() for file in place.files()) == list(range(80))


def test_writers_may_delete_the_same_file_or_folder_at_once(place):
    """Two commands that start after a kill both clear the dead one's lease away."""
    for _ in range(5):
        for name in ("lease", "work/a", "work/deep/b"):
            (place / name).write_bytes(b"1")
        with ThreadPoolExecutor(4) as pool:
            for name in ("lease", "work"):
                list(pool.map(Location.delete, [place / name] * 4))
        assert not place.files(recursive=True)


@remote_only
def test_listing_a_folder_costs_nothing_for_what_lies_deeper(place, server):
    for number in range(30):
        (place / "runs" / "monday" / f"part-{number}").write_bytes(b"1")
    server.meter.take()
    assert place.children() == [place / "runs"]
    assert server.meter.take().downloaded < 3000


@pytest.mark.parametrize("server", {"s3"} & set(KINDS), indirect=True)
def test_a_few_refused_requests_cost_no_write(place, server):
    """By itself, Arrow gives up after three tries."""
    server.meter.refuse("PUT", 3)
    (place / "file").write_bytes(b"1")
    assert (place / "file").read_bytes() == b"1"
