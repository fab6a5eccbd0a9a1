"""Settling once what the values of a lake mean."""

from collections.abc import Sequence

from longtail.errors import InputError
from longtail.feedback import Feedback
from longtail.history.ledger import Delivery, Ledger
from longtail.readers.infer.scale import Evidence, decide_feedback
from longtail.readers.settings import InputSettings

_DECIDING_SETTINGS = {"feedback", "scale", "unrated", "zero_unrated"}
# Fewer rows may not show the whole scale yet.
_ENOUGH_ROWS = 200


def settle_feedback(ledger: Ledger, new: Sequence[Delivery], settings: InputSettings) -> Feedback:
    """Return the lake's feedback. It is decided again only if the user states another, or it was a guess."""
    asked = settings.model_dump(mode="json", include=_DECIDING_SETTINGS, exclude_defaults=True)
    accepted = ledger.in_state("accepted")
    stated_before = ledger.feedback_settings
    if ledger.feedback and accepted and stated_before is not None and stated_before | asked == stated_before:
        _check_kind(ledger.feedback, new, "feedback" in stated_before)
        return ledger.feedback
    kept = [] if settings.history == "replace" and new else [*accepted, *ledger.in_state("waiting")]
    files = [file for delivery in (*kept, *new) for file in delivery.files if file.tallies]
    if not files:
        return ledger.feedback or Feedback("implicit", 1.0, 1.0)
    evidence = [Evidence(file.name, file.meaning, file.tallies) for file in files]  # type: ignore[arg-type]
    feedback = decide_feedback(evidence, settings)
    rows = sum(tally.rows for file in files for tally in file.tallies)
    is_sure = rows >= _ENOUGH_ROWS and (feedback.low < feedback.high or not feedback.explicit)
    ledger.feedback_settings = asked if is_sure else None
    return feedback


def _check_kind(feedback: Feedback, new: Sequence[Delivery], is_stated: bool) -> None:
    for file in (file for delivery in new for file in delivery.files if file.tallies):
        if feedback.explicit and file.meaning == "presence":
            raise InputError(
                f"{file.name}: has no ratings column, but the lake holds ratings; set input.value_column"
            )
        if not is_stated and file.meaning in (("counts", "events") if feedback.explicit else ("ratings",)):
            raise InputError(
                f"{file.name}: has {file.meaning}, but the lake holds {feedback.kind} feedback; "
                "set input.value_column, or input.feedback=implicit to count them all as interactions"
            )
