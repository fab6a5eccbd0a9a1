"""Changing the state of deliveries: by hand, by `--force`, and after a refusal or a rollback."""

from __future__ import annotations

import logging
import shlex
from collections.abc import Sequence
from typing import Literal

from longtail.compute import session
from longtail.config import load_config
from longtail.errors import GateRefusedError, InputError
from longtail.history.ledger import BY_HAND, Delivery, Ledger
from longtail.lake.runs import FORMAT, Lake, Run, write_stored
from longtail.pipeline.context import Command, Context, deliveries_of
from longtail.pipeline.writing import writing

_log = logging.getLogger(__name__)


def list_deliveries(command: Command) -> list[Delivery]:
    lake = Lake.at(command.out)
    if lake.format != FORMAT:
        decide(command, [], "accepted")
    return Ledger.load(lake.history).deliveries


def decide(command: Command, names: Sequence[str], state: Literal["accepted", "dropped"]) -> list[Delivery]:
    lake, config = Lake.at(command.out), load_config(command.conf, command.assignments)
    if not (lake.root / "lake.json").exists():
        raise InputError(f"{lake.root} is not a lake; make one with `longtail run`")
    with writing(lake, config, session.spark_cluster(config.spark)) as confirm:
        ledger = Ledger.load(lake.history)
        deliveries = [ledger.find(name) for name in names]
        for delivery in deliveries:
            if delivery.retired and state == "accepted":
                raise InputError(
                    f"the rows of {delivery.label} were replaced and deleted; name its files again"
                )
            delivery.set_state(state, BY_HAND)
        confirm()
        ledger.save(lake.history)
    return deliveries


def hold(lake: Lake, bad: Run, good: Run, reason: str) -> list[Delivery]:
    """Hold and return the accepted deliveries that only the bad run saw. What they replaced comes back."""
    ledger, trusted = Ledger.load(lake.history), deliveries_of(good)
    suspects = deliveries_of(bad) - trusted
    held = [one for one in ledger.in_state("accepted") if one.number in suspects]
    for delivery in held:
        delivery.set_state("held", reason)
    for delivery in (ledger[number] for number in trusted):
        if held and delivery.replaced_on:
            delivery.set_state("accepted")
    ledger.save(lake.history)
    return held


def accept_held(lake: Lake, run: Run, reason: str) -> None:
    """Accept the held deliveries that a run saw."""
    ledger, seen = Ledger.load(lake.history), deliveries_of(run)
    for delivery in ledger.in_state("held"):
        if delivery.number in seen:
            delivery.set_state("accepted", reason)
    if run.request.config["input"]["history"] == "replace":
        ledger.replace_with([number for number in seen if ledger[number].state != "dropped"], run.date)
    ledger.save(lake.history)


def admit(context: Context) -> None:
    """Stop a run that saw deliveries which are held or dropped, unless `--force` accepts them."""
    lake, run = context.lake, context.run
    ledger = Ledger.load(lake.history)
    unaccepted = [
        ledger[number] for number in sorted(deliveries_of(run)) if ledger[number].state != "accepted"
    ]
    if dropped := [one for one in unaccepted if one.state == "dropped" and not one.replaced_on]:
        raise InputError(f"run {run.name} saw {dropped[0].label}, which is dropped now; start a new run")
    held = [one for one in unaccepted if one.state == "held"]
    if held and not context.command.force:
        reasons = ". ".join(f"{one.label}: {one.reason}" for one in held)
        raise GateRefusedError(
            f"run {run.name} is refused, so {what_stays_live(lake)}. Held is {reasons}. {advice(lake, held)}"
        )
    context.confirm_lease()
    if held:
        accept_held(lake, run, "--force")
    if run.audit.refused:
        write_stored(run.folder / "audit.json", run.audit.model_copy(update={"forced": True}))


def what_stays_live(lake: Lake) -> str:
    return f"{live.name} stays live" if (live := lake.current()) else "nothing is live"


def advice(lake: Lake, held: Sequence[Delivery]) -> str:
    arguments = f"{' '.join(str(one.number) for one in held)} --out {shlex.quote(str(lake.root))}"
    return (
        "Later nights go on without what is held. Correct the file, "
        f"or run `longtail history drop {arguments}`; "
        "if the rows are right, `accept` them, or run again with --force"
    )


def held_lines(lake: Lake) -> tuple[str, ...]:
    return tuple(
        f"{one.label}, since {one.night}: {one.reason}" for one in Ledger.load(lake.history).in_state("held")
    )


def warn_of_held(lake: Lake) -> None:
    for line in held_lines(lake):
        _log.warning("Held until it is accepted or dropped: %s", line)
