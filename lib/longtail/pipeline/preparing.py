"""Storing the rules and the lists' conditions with a run, while the items and users files are at hand."""

from typing import Any

from longtail.dataset.ratings import Ratings
from longtail.outputs.catalogue import delisted
from longtail.outputs.named import prepare_lists
from longtail.pipeline.context import Context
from longtail.pipeline.inputs import Inputs


def prepare_serving(context: Context, inputs: Inputs, ratings: Ratings) -> dict[str, Any]:
    """Return the fields of `IngestResult` that say what may be served."""
    config, rules = context.config, inputs.rules
    catalog, customers = (file.table if file else None for file in (inputs.catalog, inputs.customers))
    prepare_lists(ratings, config.lists, catalog, customers, config.candidates(ratings.feedback))
    return {
        "servable_items": rules.store(ratings, delisted(context.lake, ratings)),
        "blocked_items": len(rules.blocked),
        "exclusions": len(rules.exclusions),
    }
