"""The similarities step writes the table `similar_items`."""

from longtail.lake.results import SimilaritiesResult
from longtail.outputs.output import SIMILAR_ITEMS
from longtail.outputs.rules import Rules
from longtail.outputs.similar_items import store_similar_items
from longtail.pipeline.context import Context


def similarities(context: Context) -> SimilaritiesResult:
    if source := context.reused("similarities"):
        SIMILAR_ITEMS.folder(source).copy_to(SIMILAR_ITEMS.folder(context.run))
        return SimilaritiesResult(rows=source.result(SimilaritiesResult).rows, reused_from=source.name)
    return find_similar_items(context)


def find_similar_items(context: Context) -> SimilaritiesResult:
    config, ratings = context.config, context.ratings
    rules, folder = Rules.load(ratings, config.rules), SIMILAR_ITEMS.folder(context.run)
    rows = store_similar_items(context.cluster, ratings, context.plan, config.similarities, rules, folder)
    return SimilaritiesResult(rows=rows)
