"""`longtail tune` searches settings on the validation split of a run, and writes the best as a conf file."""

import time
from importlib.util import find_spec

import tomli_w

from longtail.config import load_config, stored_settings
from longtail.dataset.ratings import Ratings
from longtail.dataset.splits import Split, hold_out, sample_users, settle_nightly_method
from longtail.errors import InputError
from longtail.evaluation.tuning import Trials, Tuner
from longtail.lake.location import Location
from longtail.lake.records import Record
from longtail.lake.results import EvaluateResult, IngestResult
from longtail.lake.runs import Lake, Run
from longtail.models.base import SettingValues
from longtail.pipeline.context import Command, Night
from longtail.pipeline.runner import execute
from longtail.pipeline.writing import leased


def tune(command: Command, destination: str | None) -> Record:
    """Write the best settings that were found, and return a summary of each model's search."""
    if not find_spec("optuna"):
        raise InputError("tuning needs the package optuna: install longtail with its `tune` extra")
    lake = Lake.at(command.out)
    run = execute("ingest", command) if command.ratings or not lake.current() else lake.live()
    config = load_config(command.conf, command.assignments, stored_settings(run.request.config))
    with leased(command, config, scope="tuning") as night:
        deadline, scratch = time.monotonic() + 60 * config.tune.minutes, lake.root / "tuning"
        scratch.delete()
        try:
            tuner = _tuner(night, run, scratch)
            tuner.run(config.tune.trials, deadline)
        finally:
            scratch.delete()
        file = Location.parse(destination) if destination else lake.tuned_conf
        header = f"# Written by `longtail tune` from the validation split of run {run.name}.\n\n"
        night.confirm_lease()
        file.write_bytes((header + tomli_w.dumps({"models": _tuned_before(lake) | tuner.best})).encode())
    summaries = {search.name: search.summary() for search in tuner.searches}
    return {"run": run.name, "file": str(file), "models": summaries}


def _tuner(night: Night, run: Run, scratch: Location) -> Tuner:
    cluster, config, lake = night.cluster, night.config, night.lake
    split = Split.model_validate(run.result(IngestResult).split)
    train = sample_users(cluster, Ratings.open(run.state, scratch), split, config.engine)
    nightly = settle_nightly_method(cluster, train, config.asked_split, config.seed)
    train = hold_out(cluster, hold_out(cluster, train, nightly, config.seed), nightly, config.seed)
    candidates = config.candidates(train.feedback)
    winner = lake.live().result(EvaluateResult).served if lake.current() else None
    served = config.serve.model or (winner if winner and winner in candidates else candidates[-1])
    as_served = nightly.model_copy(update={"repeats": config.rules.repeats})
    trials = Trials(cluster, train, as_served, config.serve, config.evaluation)
    return Tuner(trials, config.plan(split), served, config.tune.models or candidates)


def _tuned_before(lake: Lake) -> dict[str, SettingValues]:
    """Return the earlier results, so that models which are not tuned this time keep their settings."""
    return dict(stored_settings(lake.tuned_settings()).get("models", {}))
