"""The evaluate step chooses the model on validation data, and reports on separate test data.

On the next day, those are the two halves of the users who came, so one fit serves both. Any other split holds
out twice, and each model is fitted twice.
"""

from __future__ import annotations

from longtail.dataset.splits import held_out_counts, hold_out, sample_users, settle_nightly_method
from longtail.dataset.timeline import newest_time
from longtail.evaluation.choice import ranked
from longtail.evaluation.metrics import measure, ndcg
from longtail.evaluation.plain_rule import PlainRule, plain_rules
from longtail.evaluation.predictions import Predictions, predict_held_out
from longtail.evaluation.results import all_metrics, details
from longtail.lake.results import EvaluateResult, PlainRuleResult, SplitSizes
from longtail.models.base import fit_models
from longtail.pipeline.context import Context, history_of
from longtail.times import DAY


def evaluate(context: Context) -> EvaluateResult:
    if source := context.reused("comparison"):
        result = source.result(EvaluateResult).model_copy(update={"reused_from": source.name})
    else:
        result = _compare_models(context)
    metrics = {"models": result.test, "served": result.served, "measured": str(result.measured)}
    baseline = {"plain_rule": result.plain_rule.metrics} if result.plain_rule else {}
    (context.run.folder / "metrics.json").write_json(metrics | baseline)
    return result


def _compare_models(context: Context) -> EvaluateResult:
    cluster, config, plan, ratings = context.cluster, context.config, context.plan, context.ratings
    sample = sample_users(cluster, ratings, config.asked_split, config.engine)
    split = settle_nightly_method(cluster, sample, config.asked_split, config.seed)
    split = split.model_copy(update={"repeats": config.rules.repeats})
    before_test = hold_out(cluster, sample, split, config.seed)
    by_halves = split.method == "next_day"
    before_validation = before_test if by_halves else hold_out(cluster, before_test, split, config.seed)
    names = config.candidates(ratings.feedback)
    to_test = [plan.model(name, before_test) for name in names]
    to_choose = to_test if by_halves else [plan.model(name, before_validation) for name in names]
    fit_models(cluster, [*to_choose, *to_test])
    # What is popular lately has a meaning only at a moment.
    rules = plain_rules(cluster, before_test, plan) if split.is_at_one_moment else []
    models = list(dict.fromkeys([*to_choose, *to_test, *rules]))
    settings = config.evaluation.model_copy(
        update={"max_users": config.evaluation.max_users * (1 + by_halves)}
    )
    found = dict(zip(models, predict_held_out(cluster, models, split, config.serve, settings), strict=True))
    chosen_on = {model: found[model].half(0) if by_halves else found[model] for model in to_choose}
    if by_halves:
        found = {model: predictions.half(1) for model, predictions in found.items()}
        sizes = held_out_counts(before_test).tolist()
    else:
        sizes = [int(held_out_counts(train).sum()) for train in (before_validation, before_test)]
    validation = {model.name: measure(predictions) for model, predictions in chosen_on.items()}
    test = {model.name: found[model] for model in to_test}
    rule = max(rules, key=lambda rule: ndcg(found[rule]).sum(), default=None)
    ranking = ranked({model: ndcg(predictions) for model, predictions in chosen_on.items()})
    raters = [model.name for model in to_choose if model.rates]
    return EvaluateResult(
        served=config.serve.model or ranking[0],
        ranking=ranking,
        rater=min(raters, key=lambda name: validation[name].get("rmse", 0), default=None),
        k=config.evaluation.k,
        method=split.method,
        days=-((rule.now - newest_time(cluster, sample)) // DAY) if rule else None,
        ratings=SplitSizes(train=before_validation.count, validation=sizes[0], test=sizes[1]),
        validation=validation,
        test=all_metrics(cluster, test),
        details={
            name: details(own, test["popular"], found[rule] if rule else None) for name, own in test.items()
        },
        plain_rule=_result_of(rule, found[rule], test["popular"]) if rule else None,
        measured=context.run.date,
        deliveries=history_of(context.run).deliveries,
    )


def _result_of(rule: PlainRule, predictions: Predictions, popular: Predictions) -> PlainRuleResult:
    return PlainRuleResult(
        half_life_days=rule.half_life,
        metrics=measure(predictions),
        details=details(predictions, popular),
    )
