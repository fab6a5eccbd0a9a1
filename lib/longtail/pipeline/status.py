"""The state of a lake, for whoever is on call. Reading it needs no Spark, no store and no lease."""

from __future__ import annotations

from datetime import UTC, date, datetime, timedelta

from pydantic import BaseModel, computed_field

from longtail.errors import InputError
from longtail.history.ledger import Ledger
from longtail.history.version import HistoryVersion
from longtail.lake.runs import Lake, Run
from longtail.stores.known import KnownStores
from longtail.times import end_of

_HOUR = timedelta(hours=1)


class HeldDelivery(BaseModel):
    number: int
    name: str
    since: date
    reason: str


class StoreStatus(BaseModel):
    name: str
    serves: str | None
    """The run that it was last given. This is None if that is unknown, or its lists have changed since."""
    is_stale: bool


class Status(BaseModel):
    live_run: str | None
    lists_age_seconds: int | None
    """The time since the live run started."""
    newest_event: datetime | None
    newest_event_age_seconds: int | None
    held: list[HeldDelivery]
    stores: list[StoreStatus]
    warnings: list[str]
    """What was unusual in the live run. None of it needs a person."""
    problems: list[str]
    """A line for each thing that needs a person."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return not self.problems


def read_status(
    lake: Lake, max_age: timedelta | None = None, max_event_age: timedelta | None = None
) -> Status:
    """Return the lake's status. Lists or events that are older than these limits are problems."""
    if not lake.exists:
        raise InputError(f"{lake.root} is not a lake; make one with `longtail run`")
    now, live, ledger = datetime.now(UTC), lake.current(), Ledger.load(lake.history)
    newest_event = _newest_event(live, ledger) if live else None
    lists_age = now - live.request.started if live else None
    event_age = now - newest_event if newest_event else None
    held = [
        HeldDelivery(number=delivery.number, name=delivery.name, since=delivery.night, reason=delivery.reason)
        for delivery in ledger.in_state("held")
    ]
    stores = _stores(lake, live)
    problems = [
        *([] if live else [f"{lake.root} has no live lists"]),
        *_too_old(f"the live lists, of run {live and live.name}, are", lists_age, max_age),
        *_too_old("the newest event in the live lists is", event_age, max_event_age),
        *_troubles_of_runs(lake, live),
        *(
            f"delivery {delivery.number} ({delivery.name}) is held since {delivery.since}: "
            f"{delivery.reason}. Correct it, or run `longtail history accept {delivery.number}` or `drop`"
            for delivery in held
        ),
        *(
            f"store {store.name} serves {store.serves or 'other lists'}, and not the live run. "
            f"Run `longtail publish --store {store.name}`"
            for store in stores
            if store.is_stale
        ),
    ]
    return Status(
        live_run=live.name if live else None,
        lists_age_seconds=_seconds(lists_age),
        newest_event=newest_event,
        newest_event_age_seconds=_seconds(event_age),
        held=held,
        stores=stores,
        warnings=list(live.decision.warnings) if live else [],
        problems=problems,
    )


def _seconds(age: timedelta | None) -> int | None:
    return None if age is None else max(round(age.total_seconds()), 0)


def _too_old(what: str, age: timedelta | None, limit: timedelta | None) -> list[str]:
    if age is None or limit is None or age <= limit:
        return []
    return [f"{what} {age / _HOUR:.0f} hours old and the limit is {limit / _HOUR:g}"]


def _newest_event(live: Run, ledger: Ledger) -> datetime | None:
    version = live.read("history.json", HistoryVersion)
    if not (version and (times := [ledger[n].last for n in version.deliveries if ledger[n].timed])):
        return None
    newest = min(max(times), end_of(version.until) or max(times))
    return datetime.fromtimestamp(newest // 1000, UTC)


def _stores(lake: Lake, live: Run | None) -> list[StoreStatus]:
    known = KnownStores(lake)
    records = filter(None, map(known.get, known.names()))
    return [
        StoreStatus(
            name=record.name,
            serves=record.serves or None,
            is_stale=bool(live and record.is_behind(live.name)),
        )
        for record in records
    ]


def _troubles_of_runs(lake: Lake, live: Run | None) -> list[str]:
    """Return what the live run had to replace, and why a later night did not go live."""
    # A held delivery is named by the ledger, which knows whether it has been settled since.
    lines = [alert.message for alert in (live.alerts if live else ()) if not alert.delivery]
    if live and (damaged := live.damaged_files()):
        lines.append(f"run {live.name} has lost {damaged[0]}; `longtail run` makes it again")
    latest = lake.latest()
    if latest and latest.status == "refused" and not (live and live.order > latest.order):
        lines.append(f"run {latest.name} was refused; `longtail runs` says why")
    return lines
