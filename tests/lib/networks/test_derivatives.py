from itertools import pairwise

import numpy as np
import pytest
from scipy.special import expit, logit

from deepmom.lib.networks import Fit, to_keras
from deepmom.lib.networks.derivatives import input_gradients, mean_hessian

FORMULAS = {
    "tanh": np.tanh,
    "elu": lambda z: np.where(z > 0, z, np.exp(z) - 1),
    "silu": lambda z: z / (1 + np.exp(-z)),
    "relu": lambda z: np.where(z > 0, z, 0),
}
RNG = np.random.default_rng(0)
X = RNG.normal(size=(6, 5))
SHARES = np.array([0.5, 0.2, 0.2, 0.1])
WEIGHTS = RNG.normal(size=6)


def random_fits(activation):
    """Networks of one to four hidden layers."""
    rng = np.random.default_rng(1)
    fits = []
    for hidden in [(7,), (7, 4), (6, 4, 3), (6, 4, 3, 3)]:
        layers = [
            (rng.normal(0, 0.6, (a, b)), rng.normal(0, 0.3, b))
            for a, b in pairwise((5, *hidden, 1))
        ]
        fits.append(Fit(activation, [values for layer in layers for values in layer], np.zeros(1)))
    return fits


def probability(fits, x):
    total = 0
    for share, fit in zip(SHARES, fits, strict=True):
        units = x
        for kernel, bias in zip(fit.weights[:-2:2], fit.weights[1:-2:2], strict=True):
            units = FORMULAS[fit.activation](units @ kernel + bias)
        total += share * expit(units @ fit.weights[-2] + fit.weights[-1])[:, 0]
    return total


def differences(function, x, step=1e-4):
    return np.stack(
        [(function(x + h) - function(x - h)) / (2 * step) for h in step * np.eye(5)], -1
    )


@pytest.mark.parametrize("activation", FORMULAS)
def test_gradients_match_finite_differences(activation):
    fits = random_fits(activation)
    expected = differences(lambda x: probability(fits, x), X)
    np.testing.assert_allclose(input_gradients(fits, X, SHARES), expected, atol=1e-8)


@pytest.mark.parametrize("activation", FORMULAS)
@pytest.mark.parametrize(("of", "link"), [("probability", lambda p: p), ("logit", logit)])
def test_hessians_match_finite_differences(activation, of, link):
    fits = random_fits(activation)
    by_row = differences(lambda x: differences(lambda x: link(probability(fits, x)), x), X)
    expected = (WEIGHTS[:, None, None] * by_row).mean(0)
    np.testing.assert_allclose(mean_hessian(fits, X, WEIGHTS, of, SHARES), expected, atol=1e-6)
    np.testing.assert_allclose(
        mean_hessian(fits, X, WEIGHTS, of, SHARES, slice(3, None)), expected[:, 3:], atol=1e-6
    )


def test_derivatives_match_tensorflow():
    fits = [random_fits(activation)[2] for activation in FORMULAS]
    model = to_keras(fits)
    import tensorflow as tf

    x = tf.Variable(X, dtype=tf.float32)
    with tf.GradientTape(persistent=True) as outer:
        with tf.GradientTape() as inner:
            p = model(tf.identity(x))
        gradient = inner.gradient(p, x)
        columns = tf.unstack(gradient, axis=1)
    np.testing.assert_allclose(input_gradients(fits, X), gradient, atol=1e-6)
    hessian = np.stack([outer.gradient(column, x) for column in columns], -1).mean(0)
    np.testing.assert_allclose(mean_hessian(fits, X, of="probability"), hessian, atol=1e-6)
