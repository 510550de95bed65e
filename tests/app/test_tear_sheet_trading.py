import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import deepmom as dm
from deepmom.app import tear_sheet_pages
from deepmom.app.factor import factor
from deepmom.app.tear_sheet_trading import trade_signal
from deepmom.lib.factor_tests import place_signal
from deepmom.lib.panel import Inputs, month_ends
from deepmom.lib.statistics import critical_value
from deepmom.lib.windows import Grid

DAYS = pd.bdate_range("2020-01-01", "2021-06-30", unit="us")
NET = "After costs"


@pytest.fixture(scope="module")
def data():
    panel = pd.DataFrame({"date": np.tile(DAYS, 24), "close": 10.0, "volume": 1e5})
    panel["id"] = pd.Categorical(np.repeat([f"S{n:02}" for n in range(24)], len(DAYS)))
    panel["ret"] = np.random.default_rng(0).normal(0, 0.02, len(panel))
    return Inputs(panel)


@pytest.fixture(scope="module")
def daily(data):
    values = np.random.default_rng(1).normal(size=len(data.panel))
    return data.panel[["date", "id"]].assign(score=values).query("date > '2020-02'")


@pytest.fixture(scope="module")
def monthly(daily):
    return daily[daily["date"].isin(month_ends(DAYS))]


def test_the_table_by_hand():
    """A gains 2% a month, B and C nothing, and bills 0.1%. A and B swap ends at every sort."""
    ends = month_ends(DAYS)
    panel = pd.DataFrame({"date": np.tile(DAYS, 3), "id": np.repeat(list("ABC"), len(DAYS))})
    panel["ret"] = 0.02 * (panel["date"].isin(ends) & (panel["id"] == "A"))
    data = Inputs(panel.astype({"id": "category"}), factors=pd.DataFrame({"RF": 0.001}, ends))
    values = pd.DataFrame({"date": ends[1:4].repeat(3), "id": list("ABC") * 3})
    values["value"] = [3, 1, 2, 1, 3, 2, 3, 1, 2]
    rules = [dm.Quantiles(3), dm.Quantiles(3, long_only=True)]
    table = trade_signal(place_signal(Grid(data.panel), values), data, rules, 10, None).table
    columns = ["Mean", "Held, $", "Traded, $", "Break-even, bp"]
    assert table.loc[("Quantiles 1", "Before costs"), "Mean"] == pytest.approx(8)
    assert list(table.loc[("Quantiles 1", NET), columns]) == pytest.approx([4, 2, 10 / 3, 20])
    assert list(table.loc[("Quantiles 2", NET), columns]) == pytest.approx([12.8, 1, 5 / 3, 40])
    assert table.loc[("All stocks", "Before costs"), "Mean"] == pytest.approx(6.8)


def test_a_daily_signal_is_traded_at_month_ends_unless_asked(data, daily, monthly):
    sheet = dm.tear_sheet(daily, data)
    for name, rule in {"Quantiles": dm.Quantiles(5), "Optimised": dm.Optimised()}.items():
        expected = dm.backtest(monthly, data, rule, 10).summary().loc["Sharpe ratio"]
        assert list(sheet.tables["trading"].loc[name, "Sharpe ratio"]) == pytest.approx(
            list(expected)
        )
    busy = dm.tear_sheet(daily, data, rule=dm.Quantiles(5), every_date=True)
    assert list(busy.trading.books) == ["Quantiles"]
    assert busy.tables["trading"].loc[("Quantiles", NET), "Traded, $"] > 60  # 3.2 a day


def test_a_rule_that_cannot_be_held_leaves_a_note(data, monthly):
    few = monthly[monthly["id"].isin(["S00", "S01", "S02"])]
    sheet = dm.tear_sheet(few, data, rule=[dm.Optimised(), dm.Optimised(long_only=True)])
    assert list(sheet.trading.books) == ["Optimised 1"]
    assert "Optimised 2 is left out. On 2020-02-28 no book is fully invested" in repr(sheet)


@pytest.mark.parametrize("mistake", [{"cost_bp": -1}, {"rule": "optimised"}, {"costs": 10}])
def test_a_bad_rule_or_cost_is_an_error(data, monthly, mistake):
    with pytest.raises(dm.InputError, match="Give"):
        dm.tear_sheet(monthly, data, **mistake)


def test_the_options_reach_the_backtest_and_the_intervals_are_calibrated(
    data, monthly, tmp_path, monkeypatch
):
    sheets = []
    monkeypatch.setattr(
        tear_sheet_pages, "save_tear_sheet", lambda sheet, out: sheets.append(sheet) or out
    )
    monkeypatch.chdir(tmp_path)
    data.panel.to_parquet("prices.parquet")
    monthly.to_parquet("mine.parquet")
    start = "mine.parquet --data prices.parquet --set clean=off --cost-bp 3 --rule "
    cases = {
        "optimised --capital 1e6 --borrow-bp 50": (dm.Optimised(), dm.Costs(False, 1e6, 1, 50)),
        "quantiles --long-only --spreads": (dm.Quantiles(5, long_only=True), dm.Costs()),
    }
    for options, (rule, costs) in cases.items():
        result = CliRunner().invoke(factor, start + options, catch_exceptions=False)
        (book,) = sheets[-1].trading.books.values()
        expected = dm.backtest(monthly, data, rule, 3, costs)
        pd.testing.assert_frame_equal(book.returns, expected.returns, atol=1e-6)
    assert "3 basis points stand in for spreads" in result.output

    decay = next(a for a in tear_sheet_pages._draw_figures(sheets[0]).axes if a.containers)
    (_, low), (_, high) = decay.collections[0].get_segments()[0]
    mean, t = sheets[0].tables["decay"].loc["Month 1", "IC"][["Mean", "t"]]
    assert (high - low) / 2 == pytest.approx(critical_value(16) * mean / t)
