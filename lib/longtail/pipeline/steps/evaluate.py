"""The evaluate step chooses the model on validation data, and reports on separate test data.

On the next day, those are two parts of the users who came, so one fit serves both. Any other split holds
out twice, and each model is fitted twice.
"""

from __future__ import annotations

from typing import NamedTuple

from longtail.dataset.ratings import Ratings
from longtail.dataset.splits import (
    USERS_PER_TESTER,
    Split,
    held_out_counts,
    hold_out,
    sample_users,
    settle_nightly_method,
)
from longtail.dataset.timeline import newest_time
from longtail.evaluation.choice import ranked
from longtail.evaluation.metrics import measure, ndcg
from longtail.evaluation.plain_rule import PlainRule, plain_rules
from longtail.evaluation.predictions import Predictions, predict_held_out
from longtail.evaluation.results import all_metrics, details
from longtail.lake.results import EvaluateResult, PlainRuleResult, SplitSizes
from longtail.models.base import Model, fit_models
from longtail.pipeline.context import Context, history_of
from longtail.times import DAY


class _Trial(NamedTuple):
    validation: dict[Model, Predictions]
    test: dict[Model, Predictions]
    """The plain rules are among these."""
    sizes: SplitSizes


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
    cluster, config, ratings = context.cluster, context.config, context.ratings
    sample = sample_users(cluster, ratings, config.asked_split, config.engine)
    split = settle_nightly_method(cluster, sample, config.asked_split, config.seed)
    split = split.model_copy(update={"repeats": config.rules.repeats})
    before_test = hold_out(cluster, sample, split, config.seed)
    if split.method == "next_day":
        trial = _by_users(context, before_test, split)
    else:
        trial = _by_two_splits(context, before_test, split)
    validation = {model.name: measure(predictions) for model, predictions in trial.validation.items()}
    test = {model.name: trial.test[model] for model in trial.test if not isinstance(model, PlainRule)}
    rules = [model for model in trial.test if isinstance(model, PlainRule)]
    rule = max(rules, key=lambda rule: ndcg(trial.test[rule]).sum(), default=None)
    ranking = ranked({model: ndcg(predictions) for model, predictions in trial.validation.items()})
    raters = [model.name for model in trial.validation if model.rates]
    return EvaluateResult(
        served=config.serve.model or ranking[0],
        ranking=ranking,
        rater=min(raters, key=lambda name: validation[name].get("rmse", 0), default=None),
        k=config.evaluation.k,
        method=split.method,
        days=-((rule.now - newest_time(cluster, sample)) // DAY) if rule else None,
        ratings=trial.sizes,
        validation=validation,
        test=all_metrics(cluster, test),
        details={
            name: details(own, test["popular"], trial.test[rule] if rule else None)
            for name, own in test.items()
        },
        plain_rule=_result_of(rule, trial.test[rule], test["popular"]) if rule else None,
        measured=context.run.date,
        deliveries=history_of(context.run).deliveries,
    )


def _by_users(context: Context, train: Ratings, split: Split) -> _Trial:
    found = _predictions(context, [train], split, int(USERS_PER_TESTER * context.config.evaluation.max_users))
    validation, test = held_out_counts(train).tolist()
    return _Trial(
        {model: own.part(testers=False) for model, own in found.items() if not isinstance(model, PlainRule)},
        {model: own.part(testers=True) for model, own in found.items()},
        SplitSizes(train=train.count, validation=validation, test=test),
    )


def _by_two_splits(context: Context, before_test: Ratings, split: Split) -> _Trial:
    trains = [hold_out(context.cluster, before_test, split, context.config.seed), before_test]
    found = _predictions(context, trains, split, context.config.evaluation.max_users)
    validation, test = (int(held_out_counts(train).sum()) for train in trains)
    return _Trial(
        {model: own for model, own in found.items() if model.ratings is not before_test},
        {model: own for model, own in found.items() if model.ratings is before_test},
        SplitSizes(train=trains[0].count, validation=validation, test=test),
    )


def _predictions(
    context: Context, trains: list[Ratings], split: Split, users: int
) -> dict[Model, Predictions]:
    """Fit every candidate on each of the ratings, and run them and the last one's plain rules."""
    cluster, config, plan = context.cluster, context.config, context.plan
    names = config.candidates(context.ratings.feedback)
    models = [model for train in trains for model in plan.models(cluster, names, train)]
    fit_models(cluster, models)
    # What is popular lately has a meaning only at a moment.
    models += plain_rules(cluster, trains[-1], plan) if split.is_at_one_moment else []
    settings = config.evaluation.model_copy(update={"max_users": users})
    return dict(zip(models, predict_held_out(cluster, models, split, config.serve, settings), strict=True))


def _result_of(rule: PlainRule, predictions: Predictions, popular: Predictions) -> PlainRuleResult:
    return PlainRuleResult(
        half_life_days=rule.half_life,
        metrics=measure(predictions),
        details=details(predictions, popular),
    )
