"""Bringing today's blocks, exclusions and stock into a finished run, whose models stay as they are.

A run that is about to go live again gets its lists made anew, so that they stay full. The live run only loses
the rows that are forbidden now, as readers must never find one of its files missing.
"""

from __future__ import annotations

import logging
from contextlib import suppress
from dataclasses import replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from longtail.config import load_config, stored_settings
from longtail.dataset.catalogs import load_users
from longtail.errors import InputError
from longtail.lake.records import write_stored
from longtail.lake.results import Alert, NightAudit, RecommendResult, SimilaritiesResult
from longtail.lake.runs import Run
from longtail.outputs.named import stored_conditions
from longtail.outputs.output import Output, count_again, outputs_of
from longtail.outputs.overlaps import remove_overlaps
from longtail.outputs.refilter import refilter
from longtail.outputs.rules import GivenRules
from longtail.outputs.settings import RulesSettings
from longtail.pipeline.context import Context
from longtail.pipeline.inputs import Inputs, ban_source, full_names, is_lost_query, without_forgotten
from longtail.pipeline.preparing import prepare_serving
from longtail.pipeline.rule_files import (
    BAN_ROLES,
    Role,
    RuleFileReader,
    given_rules,
    kept_file,
    kept_table,
    read_bans,
    with_bans,
)
from longtail.pipeline.steps.recommend import recommend
from longtail.pipeline.steps.similarities import find_similar_items
from longtail.pipeline.tolerance import tolerating
from longtail.stores.known import KnownStores
from longtail.stores.publication import check_complete

_log = logging.getLogger(__name__)


def apply_todays_rules(context: Context, later: Run | None = None) -> tuple[Alert, ...]:
    """Return an alert for each file that could not be used, which stops nothing. Bans are only ever added.

    `context` has the run's own settings. `later` is a run that was started since, whose files count too.
    """
    run = context.run
    backup = Run(run.work / "lists")
    is_begun = (backup.folder / "whole").exists()
    if not is_begun:
        check_complete(run)
    inputs, is_new = _todays_inputs(context, later)
    for alert in inputs.audit.alerts:
        _log.warning("%s", alert.message)
    if not (is_new or is_begun):
        return inputs.audit.alerts
    _log.info("Applying today's blocks and stock to run %s", run.name)
    context.confirm_lease()
    outputs, damaged, is_live = outputs_of(run), run.damaged_files(), run == context.lake.pointed_at()
    has_blocks = not any(_is_block(name) for name in damaged)
    if is_live:
        KnownStores(context.lake).outdate(run.name)
    with run.changing():
        # From here on the run is no longer what its night would make, nor a source of similarities.
        identities = run.request.identities.model_copy(update={"rules": ""})
        _update_request(run, identity="", identities=identities)
        if not is_begun:
            for output in () if is_live else outputs:
                output.folder(backup).delete()
                output.folder(run).copy_to(output.folder(backup))
            (backup.folder / "whole").touch()
        remade = _remake(context, inputs, is_live or bool(damaged)) if has_blocks else []
        others = [output for output in outputs if output not in remade]
        conditions = stored_conditions(run) if has_blocks else {}
        refilter(context.cluster, run if is_live else backup, run, others, inputs.rules, conditions)
        if remade:
            remove_overlaps(context.cluster, run, context.config.lists, [output.name for output in others])
        count_again(run)
        inputs.keep(run, context.lake)
        # A command without ratings starts from this run, and must not go back to the files of its night.
        request, sources = run.request, inputs.sources
        _update_request(
            run,
            fingerprints=request.fingerprints | inputs.fingerprints,
            items=sources["items"] if inputs.catalog and not inputs.audit.alerts else request.items,
            rule_files=request.rule_files | {role: sources[role] for role in BAN_ROLES if role in sources},
        )
        (backup.folder / "whole").delete()
        run.work.delete()
    return inputs.audit.alerts + (() if has_blocks else _unapplied_conditions(context))


def _is_block(name: str) -> bool:
    """Return whether a file of a run is among those that a list's `where` is worked out from."""
    return name.startswith("state/") and not name.startswith("state/models/")


def _unapplied_conditions(context: Context) -> tuple[Alert, ...]:
    cause = f"run {context.run.name} is damaged; run a night"
    names = [name for name, settings in context.config.lists.items() if settings.where]
    return tuple(
        Alert(subject=name, message=f"lists.{name}.where was not applied, as {cause}") for name in names
    )


def _update_request(run: Run, **changes: object) -> None:
    write_stored(run.folder / "request.json", run.request.model_copy(update=changes))


def _remake(context: Context, inputs: Inputs, keeps_its_files: bool) -> list[Output]:
    """Store today's rules with the run, make its lists again if it may, and return those made."""
    run = context.run
    with tolerating(f"The lists of run {run.name} are only shortened, and not made again"):
        if lost := _lost_files(context, inputs):
            raise InputError(f"its {lost} cannot be read")
        prepare_serving(context, inputs, context.ratings)
        if not keeps_its_files:
            before = run.result(RecommendResult)
            similar, lists = find_similar_items(context), recommend(context, before.served)
            run.finish_step(similar.model_copy(update={"seconds": run.result(SimilaritiesResult).seconds}))
            # A list that failed its checks on that night keeps the rows that stood in for it.
            failed = before.failed_lists | lists.failed_lists
            run.finish_step(lists.model_copy(update={"seconds": before.seconds, "failed_lists": failed}))
            return [out for out in outputs_of(run) if not {out.name, out.stands_in_for} & failed.keys()]
    return []


def _lost_files(context: Context, inputs: Inputs) -> str:
    request, rules = context.run.request, context.config.rules
    needed = {"items": request.items, "blocked": rules.blocked, "exclusions": rules.exclusions}
    lost = [role for role, source in needed.items() if source and role not in inputs.tables]
    return " and ".join(lost + ["users"] * bool(request.users and not inputs.customers))


def _todays_inputs(context: Context, later: Run | None) -> tuple[Inputs, bool]:
    """Return the run's inputs as they are now, and whether they differ from those that it was made with."""
    command, run, config = context.command, context.run, context.config
    newest = later or run
    todays = load_config(command.conf, command.assignments, stored_settings(newest.request.config)).rules
    alerts: list[Alert] = []
    tables, ban_files, is_new = _todays_bans(context, newest, todays, alerts)

    customers, users = None, newest.request.users or run.request.users
    with suppress(InputError):
        if not is_lost_query(users):
            customers = load_users(users, config.users, context.cluster)
    catalog, items = None, newest.request.items or run.request.items
    # A first items file has nothing to be checked against, so it waits for a night that goes through.
    items = items and (command.items or items)
    if items:
        reader = RuleFileReader(context.cluster, config, [newest, run], overrides=lambda subject: False)
        try:
            is_lost = not command.items and is_lost_query(items)
            users_table = customers.table if customers else None
            catalog = reader.last_items(users_table) if is_lost else reader.items(items, users_table)
            tables["items"] = catalog.table
        except InputError as error:
            alerts.append(Alert(subject="items", message=f"today's stock is not known. {error}"))
        alerts += reader.alerts

    settings = config.rules if catalog else RulesSettings()
    rules = given_rules(settings, tables)
    if not any(kept_file(other, "items").exists() for other in (newest, run)):
        # Nothing tells whether the file was cut short, so an item that it lacks may stay.
        rules = replace(rules, listed=None)
    stock_column = todays.available_column
    if catalog and stock_column not in (None, settings.available_column):
        rules, is_new = _with_stock(rules, stock_column, catalog.table), True
    sources = full_names({"items": items, "users": users})
    inputs = Inputs(sources, catalog, customers, tables, rules, audit=NightAudit(alerts=tuple(alerts)))
    is_new |= not set(inputs.fingerprints.values()) <= set(run.request.fingerprints.values())
    return replace(inputs, sources=sources | full_names(ban_files)), is_new


def _todays_bans(
    context: Context, newest: Run, todays: RulesSettings, alerts: list[Alert]
) -> tuple[dict[Role, pa.Table], dict[str, str], bool]:
    """Return all that either run or its files ban, the newest readable files, and whether any ban is new."""
    run, tables, files, is_new = context.run, dict[Role, pa.Table](), dict[str, str](), False
    for role in BAN_ROLES:
        own = kept_table(run, role)
        found = [table for table in (own, kept_table(newest, role)) if table is not None]
        sources = ban_source(role, context.config.rules, run), ban_source(role, todays, newest)
        for source in dict.fromkeys(filter(None, sources)):
            try:
                found.append(read_bans(role, source))
                files[role] = source
            except InputError as error:
                if source == (sources[1] or sources[0]):
                    alerts.append(
                        Alert(subject=role, message=f"{error}; going by what was last read from it")
                    )
        if found:
            tables[role] = without_forgotten(reduce(with_bans, found), context.lake)
            is_new |= len(tables[role]) > (0 if own is None else len(own))
    return tables, files, is_new


def _with_stock(rules: GivenRules, column: str, items: pa.Table) -> GivenRules:
    """Apply a column of stock that the run's own settings did not name yet."""
    with suppress(InputError):
        stock = GivenRules.read(RulesSettings(available_column=column), items).available
        both = stock if rules.available is None else rules.available.filter(pc.is_in(rules.available, stock))
        return replace(rules, available=both)
    return rules
