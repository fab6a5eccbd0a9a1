import psycopg
import pytest

from longtail.errors import InputError, LongtailError
from longtail.stores.registry import open_store
from longtail.stores.settings import PostgresSettings
from tests.stores.readers import USER_QUERY, polling
from tests.stores.runs import ThreeSlots, list_of, write_run


def test_grants_and_views_survive_and_never_show_a_mix(postgres, tmp_path):
    postgres.store.publish(ThreeSlots(), write_run(tmp_path, "day0"))
    postgres.connection.execute("""
        CREATE VIEW longtail.summary AS
            SELECT (SELECT run FROM longtail.live_run), split_part(item_id, '-', 1) AS day, count(*)
            FROM longtail.recommendations GROUP BY 2;
        CREATE ROLE app;
        GRANT USAGE ON SCHEMA longtail TO app;
        GRANT SELECT ON longtail.summary, longtail.recommendations, longtail.unknown_user TO app""")
    with psycopg.connect(postgres.url, autocommit=True) as app:
        app.execute("SET ROLE app")
        with polling(lambda: app.execute("SELECT * FROM longtail.summary").fetchall()) as answers:
            for day in range(1, 5):
                postgres.store.publish(ThreeSlots(), write_run(tmp_path, f"day{day}"))
        assert all(answer in [[(f"day{day}", f"day{day}", 60)] for day in range(5)] for answer in answers)
        assert [row[1:] for row in app.execute(USER_QUERY, {"user": "u1"})] == list_of("day4")


def test_a_snapshot_from_before_the_publish_sees_a_whole_run(postgres, tmp_path):
    postgres.store.publish(ThreeSlots(), write_run(tmp_path, "monday"))
    postgres.connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    postgres.store.publish(ThreeSlots(), write_run(tmp_path, "tuesday"))
    seen = postgres.user("u1"), postgres.connection.execute("TABLE longtail.live_run").fetchall()
    postgres.connection.execute("COMMIT")
    assert seen == (list_of("tuesday"), [("tuesday",)])


def test_an_open_transaction_keeps_its_run_and_the_switch_gives_up(postgres, tmp_path):
    postgres.store.publish(ThreeSlots(), write_run(tmp_path, "monday"))
    impatient = open_store("shop", PostgresSettings(switch_timeout=0.3))
    with postgres.connection.transaction():
        postgres.user("u1")
        with pytest.raises(LongtailError, match="open transactions held the tables"):
            impatient.publish(ThreeSlots(), write_run(tmp_path, "tuesday"))
        assert postgres.user("u1") == list_of("monday")
    assert "tuesday" not in postgres.everything()


def test_a_table_of_the_users_is_never_taken_over(postgres, tmp_path):
    postgres.connection.execute(
        "CREATE SCHEMA longtail; CREATE TABLE longtail.similar_items AS SELECT 'mine'"
    )
    with pytest.raises(InputError, match=r"longtail\.similar_items exists and longtail did not create it"):
        postgres.store.publish(ThreeSlots(), write_run(tmp_path, "monday"))
    assert postgres.everything() == "[[('mine',)]]"


def test_a_users_copy_with_a_name_like_a_part_is_kept(postgres, tmp_path):
    postgres.store.publish(ThreeSlots(), write_run(tmp_path, "monday"))
    copy = "longtail.live_run_0123456789abcdef"
    postgres.connection.execute(f"CREATE TABLE {copy} AS TABLE longtail.live_run")
    postgres.store.publish(ThreeSlots(), write_run(tmp_path, "tuesday"))
    assert postgres.connection.execute(f"TABLE {copy}").fetchall() == [("monday",)]


def test_an_ordinary_role_publishes_to_its_oddly_named_schema(postgres, tmp_path, monkeypatch):
    postgres.connection.execute("""
        CREATE ROLE nightly LOGIN PASSWORD 'p@ss';
        CREATE SCHEMA "My ""shop""; 100%s" AUTHORIZATION nightly""")
    monkeypatch.setenv("SHOP", "postgres://nightly:p%40ss@" + postgres.url.rpartition("@")[2])
    store = open_store("shop", PostgresSettings(url_env="SHOP", schema_name='My "shop"; 100%s'))
    for run in ["monday", "tuesday"]:
        store.publish(ThreeSlots(), write_run(tmp_path, run))
    assert store.live_run() == "tuesday"
