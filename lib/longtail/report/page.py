"""A run's report.html: one file that needs no network and no script."""

import re

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from longtail.evaluation.backtest import Backtest
from longtail.evaluation.estimates import Interval
from longtail.evaluation.metrics import HEAD_SHARE
from longtail.evaluation.outcomes import outcomes_up_to
from longtail.lake.results import EvaluateResult, IngestResult, Manifest, RecommendResult, TrainResult
from longtail.lake.runs import Lake, Run
from longtail.outputs.lookup import Lookup
from longtail.report.changes import changes
from longtail.report.samples import other_lists, sample_users
from longtail.report.scores import baseline_of, metric_groups, standings
from longtail.report.track_record import POOLED_NIGHTS, track_records
from longtail.report.trend import trend

_OUTCOME_NIGHTS = 90


def write_report(lake: Lake, run: Run, manifest: Manifest) -> None:
    """The manifest is passed in, as it is stored only after the report."""
    lookup, evaluation = Lookup(run), run.result(EvaluateResult)
    counts = np.sort(lookup.ratings.item_counts[lookup.ratings.catalogue])[::-1]
    head, outcomes = int(np.ceil(HEAD_SHARE * len(counts))), outcomes_up_to(lake, run, _OUTCOME_NIGHTS)
    baseline, baseline_details = baseline_of(evaluation)
    page = _render(
        "page.html",
        manifest=manifest,
        served=manifest.served,
        data=run.result(IngestResult),
        fitted=run.result(TrainResult).models,
        evaluation=evaluation,
        lists=run.result(RecommendResult),
        erased=run.erased,
        outcomes=outcomes[-POOLED_NIGHTS:],
        records=track_records(outcomes),
        changes=changes(lake, lookup, manifest),
        samples=sample_users(lookup),
        other_lists=other_lists(lookup),
        item_counts=counts,
        head=head,
        head_ratings=int(counts[:head].sum()) / max(int(counts.sum()), 1),
        baseline=baseline,
        details=evaluation.details | {baseline: baseline_details},
        standings=standings(evaluation),
        nights=trend(lake, run, manifest),
        metric_groups=metric_groups,
    )
    (run.folder / "report.html").write_bytes(page.encode())


def backtest_page(result: Backtest, against: str) -> str:
    return _render("backtest.html", result=result, against=against)


def _render(template: str, **values: object) -> str:
    # Matplotlib is slow to import, and every step and some Spark tasks import this module.
    from longtail.report import charts

    templates = Environment(
        loader=PackageLoader("longtail.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "count": "{:,}".format,
        "money": "{:,.0f}".format,
        "score": "{:.4f}".format,
        "share": "{:.1%}".format,
        # A report gets passed around, and the folder of a checked file tells its readers nothing.
        "without_folder": lambda label: re.sub(r"^(delivery \d+ \()?.*/", r"\1", label),
    }
    templates.globals |= {"charts": charts, "interval": Interval.of}
    return templates.get_template(template).render(**values)
