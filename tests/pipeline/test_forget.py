from pathlib import Path

import pyarrow.parquet as pq

from longtail.lake.runs import Lake
from longtail.outputs.lookup import Lookup
from tests.pipeline.shop import ratings, write_csv


def files_with(text, *folders):
    def content(file):
        if file.suffix != ".parquet":
            return file.read_bytes()
        ids = [name for name in pq.read_schema(file).names if name == "user_id"]
        table = pq.ParquetFile(file, read_dictionary=ids).read()
        dictionaries = [chunk.dictionary.to_pylist() for name in ids for chunk in table[name].chunks]
        return file.read_bytes() + f"{table.to_pydict()} {dictionaries}".encode()

    files = (file for folder in folders for file in Path(folder).rglob("*") if file.is_file())
    return [file for file in files if text.encode() in content(file)]


def test_a_forgotten_user_is_nowhere_and_stays_so(shop, stores):
    gone = "zelda-to-erase"
    users = [gone, *range(59)]
    flags = "--conf stores.toml --set train.models=ials,user_knn,baseline --set engine.blocks=2"
    flags += " --set rules.exclusions=exclusions.csv"
    write_csv("exclusions.csv", [(gone, "i01"), ("u1", "i01")], "user,item")
    shop.night(1, flags, rows=[*ratings(users), (gone, "i01", "bad", 1), (gone, "too few")])
    shop.night(2, flags, rows=ratings(users, day=2))
    shop.night(3, flags, 3, rows=ratings(users, day=3) * 10)
    write_csv("broken.csv", [(gone, "i01", "bad", 1)] * 9 + ratings(range(1)))
    assert gone not in shop(f"run broken.csv --receipt broken {flags}", 2).err
    write_csv("daily/2024-01-04.csv", ratings(users, day=4))
    shop(f"train daily --date 2024-01-04 {flags}")
    others = [row for row in shop.lake.rows("recommendations") if row["user_id"] != gone]
    prediction = shop("predict u1 i05 --model baseline").out
    assert files_with(gone, "lake") and all(gone in reader.everything() for reader in stores)

    assert "2, of whom the live run knew 1" in shop(f"forget {gone} nobody").out
    assert not files_with(gone, "lake", "export")
    assert not any(gone in reader.everything() for reader in stores)
    assert shop.lake.rows("recommendations") == others
    assert shop("predict u1 i05 --model baseline").out == prediction
    assert "unknown" in shop(f"show user {gone}").err
    for reader in stores:
        assert {row[2] for row in reader.user(gone)} == {"popular"}
        assert [row[0] for row in reader.user("u1")] == shop.lake.lists()["u1"]

    shop("run")
    Path("daily/copy.csv").write_text(Path("daily/2024-01-01.csv").read_text() + "u1,i02,5,1704067200\n")
    shop.night(5, flags, rows=ratings(users, day=5))
    shop("rollback 2024-01-01")
    assert not files_with(gone, "lake", "export")
    assert not any(gone in reader.everything() for reader in stores)


def test_forgetting_many_users_rewrites_the_report_and_does_not_trip_the_gate(shop):
    shop.draw_reports()
    write_csv("ratings.csv", ratings([f"person-{number:02}" for number in range(60)]))
    shop.run()
    lookup = Lookup(Lake.at("lake").live())
    gone = lookup.sample_users(30)
    assert gone[0] in (shop.lake.live / "report.html").read_text()
    Path("gone.txt").write_text("\n".join(gone))
    shop("forget --file gone.txt")
    assert not files_with(gone[0], "lake")
    assert len(lookup.ratings.users(0).rows.values) == 30 * 12
    shop("run --set serve.n=9")
    shop.run()
    assert len(shop.lake.lists()) == 30
