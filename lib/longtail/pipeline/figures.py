"""Collecting the figures by which the gate compares a run with the recent good ones."""

from __future__ import annotations

from longtail.config import stored_config
from longtail.evaluation.gate import Figures
from longtail.history.ledger import Cause, Ledger
from longtail.lake.results import EvaluateResult, IngestResult, OutputSize, RecommendResult
from longtail.lake.runs import Run
from longtail.outputs.named import named_lists
from longtail.outputs.output import outputs_of
from longtail.outputs.sizes import measure_output
from longtail.pipeline.context import Context, deliveries_of


def collect_figures(context: Context) -> tuple[Figures, list[Figures], bool]:
    """Return the figures of the run and of the recent good runs, and whether the user changed the ledger.

    The recent runs end with one that was forced or deliberate, since it set a new normal.
    """
    run, live = context.run, context.previous_run
    live_outputs = outputs_of(live) if live else []
    measured = {
        output.name: measure_output(context.cluster, output, run, live if output in live_outputs else None)
        for output in outputs_of(run)
    }
    restless = {named.name for named in named_lists(context.config.lists) if named.is_restless}
    sizes = {name: size for name, (size, _) in measured.items()}
    own = _figures(run, sizes | {name: sizes[name].model_copy(update={"changed": None}) for name in restless})
    ledger = Ledger.load(context.lake.history)
    is_deliberate = any(
        ledger[number].cause is Cause.BY_HAND for number in deliveries_of(run) ^ deliveries_of(live)
    )
    recent = []
    for earlier in [] if is_deliberate else context.previous_runs:
        decision = earlier.decision
        if earlier == live:
            # Its files say what is left after `forget`, and its manifest how much it had changed.
            changes = {name: size.changed for name, size in decision.sizes.items()}
            sizes = {
                name: size.model_copy(update={"changed": changes.get(name)})
                for name, (_, size) in measured.items()
                if size
            }
        else:
            sizes = {} if earlier.erased.users else decision.sizes
        recent.append(_figures(earlier, sizes))
        if decision.forced or decision.deliberate:
            break
    return own, recent, is_deliberate


def _figures(run: Run, sizes: dict[str, OutputSize]) -> Figures:
    data, evaluation, lists = (
        run.result(IngestResult),
        run.result(EvaluateResult),
        run.result(RecommendResult),
    )
    request, erased, quality = run.request, run.erased, evaluation.details[lists.served]
    config, users_left = stored_config(request.config), 1 - erased.users / max(lists.users, 1)
    return Figures(
        served=lists.served,
        pinned=config.serve.model is not None,
        ratings=round(data.ratings * (1 - erased.share)),
        sizes=sizes,
        personal_places=round(lists.model_rows * users_left) if lists.personal else None,
        non_finite=lists.non_finite,
        servable_items=data.servable_items,
        blocked_items=data.blocked_items,
        exclusions=data.exclusions,
        ndcg=quality.ndcg,
        lead_over_popular=quality.lead_over_popular,
        is_measured=evaluation.reused_from is None
        or evaluation.deliveries == tuple(sorted(deliveries_of(run))),
        data_settings=(config.history, config.input.events),
        # A block list that is exported under a new name each night is still the same rule.
        rule_settings=(
            config.rules.model_dump(exclude={"blocked", "exclusions"}),
            (bool(config.rules.blocked), bool(config.rules.exclusions)),
            config.serve.n,
        ),
        model_settings=(config.seed, config.train, config.models, config.serve, config.similarities),
        list_settings={"similar_items": config.similarities, **config.lists},
        protocol=(evaluation.k, data.split, config.rules.repeats),
    )
