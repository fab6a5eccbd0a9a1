"""Checking each list. One that fails keeps its last good rows, and the others go live."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace

from longtail.checks.registry import judge
from longtail.checks.subjects import MadeList
from longtail.lake.results import Finding, IngestResult, OutputSize, RecommendResult
from longtail.lake.runs import Run
from longtail.outputs.named import named_lists, stored_conditions
from longtail.outputs.output import RECOMMENDATIONS, Output, outputs_of, recorded_rows
from longtail.outputs.refilter import refilter
from longtail.outputs.rules import GivenRules, Rules
from longtail.outputs.sizes import measure_output
from longtail.pipeline.context import Context
from longtail.pipeline.previous import Previous
from longtail.pipeline.rule_files import BAN_ROLES, Role, given_rules, kept_table
from longtail.pipeline.tolerance import tolerating

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ListReview:
    output: Output
    findings: list[Finding]
    size: OutputSize
    """The size of what goes live."""
    kept_from: str | None = None
    """The run that made the rows which stand in for tonight's."""
    is_overridden: bool = False

    @property
    def reason(self) -> str:
        return "; ".join(finding.line for finding in self.findings if finding.failed)

    @property
    def is_missing(self) -> bool:
        """Return whether it failed, and no earlier rows could stand in."""
        return bool(self.reason) and not self.kept_from


def review_list(context: Context, output: Output, previous: Previous | None) -> ListReview:
    made = _subject(context, output, previous)
    review = ListReview(output, judge(made, context.config.gate), made.size)
    if not review.reason:
        return review
    is_usable = not (made.error or made.size.non_finite)
    if is_usable and context.command.overrides(output.name):
        _log.warning("%s goes live, as you asked. %s", output.name, review.reason)
        return replace(review, findings=[found.excused() for found in review.findings], is_overridden=True)
    _note_failure(context, output, "; ".join(found.figures for found in review.findings if found.failed))
    source = _keep_last_good_rows(context, output)
    return replace(
        review,
        size=measure_output(context.cluster, output, context.run, None)[0],
        kept_from=source.decision.kept_lists.get(output.name, source.name) if source else None,
    )


def _subject(context: Context, output: Output, previous: Previous | None) -> MadeList:
    run, cluster = context.run, context.cluster
    named = next((one for one in named_lists(context.config.lists) if output in one.outputs), None)
    list_name = named.name if named else output.name
    errors = run.result(RecommendResult).failed_lists
    if error := errors.get(output.name) or errors.get(list_name):
        return MadeList(output.name, OutputSize(lists=0, places=0, items=0), error, None)
    size = earlier = None
    if previous:
        with tolerating(f"{output.name} was not compared with run {previous.run.name}"):
            if output in outputs_of(previous.run):
                size, earlier = measure_output(cluster, output, run, previous.run)
    settings = run.request.config["lists"].get(list_name)
    is_comparable = previous and previous.is_comparable and previous.list_settings.get(list_name) == settings
    return MadeList(
        name=output.name,
        size=size or measure_output(cluster, output, run, None)[0],
        error=None,
        earlier=earlier if is_comparable else None,
        share_left=previous.share_left if previous else 1,
        is_conditional=bool(settings and (settings.get("where") or settings.get("only"))),
        is_restless=bool(named and named.is_restless),
        unlisted_share=run.result(IngestResult).unlisted_share if output == RECOMMENDATIONS else None,
    )


def _note_failure(context: Context, output: Output, reason: str) -> None:
    """A gate that is killed while it copies rows must not take half of them for tonight's list."""
    lists = context.run.result(RecommendResult)
    context.confirm_lease()
    failed_lists = lists.failed_lists | {output.name: reason}
    context.run.finish_step(lists.model_copy(update={"failed_lists": failed_lists}))


def _keep_last_good_rows(context: Context, output: Output) -> Run | None:
    """Copy the newest whole version of the list under today's rules, and return its run."""
    for source in context.previous_runs:
        with tolerating(f"Run {source.name} could not stand in for {output.name}"):
            if output in outputs_of(source):
                rows = output.count_rows(source)
                if rows == recorded_rows(source).get(output.name, rows):
                    rules = _todays_rules(context), stored_conditions(context.run)
                    refilter(context.cluster, source, context.run, [output], *rules)
                    return source
    if output != RECOMMENDATIONS:
        output.folder(context.run).delete()
        output.file(context.run, 0).write_table(output.schema.empty_table())
    return None


def _todays_rules(context: Context) -> GivenRules:
    """The gate may run where the rules' files cannot be read, so it goes by the run's own copies."""
    run, ratings, settings = context.run, context.ratings, context.config.rules
    roles: tuple[Role, ...] = ("items", *BAN_ROLES)
    tables = {role: table for role in roles if (table := kept_table(run, role)) is not None}
    servable = ratings.items["ids"].filter(Rules.load(ratings, settings).allowed)
    return replace(given_rules(settings, tables), listed=servable)
