"""Each item's similar items, as in the table `similar_items`, under a list's own settings."""

from typing import Literal

from longtail.outputs.kinds.base import ShapedKind
from longtail.outputs.kinds.context import ListContext
from longtail.outputs.output import SIMILAR_ITEMS, Output
from longtail.outputs.settings import ShapedSettings
from longtail.outputs.similar_items import store_similar_items


class SimilarSettings(ShapedSettings):
    """Each item's similar items, found as `[similarities]` says."""

    kind: Literal["similar"] = "similar"


class Similar(ShapedKind):
    settings: SimilarSettings

    @property
    def output(self) -> Output:
        return self.table_like(SIMILAR_ITEMS)

    def write(self, context: ListContext) -> None:
        settings, folder = context.config.similarities, self.output.folder(context.run)
        cut = self.cut(context)
        store_similar_items(
            context.cluster, context.ratings, context.plan, settings, context.rules, folder, cut
        )
