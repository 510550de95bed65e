from dataclasses import dataclass

import bidask
import numpy as np
import pandas as pd
import pytest

from deepmom.lib.backtest import backtest
from deepmom.lib.errors import InputError
from deepmom.lib.panel import Inputs
from deepmom.lib.portfolios.costs import Costs, estimate_spread
from deepmom.lib.portfolios.rules import History
from deepmom.lib.windows import Grid

DAYS = pd.bdate_range("2021-01-01", "2021-06-30", unit="us")
PRICES = ["open", "high", "low", "close"]


def draw_bars(rng, spread, stocks, days, trades=20):
    """Opens, highs, lows and closes of trades that bounce across a spread."""
    value = np.exp(rng.normal(0, 0.003, (stocks, days * trades)).cumsum(1))
    prices = value * (1 + spread / 2 * rng.choice([-1, 1], value.shape))
    prices = prices.reshape(stocks, days, trades)
    return np.stack([prices[..., 0], prices.max(2), prices.min(2), prices[..., -1]])


@pytest.mark.parametrize(("spread", "trades"), [(0, 20), (0.02, 20), (0.01, 2)])
def test_the_estimate_is_bidasks(spread, trades):
    rng = np.random.default_rng(0)
    bars = draw_bars(rng, spread, 30, 63, trades)
    bars[:, 10:][rng.random(bars[:, 10:].shape) < 0.1] = np.nan
    bars[:, 0] = 5
    bars[:, 1, 10:30] = bars[3, 1, 9]
    bars[:, 2, 2:] = np.nan
    expected = [bidask.edge(*bars[:, stock]) for stock in range(30)]
    assert np.isnan(expected).sum() == 2
    np.testing.assert_allclose(estimate_spread(*bars), expected, rtol=1e-8)


def test_a_planted_spread_is_found_without_opening_prices():
    bars = draw_bars(np.random.default_rng(0), 0.02, 50, 252)
    bars[0] = np.nan
    assert estimate_spread(*bars).mean() == pytest.approx(0.02, rel=0.05)


def make_panel():
    """A has quotes, B only daily prices, and C neither."""
    bars = draw_bars(np.random.default_rng(0), 0.02, 3, len(DAYS))
    panel = pd.DataFrame(bars.reshape(4, -1).T, columns=PRICES)
    panel = panel.assign(date=np.tile(DAYS, 3), id=np.repeat(list("ABC"), len(DAYS)), volume=1e6)
    panel["ret"] = panel.groupby("id")["close"].pct_change().fillna(0)
    panel.loc[panel["id"] == "A", ["bid", "ask"]] = [0.998, 1.002]
    panel.loc[panel["id"] == "C", ["high", "low"]] = np.nan
    return panel


def last_day(panel):
    grid = Grid(panel)
    return History(grid, grid.points(DAYS[-1:]))


def test_quotes_come_first_then_the_estimate_then_the_flat_rate():
    panel = make_panel()
    estimate = bidask.edge(*panel.loc[panel["id"] == "B", PRICES][-63:].to_numpy().T)
    np.testing.assert_allclose(Costs().rates(last_day(panel), 7), [0.002, estimate / 2, 0.0007])
    np.testing.assert_allclose(Costs(spread=False).rates(last_day(panel), 7), 0.0007)


def test_a_split_is_not_a_spread():
    panel = make_panel()
    panel.loc[panel["date"] >= DAYS[-30], PRICES] /= 10
    panel.loc[panel["date"] == DAYS[-30], PRICES] = np.nan
    without_that_day = Costs().rates(last_day(panel), 7)
    panel = make_panel()
    panel.loc[panel["date"] >= DAYS[-30], PRICES] /= 10
    np.testing.assert_allclose(Costs().rates(last_day(panel), 7), without_that_day)


@dataclass
class AsScored:
    def weights(self, formation):
        return formation.scores


def test_a_backtest_pays_spread_impact_and_borrowing_by_hand():
    panel = make_panel().assign(close=2.0, ret=np.tile(np.resize([0.02, -0.02], len(DAYS)), 3))
    panel.loc[panel["date"] > "2021-04-30", "ret"] = 0.0
    dates = pd.to_datetime(["2021-04-30", "2021-04-30", "2021-05-31"])
    scores = pd.DataFrame({"date": dates, "id": ["A", "C", "C"], "score": [0.5, -0.25, -0.25]})
    costs = Costs(capital=4e6, impact=0.5, borrow_bp=365)
    returns = backtest(scores, Inputs(panel), AsScored(), 7, costs).returns

    def impact(trade, date):
        volatility = panel.loc[(panel["id"] == "A") & (panel["date"] <= date), "ret"][-63:].std(
            ddof=0
        )
        return trade * 0.5 * volatility * np.sqrt(trade * 4e6 / 2e6)

    may = 0.5 * 0.002 + 0.25 * 0.0007 + impact(0.5, dates[0]) + impact(0.25, dates[0])
    june = 0.5 * 0.002 + impact(0.5, dates[2])  # A has lost its score, and is sold
    fees = 0.25 * 0.0001 * np.array([31, 30])
    np.testing.assert_allclose(returns["gross"] - returns["net"], np.array([may, june]) + fees)


def test_a_stock_without_volume_is_dear_and_data_without_any_is_refused():
    panel = make_panel()
    panel.loc[panel["id"] == "C", "volume"] = 0
    impacts = Costs(capital=1e6).impacts(last_day(panel))
    assert impacts[:2].mean() < impacts[2] < impacts[:2].max()
    with pytest.raises(InputError, match="leave out the capital"):
        Costs(capital=1e6).impacts(last_day(panel.assign(volume=np.nan)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spread": 10}, "cost_bp"),
        ({"capital": -1}, "capital is -1"),
        ({"impact": 0.5}, "Give the capital"),
        ({"borrow_bp": "50"}, "borrow_bp is '50'"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Costs(**options)


def test_a_late_book_is_the_book_of_scores_dated_later():
    data = Inputs(make_panel())
    days = np.array([20, 40, 63, 83, 105]).repeat(3)
    scores = pd.DataFrame({"date": DAYS[days], "id": list("ABC") * 5, "score": np.cos(range(15))})
    late = backtest(scores, data, AsScored(), 7, Costs(), delay=2)
    later = backtest(scores.assign(date=DAYS[days + 2]), data, AsScored(), 7, Costs())
    assert late.weights["date"].tolist() == list(DAYS[days + 2])
    pd.testing.assert_frame_equal(late.returns[:"2021-05"], later.returns[:"2021-05"])
    assert late.returns.index.equals(backtest(scores, data, AsScored()).returns.index)
    for delay in (-1, 0.5, 999):
        with pytest.raises(InputError, match="delay"):
            backtest(scores, data, delay=delay)
