import numpy as np
import pytest

from longtail.report import charts


def test_the_curve_of_a_million_items_is_small():
    svg = charts.long_tail(5_000_000 // np.arange(1, 1_000_001), 200_000)
    assert len(svg) < 30_000
    assert ">1M</text>" in svg


def test_counts_are_labelled_by_powers_of_ten():
    svg = charts.distribution([[1, 5], [20, 5], [300, 5], [4500, 5]], explicit=False)
    assert all(f">{label}</text>" in svg for label in ("10", "100", "1k"))


@pytest.mark.parametrize("curve", [[0.0], [1.0, 1.0], [1.0, np.inf, np.nan], [np.nan]])
def test_a_flat_or_diverged_training_curve_is_drawn(curve):
    assert ">iteration</text>" in charts.training(curve)


@pytest.mark.parametrize(
    ("number", "text"), [(0, "0"), (0.05, "0.05"), (999, "999"), (12_345, "12.3k"), (999_999, "1M")]
)
def test_short_numbers(number, text):
    assert charts.short(number) == text
