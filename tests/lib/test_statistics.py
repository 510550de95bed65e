import numpy as np
import pandas as pd
import pytest
from arch.bootstrap import CircularBlockBootstrap
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from deepmom.lib.statistics import (
    CRITICAL,
    adjusted_r2,
    annual_mean,
    bootstrap,
    correlation,
    critical_value,
    hac_lags,
    mean,
    monotonic_p_value,
    p_value,
    regress,
    sharpe_ratio,
    significant_sign,
    t_statistic,
    uncorrelated_p_value,
)


def noise(samples, series, months, overlap=0):
    """Fat-tailed noise, summed over overlapping windows."""
    shocks = np.random.default_rng(0).standard_t(5, (samples, series, months + overlap))
    return sliding_window_view(shocks, overlap + 1, axis=-1).sum(axis=-1)


def sharpe_gap(a, b):
    return sharpe_ratio(a) - sharpe_ratio(b)


@pytest.mark.parametrize(
    ("statistic", "series", "months", "overlap"),
    [
        (mean, 1, 24, 0),
        (mean, 1, 162, 12),
        (sharpe_gap, 2, 24, 0),
        (correlation, 2, 96, 11),
    ],
)
def test_intervals_exclude_the_truth_one_time_in_twenty(statistic, series, months, overlap):
    signs = [
        bootstrap(statistic, *sample, draws=100, seed=seed, overlap=overlap).sign
        for seed, sample in enumerate(noise(1000, series, months, overlap))
    ]
    assert 0.03 <= np.mean(np.abs(signs)) <= 0.075


def test_a_joint_test_rejects_the_truth_one_time_in_twenty_and_finds_a_planted_loading():
    samples = noise(1000, 4, 120)
    p = np.array([uncorrelated_p_value(*own, draws=39, seed=k) for k, own in enumerate(samples)])
    assert 0.03 <= np.mean(p <= 0.05) <= 0.075
    own, *factors = samples[0]
    assert uncorrelated_p_value(own + factors[0], *factors, draws=999) < 0.01


def test_flat_means_are_said_to_fall_one_time_in_twenty():
    p = [monotonic_p_value(own.T, draws=39, seed=k) for k, own in enumerate(noise(1000, 5, 60))]
    assert 0.03 <= np.mean(np.array(p) <= 0.05) <= 0.075


def test_an_r_squared_of_overlapping_periods_has_no_interval():
    own, factor = noise(1, 2, 200, overlap=11)[0]
    assert np.isnan(bootstrap(adjusted_r2, own, factor, draws=100, overlap=11).low)


def test_an_alpha_on_many_factors_and_few_months_needs_a_larger_t():
    samples = noise(1500, 7, 30)
    design = np.concatenate([np.ones((1500, 1, 30)), samples[:, 1:] + 0.2], axis=1).mT
    inverse = np.linalg.pinv(design)
    slopes = inverse @ samples[:, 0, :, None]
    influence = inverse[:, 0] * (samples[:, 0] - (design @ slopes)[..., 0])
    distance = abs(np.subtract.outer(range(30), range(30)))
    bartlett = np.maximum(1 - distance / (hac_lags(30) + 1), 0)
    t = slopes[:, 0, 0] / np.sqrt((influence @ bartlett * influence).sum(axis=1))
    first = regress(pd.Series(samples[0, 0]), pd.DataFrame(design[0, :, 1:]))
    assert t[0] == pytest.approx(first.tvalues["alpha"])
    assert np.mean(abs(t) > CRITICAL) > 0.1
    assert 0.03 <= np.mean(abs(t) > critical_value(30, regressors=6)) <= 0.075


@given(st.integers(0, 1000), st.integers(3, 200), st.sampled_from([0, 2, 11]), st.floats(-0.5, 0.5))
def test_a_means_interval_t_test_and_p_value_agree(seed, months, overlap, centre):
    values = np.random.default_rng(seed).normal(centre, 1, months)
    t = t_statistic(values, overlap)
    sign = significant_sign(t, months, overlap)
    assert bootstrap(annual_mean, values, draws=100, overlap=overlap).sign == sign
    assert (p_value(t**2, months, overlap) < 0.05) == (sign != 0)


def test_the_interval_is_archs_percentile_interval_stretched():
    returns = np.random.default_rng(0).normal(0.2, 1, 120)
    ours = bootstrap(sharpe_ratio, returns, draws=5000)
    peer = CircularBlockBootstrap(hac_lags(120) + 1, returns, seed=0)
    ends = peer.conf_int(sharpe_ratio, reps=5000, method="percentile")[:, 0]
    stretched = ours.value + (ends - ours.value) * critical_value(120) / CRITICAL
    np.testing.assert_allclose([ours.low, ours.high], stretched, atol=0.04)


@pytest.mark.parametrize(("months", "overlap"), [(11, 0), (24, 12), (87, 11)])
@pytest.mark.parametrize("statistic", [mean, sharpe_ratio])
def test_too_few_independent_periods_give_an_estimate_but_no_interval(statistic, months, overlap):
    values = np.random.default_rng(0).normal(5, 1, months)
    short = bootstrap(statistic, values, draws=100, overlap=overlap)
    assert short.value == pytest.approx(statistic(values))
    assert np.isnan([short.low, short.high]).all()
    assert short.sign == significant_sign(99, months, overlap) == 0


def test_periods_that_any_series_misses_are_left_out():
    a, b = noise(1, 2, 40)[0]
    a[0] = b[1] = np.nan
    assert bootstrap(correlation, a, b, draws=100) == bootstrap(
        correlation, a[2:], b[2:], draws=100
    )


def test_a_statistic_that_is_never_defined_has_no_interval():
    assert np.isnan(bootstrap(sharpe_ratio, np.zeros(30), draws=100).low)
