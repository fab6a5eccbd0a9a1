"""Changing the state of deliveries: by hand, and when a run is rolled back or made live."""

from __future__ import annotations

import logging
import shlex
from collections.abc import Callable, Sequence
from typing import Literal

from longtail.compute import session
from longtail.config import load_config
from longtail.errors import GateRefusedError, InputError
from longtail.history.ledger import Cause, Delivery, Effect, Ledger, Meaning
from longtail.history.restoring import effects_of, restore
from longtail.lake.runs import Lake, Run
from longtail.pipeline.context import Command, Context, deliveries_of
from longtail.pipeline.migration import unconverted_deliveries
from longtail.pipeline.writing import writing

Action = Literal["accept", "drop", "restore"]

_log = logging.getLogger(__name__)


def list_deliveries(command: Command) -> list[tuple[Delivery, Effect | None]]:
    """Return each delivery with its effect, which is not known while the lake waits for its migration."""
    lake = Lake.at(command.out)
    _refuse_other_folder(lake)
    if unconverted := unconverted_deliveries(lake):
        return [(delivery, None) for delivery in unconverted]
    ledger = Ledger.load(lake.history)
    effects = effects_of(lake.history, ledger)
    return [(delivery, effects.get(delivery.number)) for delivery in ledger.deliveries]


def _refuse_other_folder(lake: Lake) -> None:
    if not lake.exists:
        raise InputError(f"{lake.root} is not a lake; make one with `longtail run`")


def decide(
    command: Command, names: Sequence[str], action: Action, meaning: Meaning | None = None
) -> list[Delivery]:
    """Return the deliveries that were accepted or dropped, or those that hold the restored rows."""
    lake, config = Lake.at(command.out), load_config(command.conf, command.assignments)
    _refuse_other_folder(lake)
    with (
        writing(lake, config, session.spark_cluster(config.spark)) as confirm_lease,
        Ledger.edit(lake.history, confirm_lease) as ledger,
    ):
        deliveries = [ledger.find(name) for name in names]
        if action == "restore":
            night = max(delivery.night for delivery in ledger.deliveries)
            return [restore(lake.history, ledger, delivery, night) for delivery in deliveries]
        for delivery in deliveries:
            if meaning:
                delivery.settle(meaning)
            (delivery.accept if action == "accept" else delivery.drop)(Cause.BY_HAND, "decided by hand")
    return deliveries


def hold(
    lake: Lake, bad: Run, good: Run, cause: Cause, reason: str, confirm_lease: Callable[[], None]
) -> list[Delivery]:
    """Hold and return the accepted deliveries that only the bad run saw. What they replaced comes back."""
    trusted = deliveries_of(good)
    suspects = deliveries_of(bad) - trusted
    with Ledger.edit(lake.history, confirm_lease) as ledger:
        held = [delivery for delivery in ledger.in_state("accepted") if delivery.number in suspects]
        for delivery in held:
            delivery.hold(cause, reason)
        for delivery in (ledger[number] for number in trusted):
            if held and delivery.is_replaced and not delivery.retired:
                delivery.accept(cause)
    return held


def accept_held(lake: Lake, run: Run, cause: Cause, reason: str, confirm_lease: Callable[[], None]) -> None:
    """Accept the deliveries that a run saw, and that are held or were only previewed."""
    seen = deliveries_of(run)
    with Ledger.edit(lake.history, confirm_lease) as ledger:
        for delivery in ledger.in_state("held", "waiting"):
            if delivery.number in seen:
                delivery.accept(cause, reason)
        if run.request.config["input"]["history"] == "replace":
            ledger.replace_with([number for number in seen if ledger[number].state != "dropped"], run.date)


def admit(context: Context) -> None:
    """Stop a run that saw deliveries which have since been held or dropped, unless the user overrides it."""
    lake, run = context.lake, context.run
    ledger = Ledger.load(lake.history)
    seen = [ledger[number] for number in sorted(deliveries_of(run))]
    if dropped := [delivery for delivery in seen if delivery.state == "dropped" and not delivery.is_replaced]:
        raise InputError(f"run {run.name} saw {dropped[0].label}, which is dropped now; start a new run")
    held = [delivery for delivery in seen if delivery.state == "held"]
    if not held or run.request.preview:
        return
    reasons = ". ".join(f"{delivery.label}: {delivery.reason}" for delivery in held)
    if not context.command.overrides("deliveries"):
        outcome = f"{live.name} stays live" if (live := lake.current()) else "nothing is live"
        raise GateRefusedError(
            f"run {run.name} is refused, so {outcome}. Held is {reasons}. {advice(lake, held)}"
        )
    _log.warning("Overridden: %s", reasons)
    accept_held(lake, run, Cause.FORCE, "overridden", context.confirm_lease)


def advice(lake: Lake, held: Sequence[Delivery]) -> str:
    arguments = _arguments(lake, [delivery.number for delivery in held])
    if any(delivery.cause is Cause.DOUBT for delivery in held):
        return (
            f"Later nights go on without it. Settle it with `longtail history accept {arguments}` and "
            "--as merge (equal rows count once), --as append (all its rows are new) or --as replace "
            f"(the rows that it lacks leave), or run `longtail history drop {arguments}`"
        )
    return (
        f"Later nights go on without it. Correct the file, or run `longtail history drop {arguments}`; "
        f"if the rows are right, run `longtail history accept {arguments}`"
    )


def _arguments(lake: Lake, numbers: Sequence[int]) -> str:
    return f"{' '.join(map(str, numbers))} --out {shlex.quote(str(lake.root))}"


def warn_of_rows_left_out(lake: Lake, delivery: Delivery) -> None:
    if delivery.state == "accepted" and delivery.effect and delivery.effect.left_out:
        _log.warning(
            "%s rows of %s stay out, since a held or dropped delivery was first to bring them. To take them "
            "in, correct the source or run `longtail history accept %s`; `longtail forget` takes out bots",
            f"{delivery.effect.left_out:,}",
            delivery.label,
            _arguments(lake, delivery.effect.carries),
        )


def held_lines(lake: Lake) -> tuple[str, ...]:
    return tuple(
        f"{delivery.label}, since {delivery.night}: {delivery.reason}"
        for delivery in Ledger.load(lake.history).in_state("held")
    )


def warn_of_held(lake: Lake) -> None:
    for line in held_lines(lake):
        _log.warning("Held until it is accepted or dropped: %s", line)
