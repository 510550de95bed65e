"""The usual ways to train the same networks, and the data that the training benchmarks share.

Each peer returns every epoch's validation loss and seconds of processor time.
"""

import os
import time
from typing import Any

import numpy as np

from deepmom.lib.networks import Examples, Network
from deepmom.lib.networks.backend import load_tensorflow

# The source's sizes.
TRAINING_ROWS = 105_177
VALIDATION_ROWS = 41_408
FEATURES = 86

Epoch = tuple[float, float]


def simulate_examples(signal: float) -> tuple[Examples, Examples]:
    """Training and validation sets. A `signal` of 0.02 is as faint as that of monthly returns."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((TRAINING_ROWS + VALIDATION_ROWS, FEATURES), np.float32)
    score = signal * (x[:, 0] + 0.5 * x[:, 1] * x[:, 2]) + rng.standard_normal(len(x))
    y = (score > 0).astype(np.float32)
    training = Examples(x[:TRAINING_ROWS], y[:TRAINING_ROWS])
    validation = Examples(x[TRAINING_ROWS:], y[TRAINING_ROWS:])
    return training, validation


def load_keras() -> Any:
    """Keras on one thread, with oneDNN, which is TensorFlow's default on recent processors."""
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
    load_tensorflow().get_logger().setLevel("ERROR")
    import keras

    return keras


def fit_keras(
    network: Network, training: Examples, validation: Examples, epochs: int, **options: Any
) -> list[Epoch]:
    """One call of `fit` on a new model; `options` go to `compile`."""
    keras = load_keras()
    model = keras.Sequential([keras.Input((FEATURES,))])
    for width in network.hidden:
        model.add(keras.layers.Dense(width, network.activation))
        model.add(keras.layers.Dropout(network.dropout))
    model.add(keras.layers.Dense(1))
    loss = keras.losses.BinaryCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(network.learning_rate), loss, **options)
    ticks = [time.process_time()]
    clock = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: ticks.append(time.process_time())
    )
    held_out = validation.x, validation.y
    history = model.fit(
        training.x, training.y, network.batch_size, epochs, 0, [clock], validation_data=held_out
    )
    return list(zip(history.history["val_loss"], np.diff(ticks), strict=True))


def fit_torch(
    network: Network, training: Examples, validation: Examples, epochs: int
) -> list[Epoch]:
    """The same in PyTorch, with the data held as tensors (no `DataLoader`) and fused Adam."""
    import torch
    from torch import nn

    torch.set_num_threads(1)
    torch.manual_seed(0)
    activation = {"elu": nn.ELU, "tanh": nn.Tanh, "silu": nn.SiLU}[network.activation]
    model = nn.Sequential()
    inputs = FEATURES
    for width in network.hidden:
        model.extend([nn.Linear(inputs, width), activation(), nn.Dropout(network.dropout)])
        inputs = width
    model.extend([nn.Linear(inputs, 1), nn.Flatten(0)])
    for weights in model.parameters():
        if weights.ndim == 2:
            nn.init.xavier_uniform_(weights)
        else:
            nn.init.zeros_(weights)
    optimizer = torch.optim.Adam(model.parameters(), network.learning_rate, fused=True)
    loss = nn.BCEWithLogitsLoss()
    x, y, held_x, held_y = map(
        torch.from_numpy, (training.x, training.y, validation.x, validation.y)
    )
    history = []
    for _ in range(epochs):
        start = time.process_time()
        model.train()
        for rows in torch.randperm(len(x)).split(network.batch_size):
            optimizer.zero_grad()
            loss(model(x.index_select(0, rows)), y[rows]).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            value = loss(torch.cat([model(block) for block in held_x.split(2048)]), held_y).item()
        history.append((value, time.process_time() - start))
    return history
