"""The ingest step receives tonight's files, opens a run, and gives it its blocks and its rules."""

from __future__ import annotations

import logging
import time
from functools import partial

import numpy as np
import pyarrow as pa

from longtail.dataset.build_blocks import build_ratings
from longtail.dataset.ratings import Ratings
from longtail.dataset.sources import row_sources
from longtail.dataset.splits import Split, settle_nightly_method
from longtail.dataset.user_rows import refuse_unmatched_files, with_user_features
from longtail.errors import InputError
from longtail.history.forgotten import without_ids
from longtail.history.ledger import Ledger
from longtail.history.rejects import EarlierRejects, write_rejects
from longtail.history.version import HistoryVersion
from longtail.lake.results import IngestResult
from longtail.lake.runs import Run
from longtail.outputs.similar_items import check_source
from longtail.pipeline.context import Context, Night, history_of
from longtail.pipeline.deliveries import admit
from longtail.pipeline.inputs import Inputs
from longtail.pipeline.opening import dates_of, open_run
from longtail.pipeline.preparing import prepare_serving
from longtail.pipeline.ratings_table import drafter, write_ratings
from longtail.pipeline.receiving import receive
from longtail.pipeline.reuse import decide_reuse
from longtail.pipeline.unchanged import SERVING_STATE, copy_serving
from longtail.readers.infer.values import weight_of

_log = logging.getLogger(__name__)


def ingest(night: Night, inputs: Inputs, origin: Run | None, resumes: bool) -> Run:
    """Return tonight's run. That is `origin` itself if the command resumes it."""
    began, known_runs = time.perf_counter(), night.lake.runs()
    run = origin if origin and resumes else _receive_and_open(night, inputs, origin)
    if not run.step("ingest"):
        context = night.on(run)
        try:
            admit(context)
            context.finish(_prepare(context, inputs), began)
        except InputError:
            if run not in known_runs:
                run.delete()
            raise
    return run


def _receive_and_open(night: Night, inputs: Inputs, origin: Run | None) -> Run:
    day, until = dates_of(night, origin)
    received = receive(night, inputs.files, day, until)
    return open_run(night, day, received, inputs, origin)


def _prepare(context: Context, inputs: Inputs) -> IngestResult:
    lake, run, config = context.lake, context.run, context.config
    for folder in (run.state, run.work):
        folder.delete()
    inputs.keep(run, lake)
    listed_users = without_ids(inputs.listed_users, lake.forgotten())
    run.record_reuse(decide_reuse(context, listed_users))
    source, ledger = context.reused("fit"), Ledger.load(lake.history)
    ratings = _reuse_blocks(source, run) if source else _build_blocks(context, inputs, ledger, listed_users)
    items_name, users_name = inputs.sources.get("items"), inputs.sources.get("users")
    refuse_unmatched_files(ratings, inputs.catalog, items_name, inputs.customers, users_name)
    split = Split(**source.result(IngestResult).split) if source else _settled_split(context, ratings, ledger)
    for name in config.candidates(ratings.feedback):
        config.plan(split).model(name, ratings).check_data()
    check_source(ratings, config.plan(split), config.similarities)
    same = context.reused("lists")
    servable = copy_serving(same, run) if same else prepare_serving(context, inputs, ratings)

    for part, reuse in run.reuse.items():
        _log.info("%s: %s", part, reuse)
    ids, titles = ratings.items["ids"], ratings.items["titles"]
    run.titles.write_table(pa.table({"item_id": ids, "title": titles}))
    version, rejected = history_of(run), _write_rejects(context, ledger)
    items = int(np.count_nonzero(ratings.item_counts))
    return IngestResult(
        reused_from=source.name if source else None,
        rows=ratings.input_rows,
        rejected=rejected,
        guests=ratings.guest_rows,
        returns=ratings.returns,
        orders=ratings.orders,
        ratings=ratings.count,
        users=ratings.raters,
        items=items,
        unrated_items=int(ratings.catalogue.sum()) - items,
        sparsity=1 - ratings.count / max(ratings.raters * items, 1),
        feedback=version.feedback.kind,
        scale=(version.feedback.low, version.feedback.high),
        has_time=version.has_time,
        blocks=len(ratings.blocks),
        histogram=write_ratings(context, ratings, is_drafted=not source),
        split=split.model_dump(),
        **servable,
    )


def _reuse_blocks(source: Run, run: Run) -> Ratings:
    for part in source.state.children():
        if part.name not in ("models", *SERVING_STATE):
            part.copy_to(run.state / part.name)
    return Ratings.of(run)


def _build_blocks(context: Context, inputs: Inputs, ledger: Ledger, listed_users: pa.Array) -> Ratings:
    lake, run, config, version = context.lake, context.run, context.config, history_of(context.run)
    ratings = build_ratings(
        context.cluster,
        row_sources(lake.history, ledger, version),
        inputs.catalog,
        version.feedback,
        version.has_time,
        config.engine,
        run.state,
        run.work,
        partial(weight_of, settings=config.input),
        listed_users,
        drafter(context),
        max(_expected_users(context, ledger, version), len(listed_users)),
    )
    # Guests' orders are enough for the lists that are not by user.
    if not (ratings.count or (ratings.guest_rows and ratings.orders)):
        raise InputError("no usable ratings are left: all are guests', returned, disliked or weighed 0")
    return with_user_features(ratings, inputs.customers) if inputs.customers else ratings


def _expected_users(context: Context, ledger: Ledger, version: HistoryVersion) -> int:
    """Users are counted only as the blocks are built, so this goes by last night and the largest delivery."""
    profiles = filter(None, (ledger[number].profile for number in version.deliveries))
    last_night = context.previous_run.result(IngestResult).users if context.previous_run else 0
    return int(max([last_night, *(profile.users * profile.scale for profile in profiles)]))


def _settled_split(context: Context, ratings: Ratings, ledger: Ledger) -> Split:
    """Once enough users have come back, `auto` stays at one moment, so a quiet month changes no model."""
    asked = context.config.asked_split
    if asked.method == "auto" and ratings.has_time and ledger.split_method in ("time", "next_day"):
        return asked.model_copy(update={"method": "next_day"})
    split = settle_nightly_method(context.cluster, ratings, asked, context.config.seed)
    if asked.method == "auto" and split.method != ledger.split_method:
        with Ledger.edit(context.lake.history, context.confirm_lease) as settled:
            settled.split_method = split.method
    return split


def _write_rejects(context: Context, ledger: Ledger) -> int:
    version, previous, earlier = history_of(context.run), context.previous_run, None
    # A run without identities is too old for its files of rejects to have today's names.
    if previous and previous.request.identities.fit and history_of(previous).feedback == version.feedback:
        earlier = EarlierRejects(previous.folder / "rejects", history_of(previous).deliveries)
    deliveries, folder = [ledger[number] for number in version.deliveries], context.run.folder / "rejects"
    return write_rejects(context.cluster, context.lake.history, deliveries, version.feedback, folder, earlier)
