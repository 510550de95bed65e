from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

from deepmom.lib.backtest import backtest
from deepmom.lib.errors import InputError
from deepmom.lib.panel import Inputs
from deepmom.lib.portfolios.costs import Costs
from deepmom.lib.portfolios.optimised import Optimised
from deepmom.lib.portfolios.rebalancing import rebalance
from deepmom.lib.portfolios.risk import principal_risk
from deepmom.lib.portfolios.rules import Quantiles
from deepmom.lib.risk_model import FactorModel
from deepmom.lib.simulator import simulate_market

DATE = pd.Timestamp("1992-06-30")


def wide(data, column, days, ids):
    table = data.panel.astype({"id": str}).pivot(index="date", columns="id", values=column)
    return table[:DATE][-days:][ids].astype(float)


def factor_model(data):
    panel = data.panel.assign(
        month=data.panel["date"].dt.to_period("M"), growth=1 + data.panel["ret"]
    )
    months = panel.groupby(["id", "month"]).agg(
        date=("date", "last"), size=("market_cap", "last"), growth=("growth", "prod")
    )
    months["next_return"] = months.groupby("id")["growth"].shift(-1) - 1
    months = months[months["date"] == months.groupby("month")["date"].transform("max")]
    return FactorModel(months.reset_index(), ["size", "growth"])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"neutral": "beta", "max_weight": 0.01},
        {"neutral": "sector", "max_weight": None},
        {"neutral": ("beta", "sector"), "max_volume": 0.1, "capital": 1e8},
        {"long_only": True},
        {"long_only": True, "neutral": ("beta", "sector"), "max_weight": 0.2},
        {"risk": "fundamental"},
    ],
    ids=str,
)
def test_a_day_is_the_documented_problem_as_cvxpy_solves_it(small_market, options):
    data, scores = small_market
    today = scores[scores["date"] == DATE].astype({"id": str}).set_index("id")["score"]
    ids = rebalance(today, data, Quantiles(2), date=DATE).orders.index
    held = pd.Series(np.random.default_rng(0).normal(0, 0.01, len(ids)), ids)
    risk = principal_risk(wide(data, "ret", 252, ids).to_numpy().T.copy())
    specific = risk.specific
    covariance = risk.loadings @ risk.loadings.T + np.diag(specific)
    if "risk" in options:
        options = {"risk": factor_model(data)}
        fitted = options["risk"].fit(at=DATE)
        specific = fitted.specific_variance[ids].to_numpy()
        covariance = fitted.covariance().loc[ids, ids].to_numpy()
    rule = Optimised(**options)

    ranks = today[ids].rank()
    expected = 0.02 * np.sqrt(specific) * ((ranks - ranks.mean()) / ranks.std(ddof=0)).to_numpy()
    caps = wide(data, "market_cap", 1, ids).to_numpy()[0]
    market = caps / caps.sum()
    betas = covariance @ market / (market @ covariance @ market)
    w = cp.Variable(len(ids))
    active = w - market if rule.long_only else w
    limits = [cp.sum(active) == 0, cp.abs(w) <= (rule.max_weight or 9)]
    if rule.long_only:
        limits.append(w >= 0)
    if rule.max_volume:
        traded = (wide(data, "close", 63, ids) * wide(data, "volume", 63, ids)).median()
        limits.append(1e2 * cp.abs(w) <= 0.1 * traded.to_numpy() / 1e6)
    if "beta" in (rule.neutral or ""):
        limits.append(betas @ active == 0)
    if "sector" in (rule.neutral or ""):
        published = data.fundamentals[data.fundamentals["available"] < DATE].astype({"id": str})
        sector = published.groupby("id")["sector"].last().astype(str).reindex(ids).fillna("")
        limits.append(pd.get_dummies(sector).to_numpy(float).T @ active == 0)
    gain = expected @ w - 10 * cp.quad_form(w, covariance) - 0.0005 * cp.norm1(w - held.to_numpy())
    cp.Problem(cp.Maximize(1e4 * gain), limits).solve(cp.CLARABEL)

    step = rebalance(today, data, rule, held, DATE, cost_bp=5)
    np.testing.assert_allclose(step.orders["weight"], w.value, atol=1e-6)
    forecast = [expected @ w.value, (w.value @ covariance @ w.value) ** 0.5, betas @ w.value]
    np.testing.assert_allclose(
        step.forecast[["expected_return", "volatility", "beta"]], forecast, atol=1e-6
    )


def test_only_the_order_of_scores_matters(small_market):
    data, scores = small_market
    stretched = scores.assign(score=1e9 * np.exp(50 * scores["score"])).sample(frac=1)
    books = [backtest(table, data, Optimised(), 10).weights for table in (scores, stretched)]
    pd.testing.assert_frame_equal(*books)


@pytest.mark.parametrize(("stocks", "every"), [(2, 1), (3, 5), (30, 21), (300, 63)])
def test_any_table_works_from_the_first_day_of_bare_returns(stocks, every):
    rng = np.random.default_rng(0)
    days = pd.bdate_range("2020-01-01", periods=70, unit="us")
    panel = pd.MultiIndex.from_product([days, range(stocks)], names=["date", "id"]).to_frame(False)
    panel["ret"] = rng.normal(0, 0.02, len(panel)) * (panel["id"] > 0)
    scores = panel[panel["date"].isin(days[::every])].assign(score=lambda rows: -rows["id"])
    book = backtest(scores, Inputs(panel), Optimised(neutral="beta" if stocks > 3 else None), 10)
    assert book.returns.notna().all(axis=None)
    assert book.weights["weight"].abs().max() <= 0.05
    np.testing.assert_allclose(book.weights.groupby("date")["weight"].sum(), 0, atol=1e-9)


@pytest.mark.parametrize("risk", [lambda data: None, factor_model], ids=["components", "model"])
def test_no_weight_or_cost_depends_on_later_data(small_market, risk):
    data, scores = small_market
    panel = data.panel.copy()
    later = panel["date"] > DATE
    noise = np.random.default_rng(0).uniform(0.5, 1.5, len(panel))
    for column in ("ret", "open", "high", "low", "close", "volume", "market_cap"):
        panel[column] = panel[column].mask(
            later, (panel[column] * noise).astype(panel[column].dtype)
        )
    statements = data.fundamentals.copy()
    statements.loc[statements["available"] > DATE, "sector"] = "Energy"
    books = []
    for inputs in (data, replace(data, panel=panel, fundamentals=statements)):
        rule = Optimised(
            neutral=("beta", "sector"), max_volume=1, capital=1e8, risk=risk(inputs), ic=0.2
        )
        costs = Costs(capital=1e8, borrow_bp=50)
        books.append(backtest(scores[scores["date"] > "1992"], inputs, rule, 10, costs))
    past = [book.weights[book.weights["date"] <= DATE] for book in books]
    pd.testing.assert_frame_equal(*past)
    pd.testing.assert_frame_equal(*(book.returns[:"1992-06"] for book in books))
    assert not books[0].weights.equals(books[1].weights)


def test_it_beats_deciles_on_the_truth_and_earns_nothing_on_noise():
    market = simulate_market(stocks=150, years=12, seed=1)
    scores = market.truth.rename(columns={"expected_return": "score"})
    scores = scores[scores["date"] > "1991"]
    book = backtest(scores, market.inputs, Optimised(), 10)
    deciles = backtest(scores, market.inputs, Quantiles(), 10)
    assert book.summary().loc["Sharpe ratio", "net"] > deciles.summary().loc["Sharpe ratio", "net"]
    forecast = book.forecast()["volatility"]
    assert 0.7 < book.returns["gross"].std() / forecast.mean() < 1.5
    noise = scores.assign(score=np.random.default_rng(0).normal(size=len(scores)))
    assert abs(backtest(noise, market.inputs, Optimised(), 10).summary().loc["t", "gross"]) < 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_weight": 0.01}, r"add up to \d\d\.0% of the capital. Raise max_weight,"),
        ({"max_volume": 0.1, "capital": 1e13}, "Raise max_weight or max_volume"),
        ({"max_weight": 0.02, "neutral": "sector"}, "cannot match the market's sector"),
    ],
)
def test_an_infeasible_limit_is_explained(small_market, options, message):
    data, scores = small_market
    with pytest.raises(InputError, match=f"On 1991-03-.. no book is fully invested.*{message}"):
        backtest(scores, data, Optimised(long_only=True, **options))


def test_missing_data_is_named(small_market):
    data, scores = small_market
    bare = Inputs(data.panel[["date", "id", "ret"]])
    with pytest.raises(InputError, match="fundamentals with a sector column"):
        backtest(scores, bare, Optimised(neutral="sector"))
    with pytest.raises(InputError, match="no close column"):
        backtest(scores, bare, Optimised(max_volume=0.1, capital=1e6))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"neutral": "size"}, "Give 'beta', 'sector' or both"),
        ({"max_weight": 0}, "max_weight is 0"),
        ({"aversion": np.nan}, "aversion is nan"),
        ({"max_volume": 0.1}, "Give the capital too"),
        ({"risk": "pca"}, "Give a FactorModel"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Optimised(**options)
