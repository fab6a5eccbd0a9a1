"""Releases 0.1.0 and 0.2.0 published to tables, whose rows were in parts that inherited from them.

Such a table gives way to a view with its grants, and the users' views on it are pointed at that. Where that
cannot be done, the table stays and is filled in the switch, which is slower but makes nobody wait either.
"""

import logging

import psycopg
from psycopg.sql import SQL, Identifier

from longtail.stores.postgres.schema import Schema
from longtail.stores.postgres.versions import LISTS, STATE
from longtail.stores.postgres.views import View
from longtail.stores.store import LIVE_RUN

logger = logging.getLogger(__name__)

_PART = "A part of a table published by longtail. Query the parent."
_DEPENDANTS = """
    SELECT DISTINCT pg_describe_object(classid, objid, 0), view.oid::regclass::text,
        pg_get_viewdef(view.oid), array_to_string(view.reloptions, ', ')
    FROM pg_depend
    LEFT JOIN pg_rewrite ON classid = 'pg_rewrite'::regclass AND pg_rewrite.oid = objid
    LEFT JOIN pg_class view ON view.oid = ev_class AND view.relkind = 'v'
        AND pg_has_role(view.relowner, 'USAGE')
    WHERE (deptype = 'n' OR classid = 'pg_policy'::regclass)
    AND refobjid IN ({0}, (SELECT reltype FROM pg_class WHERE oid = {0}))
    AND objid NOT IN (SELECT inhrelid FROM pg_inherits WHERE obj_description(inhrelid, 'pg_class') = {1})"""
_READERS = """
    SELECT nullif(grantee, 0)::regrole::text, is_grantable, NULL FROM pg_class, aclexplode(relacl)
    WHERE pg_class.oid = {0} AND privilege_type = 'SELECT'
    UNION SELECT nullif(grantee, 0)::regrole::text, is_grantable, attname::text
    FROM pg_attribute, aclexplode(attacl)
    WHERE attrelid = {0} AND NOT attisdropped AND privilege_type = 'SELECT'"""


def live_in_tables(schema: Schema) -> tuple[str, str | None] | None:
    """Return the run that the tables serve, and its owner, which is the comment on that column."""
    if not ((table := schema.relations().get(LIVE_RUN)) and table.is_ours):
        return None
    query = "SELECT run, col_description({}, 1) FROM {}"
    return schema.execute(query, schema.oid(LIVE_RUN), schema.qualified(LIVE_RUN)).fetchone()


def _drop_parts(schema: Schema, condition: str, *parts: object) -> None:
    """Drop the parts whose `pg_class` row meets the condition."""
    query = f"""
        SELECT relname::text FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
        WHERE nspname = {{}} AND obj_description(pg_class.oid, 'pg_class') = {{}} AND {condition}"""
    for (part,) in schema.execute(query, schema.name, _PART, *parts).fetchall():
        schema.execute("DROP TABLE {}", schema.qualified(part))


def drop_leftover_parts(schema: Schema) -> None:
    _drop_parts(schema, "pg_class.oid NOT IN (SELECT inhrelid FROM pg_inherits)")


def drop_parts_with_users(schema: Schema) -> None:
    _drop_parts(schema, "pg_class.oid IN (SELECT attrelid FROM pg_attribute WHERE attname = 'user_id')")


def old_tables(schema: Schema) -> list[str]:
    ours = (
        name for name, relation in schema.relations().items() if relation.is_ours and relation.kind == "r"
    )
    return sorted(set(ours) - {LISTS, STATE})


def take_over(views: list[View], store: str) -> None:
    """Make the tables that have these views' names serve the live version, within the switch."""
    obstacles = {view.name: _obstacle(view) for view in views}
    # Filling is slow, so it comes before any lock that keeps readers out.
    for view in views:
        if obstacles[view.name]:
            _fill(view, store, obstacles[view.name])
    if not (free := [view for view in views if not obstacles[view.name]]):
        return
    try:
        with free[0].schema.connection.transaction():
            for view in free:
                _replace(view)
    except psycopg.Error as error:
        is_in_use = isinstance(error, psycopg.errors.LockNotAvailable)
        for view in free:
            _fill(
                view, store, "open transactions use the tables" if is_in_use else error.diag.message_primary
            )


def _dependants(view: View) -> list[tuple[str, str | None, str, str | None]]:
    """Return what depends on the table. A view that we may redefine has its name, query and options too."""
    return view.schema.execute(_DEPENDANTS, view.schema.oid(view.name), _PART).fetchall()


def _obstacle(view: View) -> str | None:
    return next((f"{what} depends on it" for what, name, _, _ in _dependants(view) if name is None), None)


def _replace(view: View) -> None:
    schema, dependants = view.schema, _dependants(view)
    name, aside, owner = schema.qualified(view.name), "_replaced", schema.relations()[view.name].owner
    readers = schema.execute(_READERS, schema.oid(view.name)).fetchall()
    schema.execute("ALTER TABLE {} RENAME TO {}", name, Identifier(aside))
    view.define(owner)
    for role, may_grant, column in readers:
        columns = SQL("({})").format(Identifier(column)) if column else SQL("")
        option = SQL("WITH GRANT OPTION" if may_grant else "")
        schema.execute("GRANT SELECT {} ON {} TO {} {}", columns, name, SQL(role or "PUBLIC"), option)
    # The definitions name the table, and that name is now the view's.
    for _, dependant, definition, options in dependants:
        with_options = f"WITH ({options})" if options else ""
        schema.execute(
            "CREATE OR REPLACE VIEW {} {} AS {}", *map(SQL, (str(dependant), with_options, definition))
        )
    _drop_parts(
        schema, "pg_class.oid IN (SELECT inhrelid FROM pg_inherits WHERE inhparent = {})", schema.oid(aside)
    )
    schema.execute("DROP TABLE {}", schema.qualified(aside))


def _fill(view: View, store: str, obstacle: str | None) -> None:
    schema = view.schema
    logger.warning(
        "Store %s: %s stays a table, which is slower to publish to: %s", store, view.name, obstacle
    )
    table, present = schema.qualified(view.name), schema.columns(view.name)
    for name in view.columns.keys() - present.keys():
        schema.execute("ALTER TABLE {} ADD {} {}", table, Identifier(name), SQL(view.columns[name].type))
    if not schema.value(
        "SELECT 'vacuum_truncate=false' = ANY(reloptions) FROM pg_class WHERE oid = {}", schema.oid(view.name)
    ):
        schema.execute("ALTER TABLE {} SET (vacuum_truncate = false)", table)
        if view.key:
            schema.execute("CREATE INDEX ON {} ({})", table, SQL(", ").join(map(Identifier, view.key)))
    schema.execute("DELETE FROM {}", table)
    schema.execute("INSERT INTO {} ({}) {}", table, SQL(", ").join(map(Identifier, view.columns)), view.query)
