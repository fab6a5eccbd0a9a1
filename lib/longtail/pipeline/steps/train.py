"""The train step fits every candidate model on all the ratings."""

from dataclasses import replace

from longtail.lake.results import TrainResult
from longtail.models.base import fit_models
from longtail.models.content.lookalike import Lookalike
from longtail.pipeline.context import Context


def train(context: Context) -> TrainResult:
    ratings, plan = context.ratings, replace(context.plan, relearn=not context.reused("comparison"))
    folder, source = ratings.folder / plan.model_dir, context.reused("fit")
    source = source if source and source.step("train") else None
    if source:
        for model in (source.state / plan.model_dir).children():
            # The facts mark a model as fitted, so a killed copy must not leave them without the rest.
            for part in sorted(model.children(), key=lambda part: part.name == "model.json"):
                part.copy_to(folder / model.name / part.name)
    models = plan.models(context.cluster, context.config.candidates(ratings.feedback), ratings)
    fit_models(context.cluster, [*models, *Lookalike.to_fit(ratings, plan)])
    fitted = [plan.model(model.name, ratings) for model in folder.children()]
    facts = {model.name: dict(model.facts) for model in fitted if model.fitted}
    return TrainResult(models=facts, reused_from=source.name if source else None)
