"""A model that is broken, or that has become worse than having none."""

from longtail.checks.check import FEWEST, MIN_LIST_SHARE, STANDARD_ERRORS, Limit, Outcome, check, not_made
from longtail.checks.subjects import ServedModel
from longtail.lake.results import ModelDetails

MAX_QUALITY_DROP = Limit(
    "max_quality_drop", 0.2, "How far test NDCG may lie below that of `popular`, as a share of the latter."
)


@check(ServedModel, "fail", is_essential=True)
def model_scores(model: ServedModel) -> Outcome:
    return Outcome(not model.non_finite, f"{model.non_finite:,} scores are not finite")


@check(ServedModel, "fail")
def personal_places(model: ServedModel) -> Outcome:
    if model.earlier_own_places is None or model.earlier_own_places < FEWEST:
        return not_made("the previous run served another model, or had other settings")
    figures = f"it fills {model.own_places:,} places itself, against {model.earlier_own_places:,} before"
    return Outcome(model.own_places >= MIN_LIST_SHARE * min(model.earlier_own_places, model.places), figures)


@check(ServedModel, "fail", MAX_QUALITY_DROP, STANDARD_ERRORS)
def quality(model: ServedModel, max_quality_drop: float, standard_errors: float) -> Outcome:
    """NDCG is compared user by user on one split. That of another week says little about the model."""

    def is_worse(details: ModelDetails) -> bool:
        lead = details.lead_over_popular
        return -lead.mean > max(
            max_quality_drop * (details.ndcg.mean - lead.mean), standard_errors * lead.error
        )

    if not model.details or model.details.ndcg.count < FEWEST:
        return not_made("too few users have a relevant held-out item")
    was_good = model.was_replaced or (model.earlier_details and not is_worse(model.earlier_details))
    if model.is_pinned and not was_good:
        return not_made("whoever names a model in serve.model gets it, until it gets worse than it was")
    ndcg, lead = model.details.ndcg, model.details.lead_over_popular
    figures = (
        f"test NDCG {ndcg.mean:.4f} against {ndcg.mean - lead.mean:.4f} for popular, "
        f"on the same {ndcg.count:,} users (standard error {lead.error:.4f})"
    )
    return Outcome(not is_worse(model.details), figures)
