"""How often each 95% interval excludes the truth, and each 5% test rejects it, on noise.

Prints a Markdown table of percentages, for Gaussian / fat-tailed / volatility-clustered noise.
Every statistic is a function of a few means, so one matrix product gives all draws of all samples.
The first sample of every case also goes through the library's own functions, which must agree.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from deepmom.lib import statistics as st
from deepmom.lib.factor_tests.pricing import joint_test

MONTHS = [24, 60, 162, 340]
OVERLAPPING = [(88, 11), (162, 11), (162, 12), (340, 12)]  # months, and their overlap
NOISES = ["gaussian", "fat-tailed", "clustered"]
FACTORS = 6
LOADING = 0.25
DRAWS = 200


def make_noise(kind: str, samples: int, months: int, overlap: int) -> np.ndarray:
    """Uncorrelated series of unit variance that share their volatility, by sample and month."""
    rng = np.random.default_rng([NOISES.index(kind), months, overlap])
    length = months + overlap
    noise = rng.standard_normal((FACTORS + 3, samples, length))
    if kind == "fat-tailed":  # Student's t with five degrees of freedom
        noise *= np.sqrt(3 / rng.chisquare(5, (samples, length)))
    if kind == "clustered":  # the volatility of a GARCH(1, 1), after 50 months of warming up
        variances = [np.ones(samples)]
        for shock in rng.standard_normal((length + 50, samples)):
            variances.append(0.05 + variances[-1] * (0.1 * shock**2 + 0.85))
        noise *= np.sqrt(variances[-length:]).T
    return sum(noise[..., k : k + months] for k in range(overlap + 1)) / np.sqrt(overlap + 1)


def make_series(noise: np.ndarray) -> list[np.ndarray]:
    """A return, one correlated 0.7 with it, an unrelated one, one with no alpha, its factors."""
    factors = noise[3:] + 0.15
    related = 0.7 * noise[0] + np.sqrt(0.51) * noise[1]
    spanned = noise[0] + LOADING * factors.sum(axis=0)
    return [noise[0] + 0.25, related + 0.25, noise[1], spanned, *factors]


LIMITED = {  # the statistics that have no interval in some samples
    "Skewness": st.skewness,
    "Difference in skewness": st.skewness_gap,
    "Alpha": st.annual_alpha,
    "Adjusted R²": st.adjusted_r2,
}
EXPLAINED = FACTORS * LOADING**2
STATISTICS: dict[str, tuple[float, Callable]] = {  # the truth, and the library's statistic
    "Sharpe ratio": (0.25 * np.sqrt(12), lambda a, *_: st.sharpe_ratio(a)),
    "Difference of two": (0, lambda a, b, *_: st.sharpe_ratio(a) - st.sharpe_ratio(b)),
    "Skewness": (0, lambda a, *_: st.skewness(a)),
    "Difference in skewness": (0, lambda a, b, *_: st.skewness_gap(a, b)),
    "Correlation of 0": (0, lambda a, b, c, *_: st.correlation(a, c)),
    "Correlation of 0.7": (0.7, lambda a, b, *_: st.correlation(a, b)),
    "Ratio of means": (1, lambda a, b, *_: st.mean(b + 1) / st.mean(a + 1)),
    "Ratio of volatilities": (1, lambda a, b, *_: a.std(-1) / b.std(-1)),
    "Alpha": (0, lambda a, b, c, *rest: st.annual_alpha(*rest)),
    "Adjusted R²": (EXPLAINED / (1 + EXPLAINED), lambda a, b, c, *rest: st.adjusted_r2(*rest)),
}


def regress_out(series: list[np.ndarray], average: Callable) -> tuple[np.ndarray, np.ndarray]:
    """The last series' intercept on the others, and the share of its variance that they leave."""
    last = len(series) - 1
    means = [average(values) for values in series]
    cov = {
        (i, j): average(series[i] * series[j]) - means[i] * means[j]
        for i in range(last + 1)
        for j in range(i, last + 1)
    }
    total = cov[last, last]
    for pivot in range(last):
        for i in range(pivot + 1, last + 1):
            slope = cov[pivot, i] / cov[pivot, pivot]
            means[i] = means[i] - slope * means[pivot]
            for j in range(i, last + 1):
                cov[i, j] = cov[i, j] - slope * cov[pivot, j]
    return means[last], cov[last, last] / total


def weighted_statistics(series: list[np.ndarray], weights: np.ndarray) -> dict[str, np.ndarray]:
    """`STATISTICS` by sample and draw. A row of `weights` has each month's share of one draw."""
    a, b, c, spanned, *factors = series
    months = a.shape[1]

    def average(values: np.ndarray) -> np.ndarray:
        return values @ weights.T

    def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        mean = average(values)
        variance = average(values * values) - mean * mean
        third = average(values * values * values) - mean * (3 * variance + mean * mean)
        deviation = np.sqrt(variance)
        return mean, deviation, third / (variance * deviation)

    mean_a, sd_a, skew_a = moments(a)
    mean_b, sd_b, skew_b = moments(b)
    mean_c, sd_c, _ = moments(c)
    annual = np.sqrt(12 * (months - 1) / months)
    alpha, unexplained = regress_out([*factors, spanned], average)
    return {
        "Sharpe ratio": annual * mean_a / sd_a,
        "Difference of two": annual * (mean_a / sd_a - mean_b / sd_b),
        "Skewness": skew_a,
        "Difference in skewness": skew_a - skew_b,
        "Correlation of 0": (average(a * c) - mean_a * mean_c) / (sd_a * sd_c),
        "Correlation of 0.7": (average(a * b) - mean_a * mean_b) / (sd_a * sd_b),
        "Ratio of means": (mean_b + 1) / (mean_a + 1),
        "Ratio of volatilities": sd_a / sd_b,
        "Alpha": 12 * alpha,
        "Adjusted R²": 1 - unexplained * (months - 1) / (months - FACTORS - 1),
    }


def interval_errors(noise: np.ndarray, overlap: int) -> Iterator[tuple[str, np.ndarray]]:
    """For each bootstrapped statistic, whether each sample's interval excludes the truth."""
    months = noise.shape[-1]
    critical = st.critical_value(months, overlap)
    for seed, batch in enumerate(np.array_split(noise, -(-noise.shape[1] // 200), axis=1)):
        series = make_series(batch)
        picks = st.draw_blocks(months, DRAWS, seed, overlap)
        counts = np.array([np.ones(months), *(np.bincount(row, minlength=months) for row in picks)])
        for name, values in weighted_statistics(series, counts / months).items():
            if not st.is_calibrated(LIMITED.get(name, st.mean), months, overlap):
                continue
            truth, statistic = STATISTICS[name]
            low, high = st.interval_ends(values[:, 0], values[:, 1:], critical)
            if seed == 0:
                first = [each[0] for each in series]
                own = st.bootstrap(statistic, *first, draws=DRAWS, overlap=overlap)
                np.testing.assert_allclose([low[0], high[0]], [own.low, own.high], atol=1e-6)
            yield name, (low > truth) | (high < truth)


def wald(estimates: np.ndarray, influence: np.ndarray, overlap: int) -> np.ndarray:
    """Each sample's Wald statistic, from each month's part in the errors of its estimates."""
    lags = st.hac_lags(influence.shape[1], overlap)
    covariance = influence.mT @ influence
    for k in range(1, lags + 1):
        lagged = influence[:, k:].mT @ influence[:, :-k]
        covariance += (1 - k / (lags + 1)) * (lagged + lagged.mT)
    return (estimates[:, None] @ np.linalg.solve(covariance, estimates[..., None]))[:, 0, 0]


def rejections(noise: np.ndarray, overlap: int) -> Iterator[tuple[str, np.ndarray]]:
    """For each Newey-West test, whether it rejects the truth in each sample."""
    months = noise.shape[-1]
    p_value = np.vectorize(partial(st.p_value, periods=months, overlap=overlap))
    returns = noise[:3].transpose(1, 2, 0)
    factors = noise[3:].transpose(1, 2, 0) + 0.15
    first = pd.Series(returns[0, :, 0])

    means = returns[..., :1].mean(axis=1)
    squared_t = wald(means, (returns[..., :1] - means[:, None]) / months, overlap)
    assert np.isclose(squared_t[0], st.t_statistic(first, overlap) ** 2)
    yield "Mean: interval and t-test", squared_t > st.critical_value(months, overlap) ** 2
    yield "Mean: t beyond 1.96 (not used)", squared_t > st.CRITICAL**2

    design = np.concatenate([np.ones_like(factors[..., :1]), factors], axis=-1)
    inverse = design @ np.linalg.inv(design.mT @ design)
    slopes = inverse.mT @ returns
    residuals = returns - design @ slopes
    own = st.regress(first, pd.DataFrame(factors[0]), overlap).tvalues.to_numpy()
    critical = st.critical_value(months, overlap, FACTORS)
    if not np.isnan(critical):
        for k, name in enumerate(["Alpha: t-test", "Loading: t-test"]):
            squared_t = wald(slopes[:, k, :1], inverse[..., [k]] * residuals[..., :1], overlap)
            assert np.isclose(squared_t[0], own[k] ** 2)
            yield name, squared_t > critical**2
    if overlap:  # the joint tests are only made on monthly returns
        return

    joint = wald(slopes[:, 0], inverse[..., :1] * residuals, overlap)
    assert np.isclose(joint[0], joint_test(pd.DataFrame(returns[0]), pd.DataFrame(factors[0]))[0])
    yield "Three alphas jointly", p_value(joint, regressors=FACTORS, restrictions=3) < 0.05

    by_sample = list(enumerate(noise.swapaxes(0, 1)))  # these two are called on each sample
    p = [st.uncorrelated_p_value(own[0], *own[3:], draws=39, seed=k) for k, own in by_sample]
    yield "Uncorrelated with all factors", np.array(p) <= 0.05
    p = [st.monotonic_p_value(own.T, draws=39, seed=k) for k, own in by_sample]
    yield "Monotonic over nine portfolios", np.array(p) <= 0.05


def error_rates(samples: int, months: int, overlap: int) -> dict[str, str]:
    """A column of the table. A rate outside 3% to 7.5% is in bold."""
    cells = defaultdict(list)
    for kind in NOISES:
        noise = make_noise(kind, samples, months, overlap)
        errors: dict[str, int] = defaultdict(int)
        for name, wrong in [*rejections(noise, overlap), *interval_errors(noise, overlap)]:
            errors[name] += wrong.sum()
        for name, count in errors.items():
            rate = round(100 * count / samples, 1)
            cells[name].append(f"{rate}" if 3 <= rate <= 7.5 else f"**{rate}**")
    return {name: " / ".join(rates) for name, rates in cells.items()}


def print_table(columns: dict[str, dict[str, str]]) -> None:
    """Markdown, with "none" where a sample is too short for a test."""
    print("| |", " | ".join(columns), "|\n" + "|---" * (len(columns) + 1) + "|")
    for name in list(columns.values())[-1]:
        print(f"| {name} |", " | ".join(each.get(name, "none") for each in columns.values()), "|")
    print(flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=4000, help="samples of noise in each case")
    samples = parser.parse_args().samples
    print_table({f"{months} months": error_rates(samples, months, 0) for months in MONTHS})
    print_table({f"{t} months, overlap {h}": error_rates(samples, t, h) for t, h in OVERLAPPING})
