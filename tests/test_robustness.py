import numpy as np
import pandas as pd
import pytest
from scipy.stats import kurtosis, norm, skew

from deepmom.robustness import add_trading_facts, deflate_sharpe, earns_flagged, sharpe_hurdle


def test_trading_late_matches_a_slice_of_daily_returns(market):
    panel = market.inputs.panel
    rows = panel.loc[(panel["date"] == "1995-05-31") & panel["eligible"], ["date", "id"]].astype(
        {"id": str}
    )
    facts = add_trading_facts(rows, panel).set_index("id")
    held = panel[panel["date"].between("1995-06-02", "1995-07-03") & panel["id"].isin(rows["id"])]
    expected = (1 + held["ret"]).groupby(held["id"].astype(str)).prod() - 1
    assert facts["late_return"].dropna().to_dict() == pytest.approx(expected.to_dict())
    assert facts["size"].tolist() == panel.loc[rows.index, "market_cap"].tolist()
    assert "size" not in add_trading_facts(rows, panel[["date", "id", "ret"]])


def test_a_flag_drops_only_that_stock_and_month():
    rows = pd.DataFrame(
        {"date": pd.to_datetime(["2020-12-31", "2021-01-29"]).repeat(2), "id": list("ABAB")}
    )
    flagged = pd.DataFrame({"id": ["B"], "date": pd.to_datetime(["2021-01-29"])})
    assert earns_flagged(rows, flagged).tolist() == [False, True, False, False]
    assert not earns_flagged(rows, flagged[:0]).any()


@pytest.mark.parametrize("tries", [10, 50, 300])
def test_the_hurdle_is_the_mean_best_of_worthless_tries(tries):
    ratios = np.random.default_rng(0).normal(0, 0.3, (1000, tries))
    hurdle = np.mean([sharpe_hurdle(row) for row in ratios[:300]])
    assert hurdle == pytest.approx(ratios.max(1).mean(), rel=0.05)


def test_deflation_agrees_with_a_bootstrap_of_skewed_returns():
    rng = np.random.default_rng(0)
    monthly = 0.028 - rng.exponential(0.02, 600)
    assert skew(monthly) < -1.5 and kurtosis(monthly) > 2
    draws = rng.choice(monthly, (4000, len(monthly)))
    error = np.std(12**0.5 * draws.mean(1) / draws.std(1, ddof=1))
    ratio = 12**0.5 * monthly.mean() / monthly.std(ddof=1)
    assert deflate_sharpe(monthly, ratio) == pytest.approx(0.5)
    assert norm.ppf(deflate_sharpe(monthly, ratio - 2 * error)) == pytest.approx(2, rel=0.05)
