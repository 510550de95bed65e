import numpy as np
import pandas as pd
import pytest

from deepmom.lib.learning.distillation import apply_formula, distil


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    dates = np.sort(rng.integers(30, size=600))
    stock = rng.normal(size=(600, 4)) @ rng.normal(size=(4, 4)) + 1
    market = rng.normal(0.5, 1, (30, 2))[dates]
    target = np.tanh(stock[:, 0] * market[:, 1] + stock[:, 2]) + rng.normal(size=30)[dates]
    return stock, market, target, dates


def test_selection_and_weights_match_least_squares_on_every_product(rows):
    stock, market, target, dates = rows
    columns = {
        (j, k): stock[:, j] * (1 if k is None else market[:, k])
        for j in range(4)
        for k in (None, 0, 1)
    }
    dummies = pd.get_dummies(dates).to_numpy(float)

    def fit(terms):
        design = np.column_stack([*(columns[term] for term in terms), dummies])
        weights, [error], *_ = np.linalg.lstsq(design, target)
        return error, weights[: len(terms)]

    chosen = []
    for formula in distil(*rows, terms=6):
        left = [term for term in columns if term not in chosen]
        chosen.append(min(left, key=lambda term: fit([*chosen, term])[0]))
        assert [(term.stock, term.market) for term in formula] == chosen
        assert [term.weight for term in formula] == pytest.approx(fit(chosen)[1])
    assert len(chosen) == 6


def test_copies_and_constants_never_enter(rows):
    stock, market, target, dates = rows
    padded = np.column_stack([stock[:, 0], 2 * stock[:, 0], np.zeros(600), np.ones(600)])
    formulas = distil(padded, market[:, :0], target, dates, terms=4)
    assert len(formulas) == 1
    assert formulas[0][0].stock in (0, 1)


def test_a_target_that_never_differs_between_stocks_has_no_formula(rows):
    stock, market, _, dates = rows
    assert distil(stock, market, 50.1 + market[:, 0], dates, terms=3) == []
    assert not apply_formula([], stock, market).any()
