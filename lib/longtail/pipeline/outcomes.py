"""Scoring the lists that were live against the events that followed them."""

from __future__ import annotations

from functools import partial

import numpy as np

from longtail.dataset.events import Events
from longtail.dataset.ratings import Ratings, blocks_of_keys
from longtail.dataset.timeline import newest_time
from longtail.evaluation.control_groups import measure_effects
from longtail.evaluation.outcomes import Experiment, NightOutcomes, outcomes_up_to
from longtail.evaluation.responses import Period, affordable_share, between, responses_in
from longtail.outputs.earlier import Earlier
from longtail.outputs.for_user import is_in_control
from longtail.outputs.kinds.base import ListKind
from longtail.outputs.output import RECOMMENDATIONS
from longtail.pipeline.context import Context, deliveries_of, history_of
from longtail.pipeline.looking_up import LiveLists
from longtail.pipeline.serving import Serving


def measure_outcomes(context: Context) -> NightOutcomes | None:
    """Return None if there is no live run, or nothing has happened since."""
    if not (previous := context.previous_run) or not deliveries_of(previous):
        return None
    if history_of(previous).digest == history_of(context.run).digest:
        return None
    cluster, ratings = context.cluster, context.ratings
    serving = Serving.of_finished(previous, cluster)
    since = newest_time(cluster, serving.ratings) if ratings.has_time else None
    period = between(since) if since is not None else partial(_is_changed, Earlier(previous, ratings))
    share = affordable_share(cluster, ratings, period)
    responses = responses_in(cluster, ratings, context.split, period, share)
    if not len(responses):
        return None
    # A replayed night needs only the hits of the main list, whose fall makes the models be compared again.
    is_real, k = not context.command.replay, context.config.evaluation.k
    live = LiveLists(serving, responses, has_baseline=is_real)
    outputs = live.outputs if is_real else [RECOMMENDATIONS]
    chances = {output.name: live.chances(output, live.allows_repeats(output.name)) for output in outputs}
    return NightOutcomes(
        night=context.run.date,
        lists_of=previous.name,
        outcomes=tuple(
            row for name, own in chances.items() for row in own.outcomes(name, ratings.event_names)
        ),
        scores={name: own.scored(k).summary(k, share) for name, own in chances.items() if len(own.cases)},
        control_groups=tuple(
            _experiment(context, serving, kind, since, period)
            for kind in serving.lists.values()
            if kind.control_share and is_real
        ),
    )


def _is_changed(earlier: Earlier, block: int, events: Events) -> np.ndarray:
    """Without times, the events of a pair are new if its total has changed."""
    changed = earlier.responses(earlier.tonight.users(block))
    return changed.find(events.rows.owners(), events.items) >= 0


def _experiment(
    context: Context, serving: Serving, kind: ListKind, since: int | None, tonight: Period
) -> Experiment:
    """The experiment goes on from the last night's, while the control group and its model are the same."""
    design = kind.name, kind.control_share, kind.models["control_model"]
    if since is not None:
        so_far = (
            one for night in outcomes_up_to(context.lake, serving.run, 1) for one in night.control_groups
        )
        starts = (one.since for one in so_far if (one.list, one.control_share, one.control_model) == design)
        since = next(starts, None) or since
        # Under a window, a user who stays away leaves the history. The first half of it says who was there.
        if (window_start := history_of(context.run).since) is not None:
            since = max(since, min(serving.now, (window_start + serving.now) // 2))
    effects = measure_effects(
        context.cluster,
        context.ratings,
        context.split,
        tonight if since is None else between(since),
        partial(_is_known, serving.ratings),
        partial(is_in_control, kind.name, kind.control_share),
        kind.control_share,
    )
    return Experiment(
        list=design[0], control_share=design[1], control_model=design[2], since=since, effects=tuple(effects)
    )


def _is_known(ratings: Ratings, keys: np.ndarray) -> np.ndarray:
    """Every user whom the live run knew takes part, as those who did nothing are part of the answer."""
    blocks = np.unique(blocks_of_keys(keys, len(ratings.blocks))).tolist()
    return np.isin(keys, np.concatenate([keys[:0], *(ratings.keys("user", block) for block in blocks)]))
