import numpy as np
import pytest

from longtail.evaluation.control_groups import effects, group_sums
from longtail.outputs.for_user import is_in_control


def experiment(seed, share, lift=0.0, users=400):
    """Two weeks of a shop with a few very large customers, who come back night after night."""
    random = np.random.default_rng(seed)
    keys = random.integers(0, 2**64, users, np.uint64)
    is_control = is_in_control("mail", share, keys)
    visits = random.poisson(14 * random.lognormal(-3, 1.2, users) * (1 + lift * ~is_control))
    outcomes = {"active": visits > 0, "events": visits, "revenue": visits * random.lognormal(3, 1.5, users)}
    return effects(group_sums(keys, is_control, share, outcomes), share)


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_a_list_that_does_nothing_seems_to_in_about_one_experiment_of_twenty(share):
    findings = np.array([[effect.finding for effect in experiment(seed, share)] for seed in range(400)])
    rates = (findings != "no clear difference").mean(axis=0)
    # Among 400 experiments, the rate of each measure has a standard error of 0.011.
    assert rates.mean() == pytest.approx(0.05, abs=0.02) and rates.min() > 0.015 and rates.max() < 0.1


def test_a_real_effect_is_found_and_its_interval_holds_it():
    found = [experiment(seed, 0.3, lift=0.5, users=5000)[1] for seed in range(20)]
    true_gain = 0.5 * 14 * np.exp(-3 + 1.2**2 / 2)
    assert all(effect.finding == "better" for effect in found)
    assert sum(effect.interval[0] < true_gain < effect.interval[1] for effect in found) >= 17


def test_an_empty_group_gives_no_finding():
    assert experiment(0, 1e-9) == []
