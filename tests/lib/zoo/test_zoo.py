"""The style factors, the macro exposures and the zoo that gathers them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from deepmom.lib.lookahead import find_leaks
from deepmom.lib.panel import Inputs, month_ends
from deepmom.lib.simulator import simulate_market
from deepmom.lib.windows import Grid
from deepmom.lib.zoo import MODIFIED, REVISED, compute_factors
from deepmom.lib.zoo.macro import bundled_macro, macro_changes


@pytest.fixture(scope="module")
def inputs():
    return simulate_market(stocks=25, years=6).inputs


def zoo_on(inputs, dates=None):
    grid = Grid(inputs.panel)
    points = grid.points(grid.calendar if dates is None else pd.DatetimeIndex(dates))
    zoo = compute_factors(inputs, grid, points)
    return zoo, zoo.values.set_axis(pd.MultiIndex.from_frame(grid.frame(points)))


def one_firm(statements, **columns):
    days = pd.bdate_range("2016-01-01", "2021-12-31", unit="us")
    panel = pd.DataFrame({"date": days, "id": "A", "ret": 0.0, "close": 10.0}).assign(**columns)
    dated = {name: pd.to_datetime(statements[name]) for name in ("period_end", "available")}
    return Inputs(
        panel.astype({"id": "category"}),
        fundamentals=pd.DataFrame(statements | dated).assign(id="A"),
    )


STATEMENTS = {
    "period_end": ["2016-12-31", "2017-12-31", "2018-12-31"],
    "available": ["2017-03-01", "2018-03-01", "2019-03-01"],
    "shares": 100.0,
    "revenue": [400.0, 500, 600],
    "net_income": [-10.0, 40, 50],
    "equity": [-5.0, 200, 250],
    "total_assets": 1000.0,
    "total_liabilities": 750.0,
    "operating_cash_flow": 80.0,
    "dividends": [np.nan, 10, 20],
    "capex": 60.0,
}


def test_ratios_by_hand():
    values = zoo_on(one_firm(STATEMENTS), ["2017-03-01", "2019-02-28", "2019-03-01"])[1].droplevel(
        "id"
    )
    expected = {
        "earnings_to_price": 0.05,
        "book_to_price": 0.25,
        "sales_to_price": 0.6,
        "dividend_yield": 0.02,
        "inverse_peg": 25 / 20,
        "roe": 0.2,
        "roa": 0.05,
        "accruals": -0.03,
        "leverage": 3,
        "earnings_volatility": np.std([-0.01, 0.04, 0.05], ddof=1),
        "sales_growth": 0.2,
        "earnings_growth": 0.25,
        "capex_to_sales": 0.1,
        "size": np.log(1000),
    }
    loss, eve, published = (row for _, row in values.iterrows())
    assert published[list(expected)].to_dict() == pytest.approx(expected)
    assert (
        eve["roa"] == 0.04 and eve[["earnings_growth", "inverse_peg"]].isna().all()
    )  # growth from a loss
    assert (
        loss["earnings_to_price"] == -0.01 and loss["dividend_yield"] == 0 and np.isnan(loss["roe"])
    )


def test_a_late_filing_for_an_old_year_changes_nothing():
    late = STATEMENTS | {"available": ["2017-03-01", "2019-06-03", "2019-03-01"]}
    values = zoo_on(one_firm(late), ["2019-03-01", "2019-06-03"])[1]
    assert (values["roa"] == 0.05).all() and values["sales_growth"].isna().all()


def test_a_split_after_the_statement_leaves_the_market_cap():
    firm = one_firm(
        STATEMENTS, split_factor=lambda rows: np.where(rows["date"] >= "2019-06-03", 0.5, 1.0)
    )
    firm.panel["close"] *= firm.panel["split_factor"]
    firm.panel.attrs["prices"] = "quoted"
    np.testing.assert_allclose(zoo_on(firm, ["2019-05-31", "2019-06-03"])[1]["size"], np.log(1000))


def test_price_styles_and_macro_exposures_match_plain_regressions(inputs):
    wide = inputs.panel.pivot(index="date", columns="id", values="ret")
    stock, day = wide.count().idxmax(), wide.index[-1]
    values, year = zoo_on(inputs, [day])[1].loc[day, stock], wide[stock][-252:].dropna()
    volatility, riskfree = year.std(ddof=0) * np.sqrt(252), inputs.riskfree[year.index]
    assert values["volatility"] == pytest.approx(volatility)
    assert values["time_series_momentum"] == pytest.approx(((1 + year).prod() - 1) / volatility)
    assert values["beta"] == pytest.approx(
        np.polyfit(inputs.market[year.index] - riskfree, year - riskfree, 1)[0]
    )
    monthly, change = (
        (1 + wide[stock]).resample("ME").prod()[-62:-2] - 1,
        inputs.macro["growth"].diff(),
    )
    assert values["macro_growth"] == pytest.approx(np.polyfit(change[monthly.index], monthly, 1)[0])


def test_quarterly_macro_dated_by_its_first_day_waits_for_publication(inputs):
    quarterly = inputs.macro[["growth"]].resample("QS").last()
    shocked = quarterly.add(100.0 * (quarterly.index >= "1995-01-01"), axis=0)
    before, after = (
        zoo_on(replace(inputs, macro=macro), ["1995-04-28", "1995-05-01"])[1]
        for macro in (quarterly, shocked)
    )
    moved = (before["macro_growth"] - after["macro_growth"]).abs().groupby("date").max()
    assert moved.iloc[0] == 0 < moved.iloc[1]


def test_bundled_macro_loads():
    months = {
        name: set(macro_changes(series)["months"]) for name, series in bundled_macro().items()
    }
    assert months == {
        "growth": {3},
        "inflation": {1},
        "rates": {1},
        "credit_spread": {1},
        "money_supply": {3},
    }


def test_missing_inputs_are_named_and_adjusted_ones_labelled(inputs):
    panel = inputs.panel[["date", "id", "ret", "close", "volume"]]
    panel.attrs = {"prices": "adjusted", "source": "files"}
    zoo = zoo_on(
        Inputs(panel, fundamentals=inputs.fundamentals.drop(columns="equity")),
        panel["date"].tail(1),
    )[0]
    assert zoo.unavailable["roe"] == "the fundamentals have no equity"
    assert zoo.unavailable["formulaic_20"] == "the price data has no open or high or low"
    assert not zoo.unavailable.keys() & set(zoo.values)
    assert [
        zoo.caveats.get(name) for name in ("size", "macro_rates", "formulaic_12", "formulaic_19")
    ] == [
        REVISED,
        REVISED,
        MODIFIED,
        None,
    ]


def test_values_do_not_depend_on_the_other_formation_dates(inputs):
    monthly = zoo_on(inputs, month_ends(Grid(inputs.panel).calendar))[1]
    assert monthly.count().all()
    np.testing.assert_allclose(monthly, zoo_on(inputs)[1].loc[monthly.index], atol=1e-9)


def test_adjusted_levels_change_no_factor(inputs):
    panel = inputs.panel.drop(columns="split_factor", errors="ignore")
    panel.attrs = inputs.panel.attrs | {"prices": "adjusted"}
    ratio = np.random.default_rng(0).lognormal(0, 2, panel["id"].nunique())[panel["id"].cat.codes]
    scaled = panel.assign(
        **{name: panel[name] * ratio for name in ("open", "high", "low", "close")},
        volume=panel["volume"] / ratio,
    )
    np.testing.assert_allclose(
        *(zoo_on(replace(inputs, panel=each))[1] for each in (scaled, panel)), atol=1e-9
    )


def test_no_factor_looks_ahead_in_mid_month(inputs):
    def signals(given):
        return {"zoo": zoo_on(given)[1].reset_index()}

    assert find_leaks(signals, inputs, [pd.Timestamp("1994-06-15")]) == []
