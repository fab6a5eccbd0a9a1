"""What a list caused: its users against its control group, over all the nights of the experiment.

Only what a user could do in either group is compared. Events on listed items are no such thing: they
show which list predicts better, even if nobody ever saw one.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from longtail.compute.cluster import Cluster, Sums
from longtail.dataset.ratings import Ratings
from longtail.dataset.sales import sales_of
from longtail.dataset.splits import Split
from longtail.evaluation.outcomes import Effect
from longtail.evaluation.responses import Period
from longtail.kernels.hashing import uniforms

_PLACEBOS = 399
_PLACEBO_SEED = 11 << 40
Flags = Callable[[np.ndarray], np.ndarray]
"""From the hashes of users to a flag for each."""


def measure_effects(
    cluster: Cluster,
    ratings: Ratings,
    split: Split,
    period: Period,
    takes_part: Flags,
    is_control: Flags,
    control_share: float,
) -> list[Effect]:
    """Compare the groups by what each user did in the whole period, so that no user counts twice."""

    def of_block(block: int) -> Sums:
        keys, events, sales = ratings.keys("user", block), ratings.events(block), sales_of(ratings, block)
        is_new = period(block, events)
        counts = is_new & split.is_liked(events.values, ratings) & split.is_target(events.names, ratings)
        measures = {"active": events.rows.sums(is_new) > 0, "events": events.rows.sums(counts)}
        if ratings.has_prices:
            measures["revenue"] = sales.rows.sums(sales.values * period(block, sales))
        chosen = takes_part(keys)
        outcomes = {name: values[chosen] for name, values in measures.items()}
        return group_sums(keys[chosen], is_control(keys[chosen]), control_share, outcomes)

    inner = ratings.light_cluster(cluster)
    return effects(inner.total("Comparing control groups", of_block, ratings.blocks), control_share)


def group_sums(
    keys: np.ndarray, is_control: np.ndarray, control_share: float, outcomes: dict[str, np.ndarray]
) -> Sums:
    """Add up each outcome for everyone, for the control group, and for made-up control groups."""
    table = np.stack([np.ones(len(keys)), *outcomes.values()]).astype(float)
    is_active = table[1:].any(axis=0)
    draw, active = partial(uniforms, keys[is_active]), table[:, is_active]
    placebos = [active @ (draw(_PLACEBO_SEED + number) < control_share) for number in range(_PLACEBOS)]
    columns = np.column_stack([table.sum(axis=1), table @ is_control, *placebos])
    return Sums(zip(("users", *outcomes), columns, strict=True), idle=int((~is_active).sum()))


def effects(sums: Sums, control_share: float) -> list[Effect]:
    """The interval is as wide as the differences that groups drawn by chance show among the same users.

    That holds for any distribution. A formula would be misled by a few large customers in a small group.
    """
    everyone, sizes = sums["users"][0], sums["users"][1:].copy()
    if not 0 < sizes[0] < everyone:
        return []
    # Users who did nothing only add to the size of a group.
    sizes[1:] += np.random.default_rng(0).binomial(sums["idle"], control_share, _PLACEBOS)
    found = []
    for measure in (name for name in sums if name not in ("users", "idle")):
        total, in_control = sums[measure][0], sums[measure][1:]
        controls = in_control / np.maximum(sizes, 1)
        others = (total - in_control) / np.maximum(everyone - sizes, 1)
        differences = others - controls
        low, high = np.quantile(differences[1:], [0.025, 0.975], method="weibull")
        found.append(
            Effect(
                measure=measure,
                users=int(everyone - sizes[0]),
                control_users=int(sizes[0]),
                mean=others[0],
                control_mean=controls[0],
                interval=(differences[0] - high, differences[0] - low),
            )
        )
    return found
