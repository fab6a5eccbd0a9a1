"""Bringing back rows that a delivery took away. Before format 3, a guess was enough to take them."""

from __future__ import annotations

from datetime import date

from longtail.errors import InputError
from longtail.history.claims import Claims, Selection, save_claims
from longtail.history.ledger import Cause, Delivery, Effect, Ledger
from longtail.history.replay import replay
from longtail.history.staging import new_delivery
from longtail.lake.location import DamagedFileError, Location


def effects_of(folder: Location, ledger: Ledger) -> dict[int, Effect]:
    """Return what each delivery did. Format 2 kept no record of it, so its claims are replayed."""
    effects, live = {}, Selection()
    for delivery in ledger.deliveries:
        if delivery.effect:
            effects[delivery.number] = delivery.effect
            continue
        try:
            claims = Claims.load(folder, delivery)
        except (FileNotFoundError, DamagedFileError):
            continue  # The list of deliveries is what a user needs in order to mend such damage.
        added = len(claims.keeps - live)
        effects[delivery.number] = Effect(
            added=added, repeated=delivery.rows - added, removed=len(claims.removes & live)
        )
        if delivery.state == "accepted":
            live = (live - claims.removes) | claims.keeps
    return effects


def restore(folder: Location, ledger: Ledger, remover: Delivery, night: date) -> Delivery:
    """Add a delivery that keeps the rows which `remover` took away. Dropping it takes them away again."""
    parts, live = ledger.parts, replay(folder, ledger, ledger.in_state("accepted"))
    gone = Claims.load(folder, remover).removes - Selection.whole(remover.parts) - live
    rows = gone.in_parts(parts)
    if not len(rows):
        raise InputError(f"{remover.label} took away no rows that are still stored and out of the history")
    delivery = new_delivery(len(ledger.deliveries) + 1, f"restored from {remover.number}", None, night, [])
    stored = [parts[path] for path in rows]
    if timed := [part for part in stored if part.timed]:
        delivery.timed, delivery.middle = len(rows), timed[len(timed) // 2].middle
        delivery.first, delivery.last = min(part.first for part in timed), max(part.last for part in timed)
    delivery.columns = tuple(dict.fromkeys(name for part in stored for name in part.columns))
    delivery.rows = delivery.new_rows = len(rows)
    delivery.effect = Effect(added=len(rows))
    save_claims(folder, delivery, [Claims(rows)])
    delivery.accept(Cause.BY_HAND)
    ledger.deliveries.append(delivery)
    return delivery
