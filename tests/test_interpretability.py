import io

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from deepmom import interpretability as chapter
from deepmom.features import MARKET_FEATURES, STOCK_FEATURES, describe_feature
from deepmom.lib.exhibits.sensitivities import plot_boxes, plot_leaders
from deepmom.lib.networks import Fit
from deepmom.lib.samples import Sample

STRONG = r"_in $\bad{ and $"
NAMES = (*STOCK_FEATURES, STRONG, "weak", *MARKET_FEATURES)
DATES = pd.date_range("2020-01-31", periods=6, freq="ME")


@pytest.fixture(scope="module")
def planted():
    """A network of one unit, whose gradients are proportional to its slopes."""
    rng = np.random.default_rng(0)
    slopes = pd.Series(np.linspace(-0.05, 0.05, len(NAMES)), NAMES)
    slopes[[STRONG, "weak", "mom_6m", "mom_12m"]] = [0.5, 1e-5, 0.2, -0.2]
    weights = [slopes.to_numpy()[:, None], np.ones(1), np.ones((1, 1)), np.zeros(1)]
    rows = pd.DataFrame({"date": DATES.repeat(120)})
    stocks = rng.normal(size=(len(rows), len(STOCK_FEATURES) + 2))
    market = rng.normal(size=(len(DATES), len(MARKET_FEATURES))).repeat(120, axis=0)
    sample = Sample(rows, np.hstack([stocks, market]), NAMES)
    side = pd.Series(rng.integers(-1, 2, len(rows)))
    candidates = {0: [Fit("tanh", weights, np.zeros(1))]}
    found = chapter.differentiate(candidates, pd.DataFrame({0: 1.0}, DATES), sample, side.values)
    return slopes, sample, found, chapter.Gradients(100 * found.gradients, rows["date"], side)


def test_derivatives_with_extra_inputs_are_those_by_hand(planted):
    slopes, sample, found, _ = planted
    unit = np.tanh(sample.x @ slopes + 1)
    slope = expit(unit) * expit(-unit) * (1 - unit**2)
    np.testing.assert_allclose(found.gradients[STRONG], 0.5 * slope, atol=1e-6)
    hessian = np.mean(-2 * unit * (1 - unit**2)) * np.outer(slopes, slopes[MARKET_FEATURES])
    np.testing.assert_allclose(chapter.to_table(found.unsigned, found.names), hessian, atol=1e-6)
    assert chapter.nonlinearity(sample, expit(sample.x @ slopes.to_numpy())).max() < 1e-9


def test_a_users_inputs_are_drawn_as_text_however_weak(planted):
    *_, gradients = planted
    groups = chapter.leading_inputs(gradients.by_row)
    boxes = plot_boxes(gradients.by_row, groups, describe_feature, {}, "")
    lines = plot_leaders(gradients.monthly, describe_feature)
    for figure in (boxes, lines):
        figure.savefig(io.BytesIO(), format="pdf")
    assert [text.get_text() for text in boxes.axes[0].get_yticklabels()[19:]] == [STRONG, "weak"]
    assert lines.axes[0].get_legend().get_texts()[0].get_text() == STRONG


def test_claims_and_numbers_follow_the_planted_slopes(planted):
    *_, found, gradients = planted
    rising = pd.Series(np.arange(6.0), DATES)
    ours = chapter.estimate_effects(gradients, found.signed, rising, rising, draws=50)
    verdicts = {row.claim: row.verdict for row in chapter.judge_effects(ours, has_skill=True)}
    assert verdicts["Gradient of momentum at 6 months"] == "holds"
    assert verdicts["Gradient of momentum at 12 months"] == "fails"
    assert {row.verdict for row in chapter.judge_effects(ours, False)} == {"not testable"}
    assert chapter.horizon_means(gradients.by_row)["Momentum"].idxmax() == 6
    numbers = chapter.gradient_numbers(gradients, ours)
    assert numbers["gradient_extra"].endswith("(rank 1 of 88) and 0.000 for weak (rank 88 of 88)")
    numbers = chapter.curvature_numbers(found, rising, ours["stress"])
    assert (numbers["interaction_stock"], numbers["nonlinearity_inputs"]) == (STRONG, 72)
