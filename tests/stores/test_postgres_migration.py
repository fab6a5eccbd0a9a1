"""The schemas that earlier releases published to are taken over, with all that users built on them."""

from pathlib import Path

import psycopg
import pytest

from longtail.errors import InputError
from tests.stores.readers import USER_QUERY
from tests.stores.runs import OWNER, ThreeSlots, fallback_of, list_of, write_run


@pytest.fixture(params=["0.1.0", "0.2.0"])
def old(request, postgres):
    dump = Path(__file__).parents[1] / "fixtures" / f"postgres-{request.param}.sql"
    postgres.connection.execute(dump.read_text())
    assert (postgres.store.live_run(), postgres.user("u1")) == ("monday", list_of("monday"))
    assert postgres.store.owner() == (OWNER if request.param == "0.2.0" else None)
    return postgres


def tables(postgres):
    query = "SELECT tablename FROM pg_tables WHERE schemaname = 'longtail' AND tablename !~ '[0-9a-f]{16}'"
    return {name for (name,) in postgres.connection.execute(query)} - {"_lists", "_state"}


def test_tables_become_views_that_keep_their_grants_and_the_users_views(old, tmp_path):
    old.connection.execute("""
        CREATE VIEW longtail.best WITH (security_barrier) AS
            SELECT user_id, item_id, run FROM longtail.recommendations, longtail.live_run WHERE rank = 1;
        CREATE VIEW longtail.mine AS SELECT item_id, run FROM longtail.best WHERE user_id = 'u1';
        CREATE ROLE "the app"; GRANT USAGE ON SCHEMA longtail TO "the app";
        GRANT SELECT ON longtail.mine, longtail.recommendations TO "the app";
        GRANT SELECT ON longtail.unknown_user TO PUBLIC;
        GRANT SELECT (item_id) ON longtail.similar_items TO "the app";""")
    with psycopg.connect(old.url, autocommit=True) as app:
        app.execute('SET ROLE "the app"')
        app.execute(USER_QUERY, {"user": "u1"}, prepare=True)
        for run in ["tuesday", "wednesday"]:
            old.store.publish(ThreeSlots(), write_run(tmp_path, run))
            assert [row[1:] for row in app.execute(USER_QUERY, {"user": "u1"}, prepare=True)] == list_of(run)
            assert app.execute("TABLE longtail.mine").fetchall() == [(f"{run}-1", run)]
        assert app.execute("SELECT DISTINCT item_id FROM longtail.similar_items").fetchall() == [("seed",)]
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            app.execute("TABLE longtail.similar_items")
    assert not tables(old) and "monday" not in old.everything()
    options = old.connection.execute("SELECT reloptions FROM pg_class WHERE relname = 'best'").fetchone()
    assert options == (["security_barrier=true"],)
    old.connection.execute('DROP OWNED BY "the app"; DROP ROLE "the app"')


def test_a_table_that_cannot_be_replaced_is_filled_until_it_can(old, tmp_path, caplog):
    old.connection.execute(
        "CREATE MATERIALIZED VIEW longtail.copy AS SELECT count(*) FROM longtail.recommendations"
    )
    for run in ["tuesday", "wednesday"]:
        old.store.forget(ThreeSlots(), write_run(tmp_path, run))
        assert (old.user("u1"), old.user("erased")) == (list_of(run), fallback_of(run))
    assert tables(old) == {"recommendations"} and "materialized view longtail.copy" in caplog.text
    assert "monday" not in old.everything()
    old.connection.execute("DROP MATERIALIZED VIEW longtail.copy")
    old.store.publish(ThreeSlots(), write_run(tmp_path, "thursday"))
    assert not tables(old) and old.user("u1") == list_of("thursday")


def test_an_open_transaction_only_puts_the_replacement_off(old, tmp_path):
    with old.connection.transaction():
        old.user("u1")
        old.store.publish(ThreeSlots(), write_run(tmp_path, "tuesday"))
        assert (old.user("u1"), old.rows("live_run")) == (list_of("tuesday"), [{"run": "tuesday"}])
    old.store.publish(ThreeSlots(), write_run(tmp_path, "wednesday"))
    assert not tables(old) and old.user("u1") == list_of("wednesday")


@pytest.mark.parametrize("covered", ["TABLES IN SCHEMA longtail", "TABLE ONLY longtail.recommendations"])
def test_forget_reaches_tables_that_logical_replication_keeps_from_a_publish(old, tmp_path, covered):
    old.connection.execute(f"CREATE PUBLICATION warehouse FOR {covered}")
    try:
        with pytest.raises(InputError, match="publication warehouse covers"):
            old.store.publish(ThreeSlots(), write_run(tmp_path, "tuesday"))
        assert old.user("erased") == list_of("monday")
        old.store.forget(ThreeSlots(), write_run(tmp_path, "tuesday"))
    finally:
        old.connection.execute("DROP PUBLICATION warehouse")
    assert "erased" not in old.everything() and old.user("u1") == fallback_of("monday")
