import re

import numpy as np
import pandas as pd
import pytest

from deepmom import ensemble
from deepmom.features import FEATURES, MARKET_FEATURES, STOCK_FEATURES
from deepmom.known_truth import (
    Experiment,
    finds_planted,
    interaction_numbers,
    null_numbers,
    rank_planted,
    recovery_numbers,
    recovery_table,
    run_experiment,
)
from deepmom.lib.files import PROJECT
from deepmom.lib.networks import Fit
from deepmom.lib.search import Search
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
    experiment = run_experiment(tiny, seed=1, signal=1)
    ic = experiment.months.mean()
    assert rank_planted(experiment.hessian) == 1
    assert finds_planted(experiment.hessian) == (sign == PLANTED_SIGN)
    assert sign * PLANTED_SIGN * ic["network"] > 0.5 * ic["truth"] > 0


def test_with_nothing_planted_the_paper_says_that_nothing_was_found(tiny):
    experiment = run_experiment(tiny.replace(truth_trials=1, fits=1), seed=1, signal=0)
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
    return Experiment(months, hessian, 0.5)


def test_the_papers_numbers_pool_the_markets():
    planted = [by_hand(0.9, 3 * PLANTED_SIGN, 0.02), by_hand(0.6, -PLANTED_SIGN, 0.02)]
    empty = [by_hand(0, 0, 0), by_hand(0, 0, 0.02)]
    numbers = recovery_numbers(planted, 100) | interaction_numbers(planted) | null_numbers(empty)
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
    }
    assert {key: numbers[key] for key in expected} == expected
    recovered = recovery_table(planted, empty)["Recovered (%)", "Ensemble"]
    assert recovered.tolist() == pytest.approx([90, 60, 75, 0, 0, 0])
