from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepmom.lib.errors import InputError
from deepmom.lib.networks import Examples, Network, epochs, log_loss, predict_probability
from deepmom.lib.networks.activations import ACTIVATIONS
from deepmom.lib.networks.backend import load_tensorflow
from deepmom.lib.networks.trainer import draw_batches, initial_weights, train

tf = load_tensorflow()
NETWORK = Network((16, 8), "tanh", 0.01, 0.0, 64)


def make_examples(task="classify", rows=600, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 5)).astype(np.float32)
    score = x[:, 0] + x[:, 1] * x[:, 2] + rng.normal(size=rows)
    if task == "rank":
        pairs = rng.integers(rows, size=(rows + 50, 2))
        return Examples(x, (score[pairs[:, 0]] > score[pairs[:, 1]]).astype(np.float32), pairs)
    return Examples(x, (score if task == "regress" else score > 0.3).astype(np.float32))


def train_in_keras(network, training, validation, task, count):
    """Keras' layers, losses, gradients and Adam, from the same start, batches and masks."""
    import keras

    rng = np.random.default_rng(0).spawn(1)[0]
    sizes = (10 if task == "rank" else 5, *network.hidden, 1)
    layers = [keras.layers.Dense(width, network.activation) for width in network.hidden] + [
        keras.layers.Dense(1)
    ]
    model = keras.Sequential([keras.Input(sizes[:1]), *layers])
    model.set_weights(initial_weights(sizes, rng))
    options = epochs.FitOptions(
        None, tf.constant(network.dropout), tf.constant(rng.integers(2**32), tf.uint32)
    )
    optimizer = keras.optimizers.Adam(network.learning_rate)
    loss = (
        keras.losses.MeanSquaredError()
        if task == "regress"
        else keras.losses.BinaryCrossentropy(from_logits=True)
    )

    def measure(examples, picks, step=None):
        if task == "rank":
            first, second = examples.x[examples.pairs[picks].T]
        units = (
            np.block([[first, second], [second, first]]) if task == "rank" else examples.x[picks]
        )
        for i, layer in enumerate(layers[:-1]):
            units = layer(units)
            if step is not None and network.dropout:
                mask = epochs.keep_mask(options, step, i, units.shape[1], len(units)).numpy().T
                units = units * mask / (1 - network.dropout)
        out = layers[-1](units)
        return loss(
            examples.y[picks, None],
            out[: len(picks)] - out[len(picks) :] if task == "rank" else out,
        )

    history = []
    for batches in islice(draw_batches(training.y, network.batch_size, task, rng), count):
        for picks in batches:
            with tf.GradientTape() as tape:
                value = measure(training, picks, int(optimizer.iterations))
            optimizer.apply(tape.gradient(value, model.trainable_weights), model.trainable_weights)
        history.append(
            (float(measure(validation, np.arange(len(validation)))), model.get_weights())
        )
    return history


@pytest.mark.parametrize(
    ("task", "activation", "dropout"),
    [
        ("classify", "tanh", 0.0),
        ("classify", "tanh", 0.4),
        ("classify", "elu", 0.4),
        ("regress", "silu", 0.4),
        ("regress", "relu", 0.0),
        ("rank", "elu", 0.2),
    ],
)
def test_the_same_batches_give_keras_weights_and_losses(task, activation, dropout):
    network = replace(NETWORK, activation=activation, dropout=dropout)
    training = make_examples(task, 300)
    validation = make_examples(task, 700, seed=1)
    [fit] = train(network, training, validation, task=task, fits=1, max_epochs=3)
    losses, weights = zip(*train_in_keras(network, training, validation, task, 3), strict=True)
    np.testing.assert_allclose(fit.losses, losses, rtol=1e-5)
    expected = weights[np.argmin(losses)]
    # The output's bias cancels in a pair's logit, and Adam blows up the rounding error that is left
    # of its gradient.
    compared = len(expected) - (task == "rank")
    for ours, theirs in zip(fit.weights[:compared], expected[:compared], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=5e-5)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_compiled_forward_pass_gives_numpys_loss(activation):
    data = make_examples("regress")
    network = replace(NETWORK, activation=activation)
    [fit] = train(network, data, data, task="regress", fits=1, max_epochs=1)
    assert np.mean((fit.output(data.x) - data.y) ** 2) == pytest.approx(fit.losses[0], rel=1e-6)


def test_masks_have_their_rate_and_no_correlation_across_units_rows_layers_steps_or_fits():
    def mask(seed, step, layer, rate=0.3):
        return epochs.keep_mask(
            epochs.FitOptions(None, rate, tf.constant(seed, tf.uint32)), step, layer, 64, 2048
        ).numpy()

    def assert_independent(series):
        scores = np.corrcoef(series)[np.triu_indices(len(series), 1)] * np.sqrt(series.shape[1])
        assert abs(scores).max() < 5 and 0.85 < scores.std() < 1.15

    for rate in (0.0, 0.05, 0.5, 0.7):
        assert mask(1, 0, 0, rate).mean() == pytest.approx(1 - rate, abs=0.005)
    assert mask(1, 0, 0, 0.0).all()
    seeds = np.random.default_rng(0).integers(2**32, size=3)
    masks = np.array(
        [mask(seed, step, layer) for seed in seeds for step in range(6) for layer in range(3)]
    )
    assert_independent(masks.reshape(len(masks), -1))
    assert_independent(np.hstack(masks[:8]))
    assert_independent(np.vstack(masks).T[:100])


@given(st.integers(1, 200), st.integers(1, 200), st.sampled_from([2, 16, 256]))
def test_every_minibatch_is_balanced_and_deals_each_class_evenly(zeros, ones, size):
    y = np.repeat([0, 1], [zeros, ones])
    batches = next(draw_batches(y, size, "classify", np.random.default_rng(0)))
    assert (
        batches.shape == (np.ceil(len(y) / size), size) and (y[batches].mean(axis=1) == 0.5).all()
    )
    uses = np.bincount(batches.ravel(), minlength=len(y))
    assert np.ptp(uses[:zeros]) <= 1 and np.ptp(uses[zeros:]) <= 1


def test_a_fit_stops_after_its_patience_and_keeps_its_best_epoch():
    validation = make_examples(seed=1)
    for fit in train(
        NETWORK, make_examples(rows=200), validation, fits=3, max_epochs=500, patience=4
    ):
        assert len(fit.losses) == np.argmin(fit.losses) + 1 + 4
        kept = log_loss(validation.y, predict_probability([fit], validation.x)).mean()
        assert kept == pytest.approx(fit.losses.min(), abs=1e-6)


def test_fits_differ_from_each_other_and_do_not_depend_on_their_number():
    data = make_examples()
    network = replace(NETWORK, dropout=0.2)
    one, three = (train(network, data, data, fits=fits, max_epochs=2) for fits in (1, 3))
    assert np.array_equal(one[0].weights[0], three[0].weights[0])
    assert len({fit.losses[-1] for fit in three}) == 3


def test_other_rates_and_row_counts_do_not_compile_again():
    train(NETWORK, make_examples(), make_examples(), fits=1, max_epochs=1)
    before = len(epochs._compiled)
    other = replace(NETWORK, learning_rate=0.002, dropout=0.5)
    train(other, make_examples(rows=5000), make_examples(rows=7), fits=1, max_epochs=1)
    assert len(epochs._compiled) == before


def test_rows_beyond_the_standard_length_are_used():
    data = make_examples(rows=2**17 + 3000)
    [fit] = train(Network((), "tanh", 0.01, 0, 2048), data, data, fits=1, max_epochs=1)
    assert log_loss(data.y, predict_probability([fit], data.x)).mean() == pytest.approx(
        fit.losses[0], abs=1e-6
    )


def test_a_fit_that_blows_up_stops_at_once():
    data = make_examples("regress")
    [fit] = train(Network((16, 8), "relu", 1e30, 0, 64), data, data, task="regress", fits=1)
    assert len(fit.losses) == 1 and not np.isfinite(fit.losses[0])


GOOD = make_examples()


@pytest.mark.parametrize(
    ("network", "examples", "task", "message"),
    [
        (replace(NETWORK, activation="gelu"), GOOD, "classify", "Unknown activation"),
        (replace(NETWORK, dropout=1), GOOD, "classify", "dropout"),
        (replace(NETWORK, batch_size=33), GOOD, "classify", "even batch size"),
        (NETWORK, GOOD, "classification", "Unknown task"),
        (NETWORK, GOOD, "rank", "pairs"),
        (NETWORK, Examples(GOOD.x, GOOD.y[1:]), "classify", "one target"),
        (NETWORK, Examples(GOOD.x[:0], GOOD.y[:0]), "classify", "one target"),
        (NETWORK, Examples(GOOD.x, GOOD.y * np.nan), "regress", "missing"),
        (NETWORK, Examples(GOOD.x, GOOD.y * 2), "classify", "0 or 1"),
        (NETWORK, Examples(GOOD.x, GOOD.y * 0), "classify", "all the same"),
        (NETWORK, Examples(GOOD.x, GOOD.y[:1], np.array([[0, 600]])), "rank", "row numbers"),
    ],
)
def test_bad_input_is_refused(network, examples, task, message):
    with pytest.raises(InputError, match=message):
        train(network, examples, examples, task=task)
