import numpy as np
import pandas as pd
import pytest

from deepmom import results
from deepmom.lib.errors import InputError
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
    assert verdicts["The median long-short's correlation with each factor"] == "fails"
    assert list(verdicts.values()).count("not testable") == untestable
    numbers = results.spanning_numbers(sorts, FACTORS, FACTORS[[]], ours)
    assert (numbers["decile_alpha"], numbers["spanning_months"]) == ("24.0%", 60)
    assert results.sort_numbers(sorts, predictions, ours)["spreads_widen"]
    crisis = (1 + MOMENTUM["2008":"2009"]).prod() - 1
    assert results.return_numbers(sorts, MOMENTUM, MOMENTUM)["crisis_momentum"] == f"{crisis:.0%}"


def test_a_simulated_market_has_no_crisis(sorts):
    assert not results.estimate_results(sorts, FACTORS, MOMENTUM, "simulated", draws=20).crisis


def test_an_alphas_interval_agrees_with_its_t_statistic():
    noise = pd.Series(np.random.default_rng(1).normal(0, 0.02, 60), MONTHS)
    signs = []
    for alpha in np.linspace(-0.01, 0.01, 21):
        fit = results.fit_alpha(noise + alpha, FACTORS)
        signs.append(results._alpha_interval(noise + alpha, FACTORS).sign)
        assert signs[-1] == results.significant_sign(fit.t["Alpha"], 60, regressors=2)
    assert set(signs) == {-1, 0, 1}


def test_all_ten_deciles_match_plain_means(predictions):
    rows = predictions[predictions["sample"] == "large"]
    deciles = results.hold_deciles(rows, pd.Series(0.001, MONTHS))
    by_hand = rows.groupby(["date", rows["id"] // 2])["next_return"].mean().unstack() - 0.001
    np.testing.assert_allclose(deciles, by_hand)
    table = results.alpha_table(deciles, FACTORS["Mkt-RF"], FACTORS)
    np.testing.assert_allclose(table["Risk", "Beta"], (2 * np.arange(10) + 0.5) / 18, atol=0.01)

    rising = results.decile_numbers(deciles, draws=200)
    assert not rising["deciles_fall"] and rising["deciles_steps_up"] == 9
    assert rising["deciles_slope"].startswith(f"{12 * (0.02 + FACTORS['Mkt-RF'].mean()) / 9:.2%}")
    swapped = results.decile_numbers(deciles[[1, 2, 4, 3, *range(5, 11)]], draws=200)
    assert swapped["deciles_fall"] and swapped["deciles_slope_sign"] == 1


def test_the_hedge_removes_the_planted_beta_and_costs_lower_the_alpha(predictions, sorts):
    rows = predictions[predictions["sample"] == "large"]
    gap = results.beta_gap(rows.assign(beta_12m=rows["id"] / 18), groups=10)
    legs = sorts["large"][10].assign(low_turnover=0.5, high_turnover=0.5)  # two dollars a month
    restated = results.restate(legs, gap, FACTORS["Mkt-RF"])
    numbers = results.restated_numbers(restated, FACTORS["Mkt-RF"], FACTORS)
    assert (numbers["decile_beta"], numbers["neutral_beta"]) == ("1.00", "0.00")
    assert numbers["neutral_mean"] == "24.0%"
    assert numbers["net_alpha_25"].startswith("18.0%")


def with_bad_price(predictions, sample):
    bad = predictions.eval("sample == @sample and id == 19") & (predictions["date"] == DATES[5])
    return predictions.assign(next_return=predictions["next_return"].mask(bad, 999.0))


def test_a_bad_price_among_large_stocks_stops_the_run_until_it_is_confirmed(predictions):
    spoilt = with_bad_price(predictions, "large")
    with pytest.raises(InputError, match="19, held from 2007-05-31"):
        results.keep_plausible(spoilt)
    kept, withheld = results.keep_plausible(spoilt, [("19", "2007-06-12")])
    assert len(kept) == len(spoilt) and not withheld


def test_a_bad_price_among_all_stocks_withholds_that_sample(predictions):
    kept, withheld = results.keep_plausible(with_bad_price(predictions, "all"))
    assert "19, held from 2007-05-31" in withheld
    sorts = results.form_sorts(kept, pd.Series(0.0, MONTHS))
    assert set(results.stack_returns(sorts)["sample"]) == {"large"}
    assert "All stocks" not in results.portfolio_table(sorts).to_string()
    assert "All stocks" not in results.spanning_panels(sorts, FACTORS, FACTORS[[]]).to_string()
    assert len(results.plot_growth(sorts, MOMENTUM).axes) == 2
    assert "all_decile_mean" not in results.return_numbers(sorts, MOMENTUM, MOMENTUM)
    claims = results.judge_results(
        results.estimate_results(sorts, FACTORS, MOMENTUM, "crsp", 100), "crsp"
    )
    assert [row.verdict for row in claims if "all stocks" in row.claim] == ["not testable"] * 2


def with_halt(predictions, reopening_return):
    """The best stock halts after it is bought in May 2007, and reopens in August."""
    rows = predictions[~((predictions["id"] == 19) & predictions["date"].isin(DATES[6:8]))].copy()
    halts = (rows["id"] == 19) & (rows["date"] == DATES[5])
    rows.loc[halts, "reopens"] = pd.Timestamp("2007-08-15")
    rows.loc[halts, "reopening_return"] = reopening_return
    return rows


def test_the_guard_sees_the_return_on_which_a_halted_stock_reopens(predictions):
    assert not results.keep_plausible(with_halt(predictions, -0.9))[1]
    with pytest.raises(InputError, match="19, held from 2007-07-31"):
        results.keep_plausible(with_halt(predictions, 999))


def test_a_halted_stocks_loss_reaches_the_sorts_and_the_deciles(predictions):
    riskfree = pd.Series(0.0, MONTHS)
    lost, spared = (with_halt(predictions, change) for change in (-0.9, 0.0))
    spreads = [
        results.form_sorts(rows, riskfree)["large"][10]["long_short"] for rows in (lost, spared)
    ]
    tops = [
        results.hold_deciles(rows.query("sample == 'large'"), riskfree)[10]
        for rows in (lost, spared)
    ]
    for with_loss, without in (spreads, tops):
        gap = with_loss - without
        assert gap["2007-08"] == pytest.approx(-0.45, abs=0.01)  # half of the leg
        assert not gap.drop(pd.Period("2007-08")).any()
