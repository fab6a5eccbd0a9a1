"""Opening a run: it gets its name, its version of the history and its identities."""

from __future__ import annotations

from datetime import UTC, date, datetime

from longtail.lake.results import RunRequest
from longtail.lake.runs import Run, write_stored
from longtail.pipeline.context import HISTORY_FILE, Night, history_of
from longtail.pipeline.inputs import Inputs
from longtail.pipeline.receiving import Received
from longtail.pipeline.reuse import identities_of


def dates_of(night: Night, origin: Run | None) -> tuple[date, date | None]:
    """Return the date that names tonight's run, and the last day whose events it sees, or None for all."""
    if origin:
        return origin.date, history_of(origin).until
    if day := night.command.day:
        return day, day
    today, live = datetime.now(UTC).date(), night.lake.current()
    return max(today, live.date if live and live.order[0] else today), None


def open_run(night: Night, day: date, received: Received, inputs: Inputs, origin: Run | None) -> Run:
    """Return tonight's run. The same date, data and settings as last time mean the same run."""
    lake, audit = night.lake, received.audit
    identity, identities = identities_of(received.version, inputs, night.config)
    if (same_day := lake.latest(day)) and same_day.request.identity == identity:
        if audit.refused:
            write_stored(same_day.folder / "audit.json", audit)
        return same_day
    run = lake.new_run(day)
    write_stored(run.folder / HISTORY_FILE, received.version)
    write_stored(run.folder / "audit.json", audit)
    known = origin.request.fingerprints if origin else {}
    request = RunRequest(
        number=max((other.number for other in lake.requests().values()), default=0) + 1,
        started=datetime.now(UTC).replace(microsecond=0),
        config=night.config.storable(),
        items=inputs.items,
        users=inputs.users,
        fingerprints=known | received.fingerprints | inputs.fingerprints,
        identity=identity,
        identities=identities,
    )
    write_stored(run.folder / "request.json", request)
    return run
