"""The evaluate step chooses the model on a validation split, and reports on a separate test split."""

from __future__ import annotations

from longtail.dataset.splits import hold_out, sample_users
from longtail.evaluation.metrics import measure
from longtail.evaluation.predictions import predict_held_out
from longtail.evaluation.results import all_metrics, details
from longtail.lake.results import EvaluateResult, ModelDetails, SplitSizes
from longtail.models.base import fit_models
from longtail.pipeline.context import Context, history_of


def evaluate(context: Context) -> EvaluateResult:
    if source := context.reused("comparison"):
        result = source.result(EvaluateResult).model_copy(update={"reused_from": source.name})
    else:
        result = _compare_models(context)
    metrics = {"models": result.test, "served": result.served, "measured": str(result.measured)}
    (context.run.folder / "metrics.json").write_json(metrics)
    return result


def _compare_models(context: Context) -> EvaluateResult:
    cluster, config, plan, ratings = context.cluster, context.config, context.plan, context.ratings
    split = context.split.model_copy(update={"repeats": config.rules.repeats})
    sample = sample_users(cluster, ratings, split, config.engine)
    before_test = hold_out(cluster, sample, split, config.seed)
    before_validation = hold_out(cluster, before_test, split, config.seed)
    names = config.candidates(ratings.feedback)
    models = [plan.model(name, train) for train in (before_validation, before_test) for name in names]
    fit_models(cluster, models)
    predictions = predict_held_out(cluster, models, split, config.serve, config.evaluation)
    validation = {name: measure(one) for name, one in zip(names, predictions, strict=False)}
    test = dict(zip(names, predictions[len(names) :], strict=True))

    ndcg = f"ndcg@{config.evaluation.k}"
    # With too little data every score is equal. Then the model named last, the most refined, serves.
    served = config.serve.model or max(reversed(names), key=lambda name: validation[name].get(ndcg, 0))
    raters = [model.name for model in models if model.rates]
    return EvaluateResult(
        served=served,
        rater=min(raters, key=lambda name: validation[name].get("rmse", 0), default=None),
        k=config.evaluation.k,
        ratings=SplitSizes(
            train=before_validation.count,
            validation=before_test.count - before_validation.count,
            test=sample.count - before_test.count,
        ),
        validation=validation,
        test=all_metrics(cluster, test),
        details={
            name: ModelDetails.model_validate(details(one, test["popular"])) for name, one in test.items()
        },
        measured=context.run.date,
        deliveries=history_of(context.run).deliveries,
    )
