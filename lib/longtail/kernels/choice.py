"""The conditional logit (McFadden 1974) is a linear model of which candidates a user chose."""

import numpy as np

_NEWTON_STEPS = 25


def softmax_terms(offered: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return what to add to each place's score, and its part of the user's choice.

    `offered` says how many candidates each place stands for. As a flag, it makes that one or none.
    """
    weights = offered.astype(np.float32)
    offsets = np.log(weights, out=np.full(weights.shape, -np.inf, np.float32), where=weights > 0)
    return offsets, (chosen / chosen.sum(axis=1, keepdims=True)).astype(np.float32)


def fit_choices(
    features: np.ndarray, offered: np.ndarray, chosen: np.ndarray, prior: np.ndarray, ridge: float
) -> np.ndarray:
    """Return the weights that make the chosen candidates likeliest under a softmax, held near `prior`.

    `features` is users by candidates by features. Every user counts once, however many they chose. The
    problem is convex, so rounding in the features cannot lead to another answer.
    """
    offsets, targets = softmax_terms(offered, chosen)
    flat = features.reshape(-1, features.shape[2])
    wanted = targets.ravel() @ flat

    def cost_and_shares(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = features @ weights.astype(np.float32) + offsets
        peaks = scores.max(axis=1, keepdims=True)
        shares = np.exp(scores - peaks)
        totals = shares.sum(axis=1, keepdims=True)
        cost = (
            (peaks + np.log(totals)).sum(dtype=float)
            - wanted @ weights
            + ridge / 2 * np.sum((weights - prior) ** 2)
        )
        return cost, shares / totals

    weights = prior.astype(float)
    cost, shares = cost_and_shares(weights)
    for _ in range(_NEWTON_STEPS):
        weighted = features * shares[:, :, None]
        expected = weighted.sum(axis=1).astype(float)
        gradient = expected.sum(axis=0) - wanted + ridge * (weights - prior)
        curvature = weighted.reshape(flat.shape).T @ flat - expected.T @ expected + ridge * np.eye(len(prior))
        step = np.linalg.solve(curvature, gradient)
        if step @ gradient < 1e-6:
            break
        # Near the minimum a full step is safe, and the change in cost is below its rounding.
        while (trial := cost_and_shares(weights - step))[0] > cost and step @ gradient > 0.1:
            step /= 2
        weights, (cost, shares) = weights - step, trial
    return weights
