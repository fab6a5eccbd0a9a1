import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import logsumexp

from longtail.kernels.choice import fit_choices
from longtail.kernels.gibbs import sample_rows
from longtail.kernels.gradients import descend, error_gradient
from longtail.kernels.least_squares import pair_dots, solve_rows
from longtail.kernels.ridge import regress
from longtail.kernels.vectors import lanes_of
from tests.kernels.dense import holey, rows_of, seeds, zeroed


def table(random, height, width=16):
    return random.normal(0, 0.3, (height, width)).astype(np.float32)


@pytest.mark.parametrize(("width", "bias_ridge", "sharing"), [(16, 2.0, 0), (16, np.inf, 1), (64, 2.0, 1)])
@given(seed=seeds)
def test_conjugate_gradients_reach_the_normal_equations(width, bias_ridge, sharing, seed):
    random = np.random.default_rng(seed)
    weights, targets = holey(random, 6, 12), table(random, 6, 12)
    partners, factors = table(random, 12, width), table(random, 6, width)
    has_bias = np.isfinite(bias_ridge)
    biases, ridges = table(random, 1, 6)[0] * has_bias, random.uniform(0.5, 2, 6).astype(np.float32)
    shared = (partners.T @ partners)[: sharing * width]
    error_before = np.nansum(weights * (targets - biases[:, None] - factors @ partners.T) ** 2)
    problem = rows_of(weights), targets[weights > 0], partners, shared, ridges, bias_ridge
    assert solve_rows(*problem, 100, factors, biases, lanes_of(factors)) == pytest.approx(error_before, 1e-4)
    design = np.column_stack([partners, np.full(12, float(has_bias))])
    for row, weight in enumerate(zeroed(weights)):
        system = design.T * weight @ design + np.diag([*[ridges[row]] * width, bias_ridge if has_bias else 1])
        system[: len(shared), :width] += shared
        expected = np.linalg.solve(system, design.T * weight @ targets[row])
        assert_allclose([*factors[row], biases[row]], expected, atol=1e-4)


@given(seeds)
def test_pair_dots(seed):
    random = np.random.default_rng(seed)
    left, right = table(random, 5), table(random, 7)
    ones, others = random.integers(0, 5, 20, np.int32), random.integers(-1, 7, 20, np.int32)
    expected = (left @ right.T)[ones, others] * (others >= 0)
    assert_allclose(pair_dots(left, right, ones, others), expected, atol=1e-6)


@given(seeds)
def test_stochastic_descent(seed):
    random = np.random.default_rng(seed)
    users, items = random.integers(0, 4, (2, 30), np.int32)
    targets, state = table(random, 1, 30)[0], [table(random, 4), table(random, 1, 4)[0]]
    state += [table(random, 4), table(random, 1, 4)[0]]
    (p, a, q, b), squares = (array.astype(float) for array in state), 0
    for u, i, target in zip(users, items, targets, strict=True):
        error = target - a[u] - b[i] - p[u] @ q[i]
        squares += error**2
        a[u], b[i] = a[u] + 0.1 * (error - 0.2 * a[u]), b[i] + 0.1 * (error - 0.2 * b[i])
        p[u], q[i] = p[u] + 0.1 * (error * q[i] - 0.2 * p[u]), q[i] + 0.1 * (error * p[u] - 0.2 * q[i])
    assert descend(users, items, targets, 0.1, 0.2, *state, (0,)) == pytest.approx(squares, 1e-4)
    for found, expected in zip(state, (p, a, q, b), strict=True):
        assert_allclose(found, expected, atol=1e-5)


@given(seeds)
def test_error_gradient(seed):
    random = np.random.default_rng(seed)
    targets, own, partners = holey(random, 5, 7), random.normal(size=(5, 3)), random.normal(size=(7, 3))
    errors = zeroed(own @ partners.T - targets)
    cost, gradient = error_gradient(rows_of(targets), own, partners)
    assert cost == pytest.approx((errors**2).sum() / 2)
    assert_allclose(gradient, errors @ partners)


@given(seeds)
def test_gibbs_draws_from_each_conditional(seed):
    random = np.random.default_rng(seed)
    targets, partners = holey(random, 5, 7), table(random, 7, 3)
    rows, draws = table(random, 5, 3), table(random, 5, 3)
    means, precisions, expected = random.normal(size=3), random.uniform(1, 3, 3), rows.astype(float)
    for row, known in enumerate(targets > 0):
        joint = np.diag(precisions) + 2 * partners[known].T @ partners[known]
        center = np.linalg.solve(joint, precisions * means + 2 * partners[known].T @ targets[row, known])
        for c in range(3):
            shift = joint[c] @ (expected[row] - center) / joint[c, c]
            expected[row, c] += draws[row, c] / joint[c, c] ** 0.5 - shift
    squares = sample_rows(rows_of(targets), partners, 2.0, means, precisions, draws, rows)
    assert_allclose(rows, expected, atol=1e-4)
    assert squares == pytest.approx(np.nansum((targets - expected @ partners.T) ** 2), 1e-3, 1e-4)


@given(seeds)
def test_ridge_regression_leaves_the_intercept_free(seed):
    random = np.random.default_rng(seed)
    ratings, features = holey(random, 5, 10), holey(random, 10, 4) - 3
    coefficients, intercepts = regress(rows_of(ratings), rows_of(features), 4, 0.7)
    dual = np.zeros(ratings.shape)
    dual[ratings > 0] = coefficients
    for user in np.flatnonzero((ratings > 0).any(axis=1)):
        known = ratings[user] > 0
        design = np.column_stack([zeroed(features), np.ones(10)])[known]
        expected = np.linalg.solve(
            design.T @ design + np.diag([0.7] * 4 + [0]), design.T @ ratings[user, known]
        )
        assert_allclose([*dual[user] @ zeroed(features), intercepts[user]], expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_choice_weights_minimise_the_softmax_cost(seed):
    random = np.random.default_rng(seed)
    features, offered = random.normal(size=(40, 8, 3)).astype(np.float32), random.random((40, 8)) < 0.8
    offered[:, 0] = True
    chosen, prior = offered & (features[:, :, 1] > 0.8), np.array([1.0, 0, 0])
    chosen[:, 0] |= ~chosen.any(axis=1)

    def cost(weights):
        scores = features @ weights
        misses = logsumexp(scores, axis=1, b=offered) - (scores * chosen).sum(axis=1) / chosen.sum(axis=1)
        return misses.sum() + np.sum((weights - prior) ** 2)

    assert_allclose(fit_choices(features, offered, chosen, prior, 2.0), minimize(cost, prior).x, atol=1e-3)
