import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss, mean_squared_error

from deepmom.lib.learning.boosting import MOST_ROUNDS, Trees, fit_boosting


def problem(task, rows=3000):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2 * rows, 5))
    truth = 2 * x[:, 0] * (x[:, 1] > 0)
    y = (
        (rng.random(len(x)) < expit(truth)).astype(float)
        if task == "classify"
        else truth + rng.normal(size=len(x))
    )
    x[rng.random(x.shape) < 0.01] = np.nan
    return (x[:rows], y[:rows], x[rows:], y[rows:]), truth[rows:]


@pytest.mark.parametrize(
    ("task", "loss"), [("classify", log_loss), ("regress", mean_squared_error)]
)
def test_it_learns_an_interaction_and_stops_at_its_best_round(task, loss):
    data, truth = problem(task)
    model = fit_boosting(*data, Trees(learning_rate=0.2, min_data_in_leaf=50), task=task)
    assert np.corrcoef(model.predict(data[2]), truth)[0, 1] > 0.85
    assert model.loss == pytest.approx(loss(data[3], model.predict(data[2])))
    assert 1 < model.rounds < MOST_ROUNDS
    assert model.loss < loss(
        data[3], model.booster.predict(data[2], num_iteration=model.rounds - 1)
    )


def test_too_few_rows_to_split_give_a_constant():
    data, _ = problem("classify", rows=100)
    model = fit_boosting(*data)
    assert model.predict(data[2]) == pytest.approx(data[1].mean())
    assert len(model.predict(data[2][:0])) == 0
