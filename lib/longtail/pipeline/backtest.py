"""`longtail backtest` replays the last days through the real night, in lakes of its own that it deletes."""

from __future__ import annotations

import logging
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date

from longtail.compute.cluster import Cluster
from longtail.config import Config
from longtail.errors import GateRefusedError
from longtail.evaluation.backtest import Backtest, Replayed
from longtail.lake.location import Location
from longtail.lake.runs import Lake
from longtail.pipeline.context import Command, Replay
from longtail.pipeline.hindsight import Hindsight, ScoredDay, look_back
from longtail.pipeline.looking_up import LiveLists
from longtail.pipeline.runner import execute
from longtail.pipeline.serving import Serving
from longtail.pipeline.without_lake import Sources

_log = logging.getLogger(__name__)


def backtest(
    cluster: Cluster,
    sources: Sources,
    nights: int,
    last_day: date | None,
    scratch: Location,
    config: Config,
    against: Config | None = None,
) -> Backtest:
    """Replay the nights before the last days that have events, up to `last_day`."""
    folder = scratch / f"longtail-backtest-{uuid.uuid4().hex}"
    configs = [config] if against is None else [config, against]
    try:
        hindsight = look_back(cluster, config, sources, nights, last_day, (folder / "log").as_scratch())
        commands = [
            Command(str(folder / f"lake-{number}"), list(sources.ratings), sources.items, users=sources.users)
            for number in range(len(configs))
        ]
        results = [Replayed(config.evaluation.k, hindsight.share) for _ in configs]
        for number, day in enumerate(hindsight.days, 1):
            _log.info("Night %d of %d: %s", number, nights, day.night)
            live = [
                _replay(cluster, command, settings, hindsight, day, result)
                for command, settings, result in zip(commands, configs, results, strict=True)
            ]
            _score(live, day, results)
        return Backtest(*results)
    finally:
        folder.delete()


def _replay(
    cluster: Cluster, command: Command, config: Config, hindsight: Hindsight, day: ScoredDay, result: Replayed
) -> LiveLists:
    """Run one night, and return the lists that are live after it. After a refusal those are the old ones."""
    config = config.model_copy(update={"stores": {}})
    command = replace(
        command, day=day.night, replay=Replay(config, hindsight.known_items(day), hindsight.users)
    )
    lake = Lake.at(command.out)
    if lake.current():
        # The first night has read all the sources, and each delivery waits in the ledger for its day.
        command = replace(command, ratings=[])
    try:
        with _quietly():
            troubles = [alert.message for alert in execute("run", command, cluster).alerts]
    except GateRefusedError as refusal:
        if not lake.current():
            raise
        troubles = [str(refusal)]
    result.troubles.extend(f"{day.night}: {trouble}" for trouble in troubles)
    serving = Serving.of_finished(lake.live(), cluster)
    result.served[day.day] = serving.served
    return LiveLists(serving, day.responses)


def _score(live: list[LiveLists], day: ScoredDay, results: list[Replayed]) -> None:
    """Both configurations meet the same truth: a repeat is a hit if either may serve one."""
    for lists, result in zip(live, results, strict=True):
        for output in lists.outputs:
            repeats = any(other.allows_repeats(output.name) for other in live if output in other.outputs)
            cases = lists.chances(output, repeats).scored(result.k, day.day.toordinal())
            result.cases.setdefault(output.name, {})[day.day] = cases


@contextmanager
def _quietly() -> Iterator[None]:
    """A night's messages are about a lake that nobody will see. `--verbose` shows them."""
    logger = logging.getLogger("longtail")
    level = logger.level
    logger.setLevel(level if level == logging.DEBUG else logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
