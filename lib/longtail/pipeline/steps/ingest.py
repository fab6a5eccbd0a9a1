"""The ingest step turns a version of the history into blocks, rules and the table `ratings`."""

from __future__ import annotations

from functools import partial

import numpy as np
import pyarrow as pa

from longtail.arrays import one_chunk
from longtail.compute.cluster import Sums
from longtail.dataset.build_blocks import build_ratings
from longtail.dataset.ratings import Ratings
from longtail.dataset.sources import row_sources
from longtail.dataset.splits import Split, settle_method
from longtail.dataset.user_rows import knows_all, with_user_features
from longtail.errors import InputError
from longtail.history.forgotten import without_ids
from longtail.history.ledger import Ledger
from longtail.history.rejects import EarlierRejects, write_rejects
from longtail.kernels.merge import NO_TIME
from longtail.lake.location import Location
from longtail.lake.results import IngestResult
from longtail.lake.runs import Run
from longtail.outputs.catalogue import delisted
from longtail.outputs.scope import store_scopes
from longtail.outputs.similar_items import check_source
from longtail.outputs.tables import named
from longtail.pipeline.context import Context, history_of
from longtail.pipeline.inputs import Inputs
from longtail.readers.infer.values import weight_of
from longtail.readers.items import refuse_unmatched

_HISTOGRAM_BINS = 201
_NOT_BLOCKS = ("models", "rules.arrow", "excluded", "lists", "serve")


def ingest(context: Context, inputs: Inputs) -> IngestResult:
    lake, run, config = context.lake, context.run, context.config
    for folder in (run.state, run.work):
        folder.delete()
    listed_users = without_ids(inputs.listed_users, lake.forgotten())
    twin = context.run_with_same("fit", "train") or context.run_with_same("fit", "ingest")
    if twin and knows_all(Ratings.open(twin.state, twin.work), listed_users):
        ratings = _reuse_blocks(twin, run)
    else:
        twin, ratings = None, _build_blocks(context, inputs, listed_users)
    _check_ids_match(ratings, inputs)
    ledger = Ledger.load(lake.history)
    split = Split(**twin.result(IngestResult).split) if twin else _settled_split(context, ratings, ledger)
    for name in config.candidates(ratings.feedback):
        config.plan(split).model(name, ratings).check_data()
    check_source(ratings, config.plan(split), config.similarities)
    for name, settings in config.lists.items():
        if settings.control_share and settings.control_model not in config.candidates(ratings.feedback):
            raise InputError(f"lists.{name}.control_model: add {settings.control_model} to train.models")
    store_scopes(
        ratings, config.lists, *(file.table if file else None for file in (inputs.catalog, inputs.customers))
    )
    servable = inputs.rules.store(ratings, delisted(lake, ratings))

    ids, titles = ratings.items["ids"], ratings.items["titles"]
    (run.folder / "titles.parquet").write_table(pa.table({"item_id": ids, "title": titles}))
    version, rejected = history_of(run), _write_rejects(context, ledger)
    totals = _write_ratings(context, ratings)
    items, bins = int(np.count_nonzero(ratings.item_counts)), np.flatnonzero(totals["counts"])
    return IngestResult(
        reused_from=twin.name if twin else None,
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
        histogram=[
            (float(f"{totals['values'][b] / totals['counts'][b]:.4g}"), int(totals["counts"][b]))
            for b in bins
        ],
        split=split.model_dump(),
        servable_items=servable,
        blocked_items=len(inputs.rules.blocked),
        exclusions=len(inputs.rules.exclusions),
    )


def _reuse_blocks(twin: Run, run: Run) -> Ratings:
    for part in twin.state.children():
        if part.name not in _NOT_BLOCKS:
            part.copy_to(run.state / part.name)
    return Ratings.open(run.state, run.work)


def _build_blocks(context: Context, inputs: Inputs, listed_users: pa.Array) -> Ratings:
    lake, run, config, version = context.lake, context.run, context.config, history_of(context.run)
    ratings = build_ratings(
        context.cluster,
        row_sources(lake.history, Ledger.load(lake.history), version),
        inputs.catalog,
        version.feedback,
        version.has_time,
        config.engine,
        run.state,
        run.work,
        partial(weight_of, settings=config.input),
        listed_users,
    )
    if not ratings.count:
        raise InputError("no usable ratings are left: all are guests', returned, disliked or weighed 0")
    return with_user_features(ratings, inputs.customers) if inputs.customers else ratings


def _check_ids_match(ratings: Ratings, inputs: Inputs) -> None:
    if inputs.catalog and inputs.items:
        rated = ratings.items["ids"].filter(ratings.item_counts > 0)
        refuse_unmatched(inputs.items, one_chunk(inputs.catalog.table["item_id"]), rated, "item")
    if inputs.customers and inputs.users:
        # Users lie in hash order, so one block is a fair sample.
        rated = ratings.user_ids.read(0)["ids"].filter(
            ratings.stored("user").read(0, ["counts"])["counts"] > 0
        )
        refuse_unmatched(inputs.users, one_chunk(inputs.customers.table["user_id"]), rated, "user")


def _settled_split(context: Context, ratings: Ratings, ledger: Ledger) -> Split:
    """`auto` is decided once for a lake, or the quality of one night could not be compared with the next."""
    asked = context.config.asked_split
    is_usable = ledger.split_method and (ledger.split_method == "random") != ratings.has_time
    if asked.method == "auto" and is_usable:
        return asked.model_copy(update={"method": ledger.split_method})
    split = settle_method(context.cluster, ratings, asked, context.config.seed)
    if asked.method == "auto":
        ledger.split_method = split.method
        context.confirm_lease()
        ledger.save(context.lake.history)
    return split


def _write_rejects(context: Context, ledger: Ledger) -> int:
    version, before, earlier = history_of(context.run), context.previous_run, None
    # Format 1, whose runs have no identities, named its files of rejects in another way.
    if before and before.request.identities and history_of(before).feedback == version.feedback:
        earlier = EarlierRejects(before.folder / "rejects", history_of(before).deliveries)
    deliveries, folder = [ledger[number] for number in version.deliveries], context.run.folder / "rejects"
    return write_rejects(context.cluster, context.lake.history, deliveries, version.feedback, folder, earlier)


def _write_ratings(context: Context, ratings: Ratings) -> Sums:
    """Write `LAKE/ratings`, unless the run is a backfill. Return the sums of a histogram of the values."""
    is_backfill = any(other.order[0] > context.run.order[0] for other in context.lake.runs())
    table = None if is_backfill else context.lake.root / "ratings"
    totals: Sums = context.cluster.total(
        "Writing ratings", partial(_describe, ratings, table), ratings.blocks
    )
    for stale in table.children()[len(ratings.blocks) :] if table else ():
        stale.delete()
    return totals


def _describe(ratings: Ratings, table: Location | None, block: int) -> Sums:
    users, feedback = ratings.users(block), ratings.feedback
    values = users.rows.values
    if table:
        columns = {
            "user_id": named(users.rows.owners(), ratings.user_ids.read(block)["ids"]),
            "item_id": named(users.rows.indices, ratings.items["ids"]),
            "rating": values,
            "timestamp": pa.array(users.times, pa.timestamp("ms", "UTC"), mask=users.times == NO_TIME),
        }
        (table / f"part-{block:05}.parquet").write_table(pa.table(columns), plain=["timestamp"])
    places = (values - feedback.low) / feedback.span * 180 if feedback.explicit else feedback.level(values)
    bins = np.clip(places + 0.5, 0, _HISTOGRAM_BINS - 1).astype(np.intp)
    return Sums(
        counts=np.bincount(bins, minlength=_HISTOGRAM_BINS), values=np.bincount(bins, values, _HISTOGRAM_BINS)
    )
