"""How often the main study's scorecard finds something in markets with nothing planted.

    python benchmarks/null_markets.py [--markets 10] [--stocks 150] [--years 20]

A claim counts when it is decided by significance: its interval excludes the value that no effect
would give. One that fails only because the interval excludes a published number is rightly failed.
At most 10% of the claims may count. The status is 1 if more do.
"""

import argparse
from collections import defaultdict

import pandas as pd

from deepmom import interpretability, results
from deepmom.ensemble import fit_study
from deepmom.features import FEATURES, MARKET_FEATURES
from deepmom.lib.factor_tests.pricing import build_benchmarks
from deepmom.lib.portfolios.performance import rank_ic
from deepmom.lib.samples import evaluated
from deepmom.lib.settings import Settings, load_settings
from deepmom.lib.simulator import simulate
from deepmom.lib.statistics import mean_interval

LIMIT = 0.1
NO_EFFECT = defaultdict(
    float,
    positive_alpha=0.5,
    reversed=0.5,
    tilt_market_share=len(MARKET_FEATURES) / len(FEATURES),
)


def decide_returns(predictions: pd.DataFrame, factors: pd.DataFrame, draws: int) -> dict[str, bool]:
    """Whether each claim on the long-shorts is significant.

    Every stock is large, so the claims on all stocks would repeat these. The claim of no loadings
    is left out: with nothing planted, a portfolio still has real exposures to the factors.
    """
    riskfree = factors["RF"].to_period("M")
    samples = pd.concat([predictions.assign(sample=name) for name in ("large", "all")])
    sorts = results.form_sorts(samples, riskfree)
    own = factors[["Mkt-RF", "Mom"]].to_period("M").reindex(sorts["large"][2].index)
    benchmarks = build_benchmarks(factors, own)
    ours = results.estimate_results(sorts, benchmarks, own["Mom"], "simulated", draws)
    intervals = {"skewness_gain": ours.skewness_gain}
    for key in ("median", "decile"):
        intervals[f"{key}_mean"] = ours.mean[key]
        intervals[f"{key}_sharpe"] = ours.sharpe[key]
        intervals[f"{key}_alpha"] = ours.alpha[key]
    return {key: interval.sign != 0 for key, interval in intervals.items()}


def score_market(stocks: int, years: int, seed: int, settings: Settings) -> pd.DataFrame:
    """A row per claim: its `kind`, whether it is `significant`, and whether it is `judged`."""
    inputs = simulate(stocks, years, seed, signal=0)
    study = fit_study(inputs, settings)
    is_over = evaluated(study.predictions)
    predictions = study.predictions[is_over].fillna({"next_return": 0})
    test = study.large.part(study.splits, "test")[is_over]
    volatility = study.history["mkt_vol_1m"].reindex(test.rows["date"].unique())

    reading = interpretability.read_ensemble(study.search.candidates, study.weights, test)
    retrained = interpretability.retrain_ensemble(
        study.search.trials, study.weights, study.large, study.splits, settings
    )
    spread = interpretability.measure_spread(retrained, study.weights, test, volatility)
    measures = interpretability.list_measures(reading, test, volatility)
    effects = interpretability.estimate_effects(measures, spread, settings.bootstrap_draws)
    has_skill = mean_interval(rank_ic(predictions, "probability")).sign > 0

    returns = decide_returns(predictions, inputs.factors, settings.bootstrap_draws)
    rows = [("returns", key, significant, True) for key, significant in returns.items()]
    for key, interval in effects.items():
        rows.append(("derivatives", key, interval.side_of(NO_EFFECT[key]) != 0, has_skill))
    return pd.DataFrame(rows, columns=["kind", "claim", "significant", "judged"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--markets", type=int, default=10)
    parser.add_argument("--stocks", type=int, default=150, choices=range(20, 501), metavar="20-500")
    parser.add_argument("--years", type=int, default=20)
    options = parser.parse_args()
    settings = load_settings("quick", trials=2, random_trials=2, candidates=2, fits=2)

    markets = []
    for seed in range(1, options.markets + 1):
        market = score_market(options.stocks, options.years, seed, settings)
        found = market.loc[market["significant"], "claim"]
        skill = "passes" if market["judged"].all() else "stops at"
        print(f"Seed {seed} {skill} the gate on skill. Significant: {list(found)}", flush=True)
        markets.append(market)

    claims = pd.concat(markets)
    claims["without the gate"] = claims["significant"]
    claims["with the gate"] = claims["significant"] & claims["judged"]
    claims = pd.concat([claims, claims.assign(kind="all")]).groupby("kind")
    rates = claims[["without the gate", "with the gate"]].mean()
    print(rates.map("{:.1%}".format).assign(claims=claims.size()))
    return int(rates.loc["all"].max() > LIMIT)


if __name__ == "__main__":
    raise SystemExit(main())
