import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from linearmodels import FamaMacBeth, PooledOLS
from sklearn.covariance import LedoitWolf

from deepmom.lib.errors import InputError
from deepmom.lib.risk_model import FactorModel, simulate_bonds
from deepmom.lib.statistics import hac_lags

NAMES = ["a", "b", "sector"]


def simulate(stocks, months, seed=0):
    """Returns from a known model, and their true covariance. `a` and `b` correlate by 0.9."""
    rng = np.random.default_rng(seed)
    a, noise = rng.normal(size=(2, stocks))
    firms = pd.DataFrame(
        {
            "id": range(stocks),
            "a": a,
            "b": 0.9 * a + 0.44 * noise,
            "sector": rng.choice(list("XYZ"), stocks),
        }
    )
    loadings = np.column_stack(
        [np.ones(stocks), firms[["a", "b"]], pd.get_dummies(firms["sector"])]
    )
    common, specific = (
        np.array([0.04, 0.01, 0.005, 0.02, 0.02, 0.02]),
        rng.uniform(0.02, 0.15, stocks),
    )
    returns = rng.normal([0.005, 0.003, 0, 0, 0, 0], common, (months, 6)) @ loadings.T + rng.normal(
        0, specific, (months, stocks)
    )
    table = pd.DataFrame({"date": pd.date_range("1950-01-31", periods=months, freq="ME")}).merge(
        firms, how="cross"
    )
    return table.assign(next_return=returns.ravel()), loadings * common**2 @ loadings.T + np.diag(
        specific**2
    )


@pytest.fixture(scope="module")
def table():
    return simulate(60, 50)[0].sample(frac=0.9, random_state=0)


def gls_weights(panel, design):
    residual = (
        panel["next_return"]
        .groupby("date", group_keys=False)
        .apply(lambda y: y - design.loc[y.index] @ np.linalg.lstsq(design.loc[y.index], y)[0])
    )
    squares = (residual**2).unstack(0)
    variance = pd.DataFrame(squares.iloc[0].mean(), squares.index, squares.columns)
    for t in range(1, len(squares)):
        past = squares.iloc[max(t - 36, 0) : t]
        variance.iloc[t] = (past.sum() + 6 * past.mean(axis=None)) / (past.count() + 6)
    return 1 / variance.T.stack().loc[panel.index]


@pytest.mark.parametrize("method", ["ols", "gls", "fama_macbeth"])
def test_premia_and_errors_match_linearmodels(table, method):
    panel = table.set_index(["id", "date"]).sort_index()
    design = pd.get_dummies(panel[NAMES], drop_first=True, dtype=float).assign(one=1.0)
    if method == "fama_macbeth":
        model = FamaMacBeth(panel["next_return"], design)
    else:
        model = PooledOLS(
            panel["next_return"],
            design,
            weights=gls_weights(panel, design) if method == "gls" else None,
        )
    theirs = model.fit(cov_type="kernel", bandwidth=hac_lags(50), debiased=False)
    ours = FactorModel(table, NAMES, standardise=False).fit(method).premia
    np.testing.assert_allclose(ours["premium"][["a", "b"]], theirs.params[["a", "b"]])
    np.testing.assert_allclose(
        ours["premium"]["sector: Z"] - ours["premium"]["sector: X"], theirs.params["sector_Z"]
    )
    np.testing.assert_allclose(ours["error"][["a", "b"]], theirs.std_errors[["a", "b"]])


def test_the_intercept_is_the_average_assets_return(table):
    factor_returns = FactorModel(table, NAMES).fit().factor_returns
    np.testing.assert_allclose(
        factor_returns["intercept"], table.groupby("date")["next_return"].mean()
    )


def test_shrinkage_matches_scikit_learn(table):
    model = FactorModel(table, NAMES)
    plain, shrunk = model.fit(shrinkage="none"), model.fit(shrinkage="covariance")
    np.testing.assert_allclose(plain.factor_covariance, plain.factor_returns.cov())
    np.testing.assert_allclose(
        shrunk.factor_covariance, LedoitWolf().fit(plain.factor_returns).covariance_ * 50 / 49
    )


def test_the_true_covariance_is_recovered():
    table, truth = simulate(150, 600)
    fit = FactorModel(table, NAMES).fit()
    errors = np.abs(np.sqrt(fit.risk()["variance"] / np.diag(truth)) - 1)
    assert errors.mean() < 0.05 and errors.max() < 0.2
    assert fit.covariance().to_numpy().mean() == pytest.approx(truth.mean(), rel=0.15)


def test_default_shrinkage_ignores_units_and_keeps_similar_exposures_offsetting(table):
    plain, scaled = (
        FactorModel(each, NAMES, standardise=False)
        for each in (table, table.assign(a=1000 * table["a"]))
    )
    np.testing.assert_allclose(plain.fit().covariance(), scaled.fit().covariance())
    tilt = plain.fit().exposures["a"] / 60
    risks = [
        plain.fit(shrinkage=kind).portfolio_risk(tilt)["non_diversifiable"]
        for kind in ("correlation", "none")
    ]
    assert risks[0] == pytest.approx(risks[1], rel=0.15)


@given(st.integers(0, 1000))
def test_risk_splits_agree_with_the_full_matrix(table, seed):
    fit = FactorModel(table[table["date"] < "1951"], NAMES).fit()
    weights = pd.Series(
        np.random.default_rng(seed).normal(size=len(fit.exposures)), fit.exposures.index
    )
    risk, covariance = fit.portfolio_risk(weights[::-1]), fit.covariance()
    assert risk["variance"] == pytest.approx(weights @ covariance @ weights)
    assert risk["diversifiable"] == pytest.approx(weights**2 @ fit.specific_variance)
    assert risk["expected_return"] == pytest.approx(weights @ fit.expected_returns)
    direct = np.linalg.solve(covariance, np.ones(len(weights)))
    np.testing.assert_allclose(fit.minimum_variance(), direct / direct.sum())


def test_a_fit_at_a_date_sees_neither_its_returns_nor_later_sectors(table):
    day = pd.Timestamp("1952-06-30")
    future = table.assign(
        sector=table["sector"].mask(table["date"] > day, "New"),
        next_return=table["next_return"].mask(table["date"] >= day, 9.0),
    )
    before, after = (FactorModel(each, NAMES).fit(at=day, window=24) for each in (table, future))
    pd.testing.assert_frame_equal(before.risk(), after.risk())
    assert list(before.factor_returns.index[[0, -1]].astype(str)) == ["1950-06-30", "1952-05-31"]


def test_missing_exposures_and_thin_periods_are_counted(table):
    gaps = table.assign(
        a=table["a"].mask(table["id"] == 0, np.inf), sector=table["sector"].mask(table["id"] == 1)
    )
    gaps = gaps[(gaps["date"] != gaps["date"].min()) | (gaps["id"] < 8)]
    filled = FactorModel(gaps, NAMES).fit()
    assert (filled.dropped_rows, filled.filled_rows) == (0, (gaps["id"] < 2).sum())
    assert filled.exposures.loc[0, "a"] == 0
    fit = FactorModel(gaps, NAMES, missing="drop").fit()
    assert (fit.dropped_rows, fit.dropped_periods) == ((gaps["id"] < 2).sum(), 1)
    with pytest.raises(InputError, match="no exposures for 0"):
        fit.portfolio_risk({0: 1.0})


def test_a_missing_exposure_is_its_dates_mean(table):
    gaps = table.assign(a=table["a"].mask(table["id"] % 3 == 0))
    by_hand = gaps.assign(a=gaps["a"].fillna(gaps.groupby("date")["a"].transform("mean")))
    ours, theirs = (FactorModel(each, NAMES, standardise=False).fit() for each in (gaps, by_hand))
    pd.testing.assert_frame_equal(ours.risk(), theirs.risk())


def test_exposures_that_start_late_keep_every_period_and_their_own_variance(table):
    late = table["date"] >= "1952"
    gaps = table.assign(b=table["b"].where(late | (table["id"] < 5)))
    gaps["sector"] = table["sector"].where(late)
    gaps["next_return"] += 0.2 * late  # a boom, which is no sector's premium
    fit = FactorModel(gaps, NAMES).fit("ols", shrinkage="none")
    assert (fit.dropped_rows, fit.dropped_periods) == (0, 0)
    early = FactorModel(table[~late], ["a"]).fit().factor_returns
    pd.testing.assert_frame_equal(fit.factor_returns.loc[:"1951"].dropna(axis=1), early)
    assert fit.factor_covariance.loc["b", "b"] == pytest.approx(fit.factor_returns["b"].var())
    sectors = fit.premia["premium"].filter(like="sector")
    assert sectors.to_numpy() @ gaps["sector"].value_counts().sort_index() == pytest.approx(0)
    assert sectors.abs().max() < 0.02


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (lambda rows: 2 * rows["a"] - rows["b"], "collinear: a, b, c\\."),
        (lambda rows: rows["sector"].str.lower(), "collinear: sector, c\\."),
        (lambda rows: 5.0, "c is collinear with the intercept"),
        (lambda rows: np.nan, "c in 0"),
        (lambda rows: rows["id"].astype(str), "fewer exposures"),
    ],
)
def test_bad_exposures_are_named(table, extra, message):
    with pytest.raises(InputError, match=message):
        FactorModel(table.assign(c=extra), [*NAMES, "c"], standardise=False)


def test_bonds_need_no_other_code():
    bonds = simulate_bonds()
    factor_returns = (
        FactorModel(bonds, ["duration", "rating"], standardise=False).fit().factor_returns
    )
    np.testing.assert_allclose(
        factor_returns["duration"], -bonds.groupby("date")["yields"].first(), atol=3e-4
    )


def test_a_model_and_its_results_show_their_size_and_premia():
    model = FactorModel(simulate_bonds(), ["duration", "rating"])
    results = model.fit(window=36)
    assert repr(model) == "FactorModel(duration, rating; 60 assets, 60 periods)"
    for shown in (repr(results), results._repr_html_()):
        assert "60 assets, 5 factors, 36 periods" in shown
        assert f"{results.premia.loc['duration', 'premium']:.3g}" in shown
