"""Opening a run: it gets its version of the history and its identities."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime

from longtail.compute.cluster import Cluster
from longtail.config import Config
from longtail.errors import InputError
from longtail.history.version import HistoryVersion
from longtail.lake.results import NightAudit, RunRequest
from longtail.lake.runs import Lake, Run, latest_date, write_stored
from longtail.pipeline.context import HISTORY_FILE, Command, history_of
from longtail.pipeline.inputs import Inputs
from longtail.pipeline.receiving import receive


def refuse_future(day: date | None) -> None:
    if day and day > latest_date():
        raise InputError(
            f"--date {day} is in the future, and no later night could replace it; check the date"
        )


@dataclass(frozen=True)
class Opening:
    lake: Lake
    cluster: Cluster
    inputs: Inputs
    config: Config
    command: Command
    confirm_lease: Callable[[], None]

    def open(self, basis: Run | None) -> Run:
        """Return tonight's run. The same date, data and settings as last time mean the same run.

        `basis` is the run whose date a command without ratings goes on with.
        """
        lake, live = self.lake, self.lake.current()
        until = history_of(basis).until if basis else self.command.day
        today = datetime.now(UTC).date()
        day = basis.date if basis else until or max(today, live.date if live and live.order[0] else today)
        received = receive(
            lake,
            self.cluster,
            self.inputs.files,
            self.config,
            day=day,
            until=until,
            force=self.command.force,
            confirm_lease=self.confirm_lease,
        )
        known = basis.request.fingerprints if basis else {}
        return self._run_for(day, received.version, received.audit, known | received.fingerprints)

    def _run_for(
        self, day: date, version: HistoryVersion, audit: NightAudit, fingerprints: dict[str, str]
    ) -> Run:
        config, inputs = self.config, self.inputs
        fit = _hashed(version.digest, inputs.fit_fingerprint, config.fit_depends_on())
        rules = list(inputs.fingerprints.values())
        identities = {
            "fit": fit,
            "evaluation settings": _hashed(config.evaluation_depends_on()),
            "evaluate": _hashed(fit, config.evaluation_depends_on()),
            "similarities": _hashed(
                fit, rules, config.model_dump(mode="json", include={"similarities", "rules"})
            ),
        }
        identity = _hashed(fit, rules, version.deliveries, config.results_depend_on())
        if (same_day := self.lake.latest(day)) and same_day.request.identity == identity:
            if audit.refused:
                write_stored(same_day.folder / "audit.json", audit)
            return same_day
        run = self.lake.new_run(day)
        write_stored(run.folder / HISTORY_FILE, version)
        write_stored(run.folder / "audit.json", audit)
        request = RunRequest(
            number=max((other.number for other in self.lake.requests().values()), default=0) + 1,
            started=datetime.now(UTC).replace(microsecond=0),
            config=config.storable(),
            items=inputs.items,
            users=inputs.users,
            fingerprints=fingerprints | inputs.fingerprints,
            identity=identity,
            identities=identities,
        )
        write_stored(run.folder / "request.json", request)
        return run


def _hashed(*essence: object) -> str:
    return hashlib.sha256(json.dumps(essence, sort_keys=True).encode()).hexdigest()[:32]
