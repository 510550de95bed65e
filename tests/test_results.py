import numpy as np
import pandas as pd
import pytest

from deepmom import results
from deepmom.lib.panel import month_earned

DATES = pd.date_range("2006-12-31", periods=60, freq="ME")
MONTHS = month_earned(DATES)
RNG = np.random.default_rng(0)
FACTORS = pd.DataFrame(RNG.normal(0, 0.04, (60, 2)), MONTHS, ["Mkt-RF", "Own Mom"])
MOMENTUM = FACTORS["Own Mom"]


@pytest.fixture(scope="module")
def predictions():
    """Twenty stocks. The deciles are 2% a month apart, and differ by one in market beta."""
    index = pd.MultiIndex.from_product([DATES, range(20)], names=["date", "id"])
    rows = index.to_frame(index=False)
    rank = rows["id"] / 18
    earned = rank * (0.02 + np.repeat(FACTORS["Mkt-RF"].to_numpy(), 20))
    rows = rows.assign(probability=rank / 2, next_return=earned + RNG.normal(0, 1e-4, len(rows)))
    return pd.concat([rows.assign(sample=name) for name in ("large", "all")], ignore_index=True)


@pytest.fixture(scope="module")
def sorts(predictions):
    return results.form_sorts(predictions, pd.Series(0.001, MONTHS))


def test_the_tables_and_the_figure_show_the_planted_returns(sorts):
    spread = 0.02 + FACTORS["Mkt-RF"]
    mean = results.portfolio_table(sorts).loc[("Large stocks", "Mean"), ("Decile", "H-L")]
    assert mean == pytest.approx(1200 * spread.mean(), abs=0.1)
    stacked = results.stack_returns(sorts).query("groups == 10 and portfolio == 'long_short'")
    np.testing.assert_allclose(stacked["return"], np.tile(spread, 2), atol=1e-3)
    decile = results.plot_growth(sorts, FACTORS["Mkt-RF"]).axes[1].lines[2]
    np.testing.assert_allclose(decile.get_ydata(), np.log1p(spread).cumsum(), atol=5e-3)
    table = results.spanning_panels(sorts, FACTORS[["Mkt-RF"]], FACTORS[["Own Mom"]])
    rows = table.xs("Decile H-L", level=1)
    np.testing.assert_allclose(rows[["Alpha", "Mkt-RF"]], [[24, 1]] * 3, atol=0.1)


@pytest.mark.parametrize(("source", "untestable"), [("crsp", 0), ("prices", 2)])
def test_claims_and_numbers_find_the_planted_alpha(sorts, predictions, source, untestable):
    ours = results.estimate_results(sorts, FACTORS, MOMENTUM, source, draws=200)
    verdicts = {row.claim: row.verdict for row in results.judge_results(ours, source)}
    assert verdicts["Factor alpha of the decile long-short"] == "holds"
    assert list(verdicts.values()).count("not testable") == untestable
    numbers = results.spanning_numbers(sorts, FACTORS, FACTORS[[]], ours)
    assert (numbers["decile_alpha"], numbers["spanning_months"]) == ("24.0%", 60)
    assert results.sort_numbers(sorts, predictions, ours)["spreads_widen"]
    crisis = (1 + MOMENTUM["2008":"2009"]).prod() - 1
    assert results.return_numbers(sorts, MOMENTUM, MOMENTUM)["crisis_momentum"] == f"{crisis:.0%}"


def test_a_simulated_market_has_no_crisis(sorts):
    assert not results.estimate_results(sorts, FACTORS, MOMENTUM, "simulated", draws=20).crisis
