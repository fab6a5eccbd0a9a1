import time

import psycopg
import pytest

from longtail.compute.cluster import Cluster
from longtail.errors import InputError, LongtailError
from longtail.stores.registry import open_store
from longtail.stores.settings import PostgresSettings
from tests.servers import postgres_replica, postgres_server
from tests.stores.readers import USER_QUERY, PostgresReader, polling
from tests.stores.runs import Interrupted, ThreeSlots, list_of, named_list, write_run


def eventually(condition):
    for _ in range(600):
        if condition():
            return True
        time.sleep(0.1)
    return False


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


def test_an_open_transaction_holds_no_publish_up_and_keeps_its_snapshots_run(postgres, tmp_path):
    postgres.store.publish(ThreeSlots(), write_run(tmp_path, "monday"))
    impatient = open_store("shop", PostgresSettings(switch_timeout=0.001))
    with postgres.connection.transaction():
        postgres.connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        postgres.user("u1")
        for run in ["tuesday", "wednesday"]:
            impatient.publish(ThreeSlots(), write_run(tmp_path, run))
        assert (postgres.user("u2"), postgres.rows("live_run")) == (list_of("monday"), [{"run": "monday"}])
    assert postgres.user("u2") == list_of("wednesday")


def test_an_open_transaction_on_a_replica_holds_nobody_up(postgres, tmp_path):
    """This replica never ends a session that is in the way, so a replayed lock would stop it for good."""
    sale = {named_list("sale", ("user_id",), "item_id"): {("u1",): [("a", 1)]}}
    postgres.store.publish(ThreeSlots(), write_run(tmp_path, "monday", named=sale))
    with (
        postgres_replica(postgres.url, "fsync=off", "max_standby_streaming_delay=-1") as url,
        psycopg.connect(url) as report,
    ):
        app = PostgresReader(url)
        app.connection.execute("SET lock_timeout = '1ms'")
        for table in ("recommendations", "similar_items", "unknown_user", "sale", "live_run"):
            report.execute(f"TABLE longtail.{table}")
        with polling(lambda: app.user("u1")) as answers:
            postgres.store.publish(ThreeSlots(), write_run(tmp_path, "tuesday"))
            postgres.store.publish(ThreeSlots(), write_run(tmp_path, "wednesday", named=sale))
            postgres.store.forget(ThreeSlots(), write_run(tmp_path, "thursday"))
            assert eventually(lambda: app.user("u1") == list_of("thursday"))
        assert all(
            answer in map(list_of, ["monday", "tuesday", "wednesday", "thursday"]) for answer in answers
        )
        assert report.execute("TABLE longtail.live_run").fetchall() == [("thursday",)]
        app.connection.close()


def test_only_a_new_column_waits_for_an_open_transaction(postgres, tmp_path):
    plain, marked = ({named_list("sale", (), "item_id", *more): {}} for more in ([], ["arm"]))
    postgres.store.publish(ThreeSlots(), write_run(tmp_path, "monday", named=plain))
    impatient = open_store("shop", PostgresSettings(switch_timeout=0.3))
    with postgres.connection.transaction():
        postgres.rows("sale")
        with pytest.raises(LongtailError, match="new columns, and open transactions held its view"):
            impatient.publish(ThreeSlots(), write_run(tmp_path, "tuesday", named=marked))
        assert postgres.user("u1") == list_of("monday")
    assert "tuesday" not in postgres.everything()


def test_a_lookup_uses_an_index_also_after_the_lists_key_has_changed(postgres, tmp_path):
    lists = {(f"{number}",): [("a", 1)] for number in range(2000)}
    for key, entry in [("item_id", "user_id"), ("user_id", "item_id")]:
        named = {named_list("sale", (key,), entry): lists}
        postgres.store.publish(Cluster(), write_run(tmp_path, key, named=named, rows_per_group=2000))
        plan = postgres.connection.execute(
            f"EXPLAIN SELECT * FROM longtail.sale WHERE {key} = '7'"
        ).fetchall()
        assert any("Index Cond" in line and "'7'" in line for (line,) in plan), plan


def test_a_server_that_ends_idle_sessions_lets_a_slow_load_finish(postgres, tmp_path, monkeypatch):
    monkeypatch.setenv("LONGTAIL_POSTGRES_URL", f"{postgres.url}?options=-cidle_session_timeout%3D1000")
    postgres.store.publish(Interrupted(lambda: time.sleep(1.5)), write_run(tmp_path, "monday"))
    assert postgres.user("u1") == list_of("monday")


def test_a_task_that_outlives_its_publish_writes_nothing(postgres, tmp_path):
    def overtake():
        postgres.store.forget(ThreeSlots(), write_run(tmp_path, "tuesday"))

    with pytest.raises(LongtailError, match="a later publish took over"):
        postgres.store.publish(Interrupted(overtake), write_run(tmp_path, "monday"))
    assert postgres.user("u1") == list_of("tuesday") and "monday" not in postgres.everything()


def test_an_id_with_a_nul_character_fails_the_publish_and_no_reader(postgres, tmp_path):
    with pytest.raises(LongtailError, match="NUL character"):
        postgres.store.publish(
            ThreeSlots(), write_run(tmp_path, "monday", {"u1": [("a", 1, "ials", ["\0"])]})
        )


def test_roles_that_share_a_group_take_turns_and_another_is_told_what_to_grant(
    postgres, tmp_path, monkeypatch
):
    def publish(role, *lists):
        monkeypatch.setenv("LONGTAIL_POSTGRES_URL", f"postgres://{role}:x@{postgres.url.rpartition('@')[2]}")
        named = {named_list("sale", (), "item_id", *columns): {} for columns in lists}
        postgres.store.forget(ThreeSlots(), write_run(tmp_path, role, named=named))
        assert postgres.user("u1") == list_of(role)

    postgres.connection.execute("""
        CREATE ROLE lists; CREATE SCHEMA longtail AUTHORIZATION lists;
        CREATE ROLE blue LOGIN PASSWORD 'x' IN ROLE lists; CREATE ROLE green LOGIN PASSWORD 'x' IN ROLE lists;
        CREATE ROLE red LOGIN PASSWORD 'x'; GRANT ALL ON SCHEMA longtail TO red""")
    publish("blue", [])
    postgres.connection.execute("DROP ROLE blue")
    publish("green", ["arm"])
    with pytest.raises(InputError, match='GRANT "lists" TO "red"') as refusal:
        publish("red")
    postgres.connection.execute(str(refusal.value).rpartition(": ")[2])
    publish("red", ["arm", "group"])


def test_a_table_of_the_users_is_never_taken_over(postgres, tmp_path):
    postgres.connection.execute(
        "CREATE SCHEMA longtail; CREATE TABLE longtail.similar_items AS SELECT 'mine'"
    )
    with pytest.raises(InputError, match=r"longtail\.similar_items exists and longtail did not create it"):
        postgres.store.publish(ThreeSlots(), write_run(tmp_path, "monday"))
    assert postgres.everything() == "[[('mine',)]]"


def test_an_ordinary_role_publishes_to_its_oddly_named_schema(postgres, tmp_path, monkeypatch):
    postgres.connection.execute("""
        CREATE ROLE nightly LOGIN PASSWORD 'p@ss';
        CREATE SCHEMA "My ""shop""; 100%s" AUTHORIZATION nightly""")
    monkeypatch.setenv("SHOP", "postgres://nightly:p%40ss@" + postgres.url.rpartition("@")[2])
    store = open_store("shop", PostgresSettings(url_env="SHOP", schema_name='My "shop"; 100%s'))
    for run in ["monday", "tuesday"]:
        store.publish(ThreeSlots(), write_run(tmp_path, run))
    assert store.live_run() == "tuesday"


def test_a_view_on_a_named_list_outlives_its_columns_and_the_list(postgres, tmp_path):
    marked = named_list("sale", ("user_id",), "item_id", "arm")
    nights = {
        "monday": ({marked: {("u1",): [("a", "control", 1)]}}, [("monday", "a", "control")]),
        "tuesday": ({named_list("sale", (), "item_id"): {(): [("b", 1)]}}, [("tuesday", "b", None)]),
        "wednesday": ({}, []),
    }
    postgres.store.publish(ThreeSlots(), write_run(tmp_path, "monday", named=nights["monday"][0]))
    postgres.connection.execute(
        "CREATE VIEW longtail.mine AS SELECT run, item_id, arm FROM longtail.sale, longtail.live_run"
    )
    with polling(lambda: postgres.connection.execute("TABLE longtail.mine").fetchall()) as answers:
        for run in ["tuesday", "wednesday", "monday"]:
            postgres.store.publish(ThreeSlots(), write_run(tmp_path, run, named=nights[run][0]))
            assert postgres.connection.execute("TABLE longtail.mine").fetchall() == nights[run][1]
    assert all(answer in [rows for _, rows in nights.values()] for answer in answers)


def test_the_shops_logical_replication_goes_on(tmp_path, monkeypatch):
    def replicate(order):
        shop.execute("INSERT INTO orders VALUES (%s)", [order])
        return eventually(lambda: copy.execute("SELECT FROM orders WHERE id = %s", [order]).rowcount)

    with (
        postgres_server("fsync=off", "wal_level=logical", "wal_retrieve_retry_interval=50") as url,
        psycopg.connect(url, autocommit=True) as shop,
    ):
        monkeypatch.setenv("LONGTAIL_POSTGRES_URL", url)
        store = open_store("shop", PostgresSettings())
        shop.execute("CREATE DATABASE copy")
        shop.execute("CREATE TABLE orders (id int PRIMARY KEY); CREATE PUBLICATION everything FOR ALL TABLES")
        shop.execute("SELECT pg_create_logical_replication_slot('copy', 'pgoutput')")
        with psycopg.connect(url, dbname="copy", autocommit=True) as copy:
            subscribe = f"CREATE SUBSCRIPTION {{}} CONNECTION '{url}' PUBLICATION everything "
            subscribe += "WITH (create_slot = false, copy_data = false)"
            copy.execute("CREATE TABLE orders (id int PRIMARY KEY)")
            copy.execute(subscribe.format("copy"))
            with pytest.raises(InputError, match="publication everything covers the schema longtail"):
                store.publish(ThreeSlots(), write_run(tmp_path, "monday"))
            store.forget(ThreeSlots(), write_run(tmp_path, "monday"))
            assert replicate(1) and store.live_run() is None

            # A publication that comes after the store has subscribers that were given its tables.
            copy.execute("DROP SUBSCRIPTION copy")
            shop.execute("DROP PUBLICATION everything")
            for database in ("copy", "postgres"):
                monkeypatch.setenv("LONGTAIL_POSTGRES_URL", f"{url.rpartition('/')[0]}/{database}")
                open_store("shop", PostgresSettings()).publish(Cluster(), write_run(tmp_path, "monday"))
            copy.execute("TRUNCATE longtail._lists, longtail._state")
            shop.execute("CREATE PUBLICATION everything FOR ALL TABLES")
            shop.execute("SELECT pg_create_logical_replication_slot('again', 'pgoutput')")
            copy.execute("INSERT INTO longtail._state DEFAULT VALUES")
            copy.execute(subscribe.format("again"))
            store.forget(ThreeSlots(), write_run(tmp_path, "tuesday"))
            assert replicate(2)
            assert [row[1:] for row in copy.execute(USER_QUERY, {"user": "u1"})] == list_of("tuesday")
