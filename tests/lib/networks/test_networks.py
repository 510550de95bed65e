import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import log_loss as sklearn_log_loss

from deepmom.lib.networks import _BLOCK as BLOCK
from deepmom.lib.networks import Fit, log_loss, predict_probability, save_keras, to_keras
from deepmom.lib.networks.activations import ACTIVATIONS
from deepmom.lib.search.priors import PRIORS, draw_point

X = np.random.default_rng(0).normal(size=(BLOCK + 300, 6)).astype(np.float32)


def make_fit(activation, seed=0):
    rng = np.random.default_rng(seed)
    shapes = [(6, 16), (16,), (16, 8), (8,), (8, 1), (1,)]
    return Fit(
        activation, [rng.normal(0, 0.5, shape).astype(np.float32) for shape in shapes], np.array([])
    )


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_outputs_agree_with_keras(activation):
    fit = make_fit(activation)
    np.testing.assert_allclose(
        fit.output(X), to_keras([fit], "regress")(X).numpy()[:, 0], atol=2e-5
    )


def test_a_saved_model_is_plain_keras_and_predicts_the_mean_of_its_fits(tmp_path):
    fits = [make_fit("silu", seed) for seed in range(3)]
    save_keras(fits, tmp_path / "model.keras")
    import keras

    model = keras.saving.load_model(tmp_path / "model.keras")
    assert all(type(layer).__module__.startswith("keras.") for layer in model.layers)
    np.testing.assert_allclose(model(X).numpy()[:, 0], predict_probability(fits, X), atol=1e-6)


@pytest.mark.parametrize("rows", [0, 1, 37, BLOCK, BLOCK + 1])
def test_a_rows_output_does_not_depend_on_later_rows(rows):
    fit = make_fit("elu")
    assert np.array_equal(fit.output(X[:rows]), fit.output(X)[:rows])


def test_log_loss_agrees_with_scikit_learn_and_stays_finite():
    y, p = X[:, 0] > 0, predict_probability([make_fit("tanh")], X)
    assert log_loss(y, p).mean() == pytest.approx(sklearn_log_loss(y, p), rel=1e-12)
    assert np.isfinite(log_loss(np.array([1, 0]), np.array([0, 1]))).all()


def test_draws_follow_the_priors():
    rng = np.random.default_rng(0)
    points = [draw_point(rng) for _ in range(3000)]
    draws = {name: np.array([point[name] for point in points]) for name in PRIORS}
    assert stats.kstest(np.log10(draws["learning_rate"]), stats.uniform(-4, 2).cdf).pvalue > 0.001
    assert stats.kstest(draws["dropout"], stats.uniform(0, 0.7).cdf).pvalue > 0.001
    for name in ("layers", "width", "activation", "batch_size"):
        assert (
            stats.chisquare([np.sum(draws[name] == choice) for choice in PRIORS[name]]).pvalue
            > 0.001
        )
