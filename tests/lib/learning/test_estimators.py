import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler
from sklearn.utils.estimator_checks import check_estimator

from deepmom.lib.errors import InputError
from deepmom.lib.learning.estimators import NetworkClassifier, NetworkRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(6000, 3))
EXPECTED = 0.01 + 0.02 * X[:, 0]
RETURNS = EXPECTED + 0.05 * RNG.standard_t(4, len(X))
QUICK = {"hidden": (8,), "learning_rate": 0.01, "batch_size": 64, "fits": 2, "max_epochs": 8}


@pytest.fixture(scope="module", autouse=True)
def one_worker():
    """Every worker would compile every shape."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEEPMOM_WORKERS", "1")
        patch.delenv("DEEPMOM_SCHEDULER", raising=False)
        yield


@pytest.mark.parametrize("estimator", [NetworkClassifier, NetworkRegressor])
def test_scikit_learns_estimator_checks(estimator):
    model = estimator((8,), activation="tanh", learning_rate=0.01, fits=1, max_epochs=15)
    results = check_estimator(model, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45


def test_raw_returns_are_learnt_in_any_units():
    predicted = NetworkRegressor(**QUICK).fit(X, RETURNS).predict(X)
    assert np.abs(predicted - EXPECTED).mean() < 0.004
    percent = NetworkRegressor(**QUICK).fit(1000 * X + 7, 100 * RETURNS).predict(1000 * X + 7)
    np.testing.assert_allclose(percent, 100 * predicted, atol=1e-3)


def test_probabilities_of_a_rare_class_are_the_planted_ones():
    truth = 1 / (1 + np.exp(2.5 - X[:, 0]))
    labels = np.where(np.random.default_rng(1).random(len(X)) < truth, "rare", "common")
    model = NetworkClassifier(**QUICK).fit(X, labels)
    assert list(model.classes_) == ["common", "rare"]
    assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.02


@pytest.mark.parametrize(
    ("estimator", "y"), [(NetworkClassifier, RETURNS > 0), (NetworkRegressor, RETURNS)]
)
def test_the_last_rows_are_the_validation_set_and_are_not_learnt_from(estimator, y):
    def weights(*data, **validation):
        model = estimator(**QUICK | {"max_epochs": 1}).fit(*data, **validation)
        return model.fits_[0].weights[0], model.fits_[0].losses[0]

    whole = weights(X, y)
    given = weights(X[:4800], y[:4800], X_val=X[4800:], y_val=y[4800:])
    other = weights(X[:4800], y[:4800], X_val=9 * X[:50], y_val=y[:50])
    assert np.array_equal(whole[0], given[0]) and np.array_equal(whole[0], other[0])
    assert whole[1] == given[1] != other[1]


def test_a_grid_search_over_a_pipeline_picks_the_network_that_learns_and_pickles():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    pipeline = make_pipeline(RobustScaler(), NetworkRegressor(**QUICK))
    grid = {"networkregressor__learning_rate": [1e-7, 0.01]}
    search = GridSearchCV(pipeline, grid, cv=TimeSeriesSplit(2)).fit(frame, RETURNS)
    assert search.best_params_ == {"networkregressor__learning_rate": 0.01}
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict(frame), search.predict(frame))


def test_fits_inside_scikit_learns_own_processes_are_the_same():
    model = NetworkRegressor(**QUICK)
    scores = [cross_val_score(model, X, RETURNS, cv=2, n_jobs=jobs) for jobs in (1, 2)]
    np.testing.assert_allclose(*scores, rtol=1e-6)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"hidden": 8}, "hidden is 8"),
        ({"fits": 0}, "fits is 0"),
        ({"learning_rate": -1}, "learning_rate is -1"),
        ({"batch_size": "big"}, "batch_size is 'big'"),
        ({"validation_fraction": 1}, "validation_fraction is 1"),
        ({"activation": "gelu"}, "Unknown activation"),
        ({"dropout": 1}, "dropout rate"),
        ({"learning_rate": 1e30}, "not finite"),
    ],
)
def test_bad_parameters_are_refused(parameters, message):
    with pytest.raises(InputError, match=message):
        NetworkRegressor(**QUICK | parameters).fit(X, RETURNS)


def test_bad_data_is_refused():
    with pytest.raises(InputError, match="both X_val and y_val"):
        NetworkRegressor().fit(X, RETURNS, X_val=X)
    with pytest.raises(InputError, match="only one class"):
        NetworkClassifier().fit(X, np.arange(len(X)) > 5000)


def test_importing_loads_no_tensorflow():
    script = "import sys, deepmom.lib.learning.estimators; assert 'tensorflow' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
