"""Each item's similar items, as in the table `similar_items`, under a list's own settings."""

from typing import Literal

from longtail.outputs.kinds.base import ListKind
from longtail.outputs.kinds.context import ListContext
from longtail.outputs.output import SIMILAR_ITEMS, Output
from longtail.outputs.settings import ListSettings
from longtail.outputs.similar_items import store_similar_items


class SimilarSettings(ListSettings):
    """Each item's similar items, found as `[similarities]` says."""

    kind: Literal["similar"] = "similar"


class Similar(ListKind):
    settings: SimilarSettings

    @property
    def output(self) -> Output:
        return self.table_like(SIMILAR_ITEMS)

    def write(self, context: ListContext) -> None:
        similarities = context.config.similarities.model_copy(update={"k": self.settings.n})
        rules, folder = self.rules_for_anyone(context), self.output.folder(context.run)
        store_similar_items(context.cluster, context.ratings, context.plan, similarities, rules, folder)
