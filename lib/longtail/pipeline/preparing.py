"""Storing the rules and the lists' conditions with a run, while the items and users files are at hand."""

from typing import Any

from longtail.dataset.ratings import Ratings
from longtail.lake.results import IngestResult
from longtail.outputs.catalogue import delisted, measure_unlisted
from longtail.outputs.cells import Cells
from longtail.outputs.named import prepare_lists
from longtail.pipeline.context import Context
from longtail.pipeline.inputs import Inputs


def prepare_serving(context: Context, inputs: Inputs, ratings: Ratings) -> dict[str, Any]:
    """Return the fields of `IngestResult` that say what may be served."""
    config, rules, previous = context.config, inputs.rules, context.previous_run
    counts: dict[str, Any] = {"blocked_items": len(rules.blocked), "exclusions": len(rules.exclusions)}
    if rules.listed is not None:
        is_first_time = (
            previous.result(IngestResult).unlisted_share is None
            if previous
            else not context.lake.pointed_at()
        )
        unlisted = measure_unlisted(context.cluster, ratings, config.rules, is_first_time)
        counts["unlisted_items"], counts["unlisted_share"] = unlisted
    if config.lists:
        catalog, customers = (file.table if file else None for file in (inputs.catalog, inputs.customers))
        cells = Cells.by_number(context.cluster, ratings, catalog, customers, context.run.date)
        before = previous.request.config.get("lists", {}) if previous else {}
        proven = [name for name, table in config.storable()["lists"].items() if before.get(name) == table]
        prepare_lists(ratings, config.lists, cells, config.candidates(ratings.feedback), proven)
    return counts | {"servable_items": rules.store(ratings, delisted(context.lake, ratings))}
