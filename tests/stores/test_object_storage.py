"""The stores that write files run on each kind of storage that the conformance suite does."""

import json

import pytest

from longtail.stores.registry import open_store
from longtail.stores.settings import FilesSettings
from tests.conformance.conftest import iceberg_properties, place, server, with_tables  # noqa: F401
from tests.stores.readers import DeltaReader, IcebergReader, polling
from tests.stores.runs import OWNER, Interrupted, ThreeSlots, list_of, named_list, write_run

AUDIENCE = {named_list("audience", ("item_id",), "user_id"): {("a",): [("erased", 1)]}}


def test_the_files_store_switches_prunes_and_forgets(place, tmp_path):  # noqa: F811
    def everything():
        return b"".join(file.read_bytes() for file in place.files(recursive=True))

    def live_items():
        files = (place / "current.json").read_json()["unknown_user"]
        return [json.loads((place / file).read_bytes())["item_id"] for file in files]

    store = open_store("shop", FilesSettings(path=str(place), format="jsonl"))
    assert (store.live_run(), store.owner()) == (None, None)
    store.publish(ThreeSlots(), write_run(tmp_path, "monday"))
    mine = place / (place / "current.json").read_json()["version"] / "loaded" / "notes.txt"
    mine.write_bytes(b"mine")
    with polling(store.live_run) as answers:
        with pytest.raises(ZeroDivisionError):
            store.publish(Interrupted(lambda: 1 / 0), write_run(tmp_path, "doomed"))
        for run in ["tuesday", "wednesday"]:
            store.publish(ThreeSlots(), write_run(tmp_path, run, named=AUDIENCE))
    assert set(answers) <= {"monday", "tuesday", "wednesday"}
    assert (live_items(), store.owner()) == (["wednesday-top"], OWNER)
    assert [run.encode() in everything() for run in ("monday", "doomed", "tuesday")] == [False, False, True]

    store.forget(ThreeSlots(), write_run(tmp_path, "wednesday"))
    assert b"erased" not in everything()
    assert (live_items(), mine.read_bytes()) == (["wednesday-top"], b"mine")


@with_tables
@pytest.mark.parametrize("kind", ["delta", "iceberg"])
def test_table_stores_publish_and_forget(kind, server, place, tmp_path, monkeypatch):  # noqa: F811
    if kind == "delta":
        if server.url.startswith("abfss"):
            # Azurite cannot start a listing at a given name, so `deltalake` must know what it talks to.
            monkeypatch.setenv("AZURITE_BLOB_STORAGE_URL", f"http://{server.meter.address}")
            monkeypatch.setenv("AZURE_STORAGE_USE_EMULATOR", "true")
        reader = DeltaReader(place, place.delta_options)
    else:
        reader = IcebergReader(tmp_path, monkeypatch, str(place), **iceberg_properties(server))
        # Only the test's own client needs this. The store has to find its way without it.
        monkeypatch.delenv("PYICEBERG_CATALOG__SHOP__PY_IO_IMPL")

    def lists_of_erased():
        files = [file for file in place.files(recursive=True) if file.name.endswith(".parquet")]
        return sum("erased" in str(file.read_table().to_pylist()) for file in files)

    reader.store.publish(ThreeSlots(), write_run(tmp_path, "monday", named=AUDIENCE))
    reader.store.publish(ThreeSlots(), write_run(tmp_path, "tuesday"))
    assert (reader.user("u1"), reader.store.owner(), lists_of_erased()) == (list_of("tuesday"), OWNER, 1)
    reader.store.forget(ThreeSlots(), write_run(tmp_path, "tuesday"))
    assert (reader.user("u1"), lists_of_erased()) == (list_of("tuesday"), 0)
