import re

import numpy as np
import pandas as pd
import pytest

from deepmom import ensemble
from deepmom.features import FEATURES, MARKET_FEATURES, STOCK_FEATURES
from deepmom.known_truth import (
    Experiment,
    Survivors,
    find_survivors,
    finds_planted,
    interaction_numbers,
    null_numbers,
    power_numbers,
    rank_planted,
    recovery_numbers,
    recovery_table,
    run_experiment,
    survivorship_numbers,
)
from deepmom.lib.files import PROJECT
from deepmom.lib.networks import Fit
from deepmom.lib.panel import Inputs
from deepmom.lib.runs import Run
from deepmom.lib.search import Search
from deepmom.lib.simulator import simulate_market
from deepmom.lib.simulator.simulated_returns import PLANTED_PAIR, PLANTED_SIGN
from deepmom.lib.statistics import significant_sign, t_statistic


def product_network(sign):
    """A network built by hand whose logit is about `sign` times the planted pair's product."""
    kernel = np.zeros((len(FEATURES), 4), np.float32)
    kernel[[FEATURES.index(name) for name in PLANTED_PAIR]] = 0.2 * np.array(
        [[1, -1, 1, -1], [1, -1, -1, 1]]
    )
    last = sign * np.array([[1], [1], [-1], [-1]], np.float32)
    return Fit("silu", [kernel, np.zeros(4, np.float32), last, np.zeros(1, np.float32)], np.ones(1))


@pytest.mark.parametrize("sign", [PLANTED_SIGN, -PLANTED_SIGN])
def test_the_experiment_credits_a_network_that_knows_the_truth(sign, tiny, monkeypatch):
    monkeypatch.setattr(
        ensemble, "tune", lambda *_: Search(pd.DataFrame(), {1: [product_network(sign)]})
    )
    experiment = run_experiment(simulate_market(tiny.truth_stocks, tiny.truth_years, 1), tiny)
    ic = experiment.months.mean()
    assert rank_planted(experiment.hessian) == 1
    assert finds_planted(experiment.hessian) == (sign == PLANTED_SIGN)
    assert sign * PLANTED_SIGN * ic["network"] > 0.5 * ic["truth"] > 0


def test_with_nothing_planted_the_paper_says_that_nothing_was_found(tiny):
    market = simulate_market(tiny.truth_stocks, tiny.truth_years, seed=1, signal=0)
    experiment = run_experiment(market, tiny.replace(truth_trials=1, fits=1))
    assert experiment.months["truth"].isna().all()
    sign = significant_sign(t_statistic(experiment.months["long_short"]))
    for section, key in {"results": "decile_sign", "known_truth": "truth_null_sign"}.items():
        text = (
            (PROJECT / "paper" / "sections" / f"{section}.tex")
            .read_text(encoding="utf-8")
            .replace("%\n", "")
        )
        wordings = re.search(rf"\\bysign{{{key}}}" + r"{([^{}]*)}" * 3, text).groups()
        assert re.search("(not |in)distinguishable from zero", wordings[1 - sign])


def by_hand(share, sign, spread):
    """An experiment that recovers `share` of the IC, with just the planted pair in its Hessian."""
    rng = np.random.default_rng(0)
    truth = rng.normal(0.1, 0.01, 60)
    months = pd.DataFrame({"truth": truth, "network": share * truth, "logistic": truth / 4})
    months["long_short"] = spread + np.resize([0.01, -0.01], 60)
    hessian = pd.DataFrame(0.0, STOCK_FEATURES, MARKET_FEATURES)
    hessian.loc[PLANTED_PAIR] = sign
    return Experiment(months, hessian, 0.5, splits=None)


def test_the_papers_numbers_pool_the_markets():
    planted = [by_hand(0.9, 3 * PLANTED_SIGN, 0.02), by_hand(0.6, -PLANTED_SIGN, 0.02)]
    empty = [by_hand(0, 0, 0), by_hand(0, 0, 0.02)]
    numbers = recovery_numbers(planted, "truth", 100) | interaction_numbers(planted)
    numbers |= null_numbers(empty) | power_numbers(empty)
    expected = {
        "truth_recovered": "75%",
        "truth_aim_met": True,
        "truth_logistic_recovered": "25%",
        "truth_found": 1,
        "truth_found_always": False,
        "truth_pair_first": True,
        "truth_found_in_nothing": 0,
        "truth_null_mean": "12.0%",
        "truth_null_rejections": 1,
        "truth_faint_detected": 1,
        "truth_faint_detected_interval": "1% to 99%",  # 1 - sqrt(0.975), and its mirror
    }
    assert {key: numbers[key] for key in expected} == expected
    recovered = recovery_table(planted, planted[:1], empty)["Recovered (%)", "Ensemble"]
    assert recovered.tolist() == pytest.approx([90, 60, 75, 90, 0, 0, 0])


@pytest.mark.parametrize(("last_survivor_year", "position"), [(2003, 0.5), (2008, 1.25)])
def test_the_runs_own_censoring_is_measured_from_its_exits(last_survivor_year, position, tmp_path):
    days = pd.bdate_range("2000-01-03", "2011-12-30", unit="us")
    panel = pd.DataFrame({"date": np.tile(days, 40), "id": np.repeat(range(40), len(days))})
    last_year = last_survivor_year + 1 + panel["id"] // 2
    panel = panel[panel["date"] < pd.to_datetime({"year": last_year, "month": 7, "day": 1})]
    panel = panel.assign(id=panel["id"].astype(str).astype("category"), ret=0.001)
    panel.attrs = {"source": "files"}
    run = Run(tmp_path)
    assert find_survivors(run) is None
    run.write_inputs(Inputs(panel))
    months = pd.period_range("2008-01", "2011-12", freq="M").astype(str)
    headline = {"sample": "large", "groups": 10, "portfolio": "long_short", "return": 0.01}
    run.write("data/portfolios.csv", pd.DataFrame({"month": months, **headline}))
    own = find_survivors(run)
    assert own.position == pytest.approx(position, abs=0.01)
    assert len(own.early) == 48 * max(position - 1, 0)


@pytest.mark.parametrize(("headline", "side"), [(0.005, 1), (0.01, 0), (0.02, -1)])
def test_the_bias_is_set_against_the_headline(headline, side):
    noise = pd.Series(np.random.default_rng(0).normal(0, 0.005, 60))
    noise -= noise.mean()
    censored = [(Survivors(noise[:15] + 0.04, noise[15:], 1.25), 0.03)]
    own = Survivors(noise[:15] + headline, noise[15:] + headline, 1.25)
    numbers = survivorship_numbers(censored * 10, own)
    assert numbers["truth_bias"].startswith("12.0% a year")
    assert numbers["truth_censored_share"] == "25%"
    assert numbers["truth_bias_against_headline"] == side
    assert survivorship_numbers([], own) == {"truth_censored": False}
