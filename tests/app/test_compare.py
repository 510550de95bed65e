import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from click.testing import CliRunner

from deepmom.app.cli import main
from deepmom.app.compare import compare_runs
from deepmom.lib.files import hash_path
from deepmom.lib.runs import Run
from deepmom.lib.runs.drafts import draft_of
from deepmom.lib.settings import load_settings
from deepmom.lib.statistics import critical_value, hac_lags

MONTHS = pd.period_range("2001-01", periods=96, freq="M")
BASE = pd.Series(np.random.default_rng(0).normal(0.01, 0.04, 96), MONTHS)
BETTER = BASE + np.random.default_rng(1).normal(0.003, 0.004, 96)


def make_run(folder, returns, source="files", facts=None, **settings):
    """Its rank IC is 1 in the months in which `returns` gain, and -1 in the others."""
    run = Run(folder)
    run.start(load_settings("tiny", **settings), **facts or {})
    run.write("data/inputs/about.json", {"attrs": {"source": source}})
    rows = pd.DataFrame({"date": returns.index.to_timestamp() - pd.Timedelta(days=1)})
    rows = rows.assign(sign=np.sign(returns.to_numpy())).merge(
        pd.Series(range(4), name="id"), "cross"
    )
    rows = rows.assign(
        sample="large", probability=rows["id"], next_return=rows["sign"] * rows["id"]
    )
    small = rows.assign(sample="all", probability=-rows["id"])
    run.write("data/predictions.parquet", pd.concat([rows, small]))
    deciles = pd.DataFrame({"month": returns.index.astype(str), "return": returns.to_numpy()})
    deciles = deciles.assign(sample="large", groups=10, portfolio="long_short")
    others = pd.concat([deciles.assign(groups=5), deciles.assign(portfolio="high")])
    run.write("data/portfolios.csv", pd.concat([others.assign(**{"return": 9.0}), deciles]))
    files = {"04_ensemble": "data/predictions.parquet", "05_results": "data/portfolios.csv"}
    for chapter, file in files.items():
        writes = {file: hash_path(run.folder / file)}
        receipt = {"basis": {"settings": {}}, "reads": {}, "writes": writes}
        run.write(f"receipts/{chapter}.json", receipt)
    return run.folder


def compare(*arguments):
    return CliRunner().invoke(main, ["compare", *map(str, arguments)], catch_exceptions=False)


def sharpe(returns):
    return 12**0.5 * returns.mean() / returns.std()


def test_results_and_paired_differences_use_the_shared_months(tmp_path):
    found = compare_runs(
        [
            make_run(tmp_path / "base", BASE[:84]),
            make_run(tmp_path / "better", BETTER[12:]),
            make_run(tmp_path / "same", BASE + 1e-15),
        ]
    )
    base = BASE[12:84]
    better = BETTER[12:84]
    assert found.months.equals(base.index)
    for name, returns in {"base": base, "better": better}.items():
        expected = [12 * returns.mean(), sharpe(returns), np.sign(returns).mean()]
        assert [interval.value for interval in found.results[name]] == pytest.approx(expected)

    mean, ratio, ic = found.differences["better"]
    fit = sm.OLS(12 * (better - base), np.ones(72)).fit("pinv", "HAC", {"maxlags": hac_lags(72)})
    assert mean.low == pytest.approx(fit.params.item() - critical_value(72) * fit.bse.item())
    assert ic.value == pytest.approx((np.sign(better) - np.sign(base)).mean())
    assert ratio.value == pytest.approx(sharpe(better) - sharpe(base))
    assert 0 < ratio.low < ratio.value < ratio.high < 0.5  # unpaired, it would span about 2
    assert [interval.sign for interval in found.differences["same"]] == [0, 0, 0]


def test_the_command_says_what_differs_and_what_is_simulated(tmp_path):
    old = make_run(tmp_path / "a/run", BASE, facts={"inputs": {"data": "1" * 64}})
    manifest = Run(old).manifest()
    del manifest["settings"]["clean"]  # as in release 0.1.0
    Run(old).write_manifest(manifest)
    facts = {"inputs": {"data": "2" * 64}, "code": "c" * 64}
    new = make_run(tmp_path / "b/run", BETTER, "simulated", facts, seed=7)
    draft_of(Run(new)).start(load_settings("tiny", seed=8))
    text = compare(old, new).output
    differs = text.split("What differs\n")[1].split("\n\n")[0]
    assert [" ".join(line.split()) for line in differs.splitlines()] == [
        "run (1) run (2)",
        "Setting seed 0 7",
        "Input's hash data 11111111 22222222",
        "Code's hash deepmom (not recorded) cccccccc",
    ]
    assert f"{new}, SIMULATED DATA" in text and text.count("SIMULATED") == 1
    assert "run (2) has an unfinished rerun" in text
    assert f"{12 * (BETTER - BASE).mean():.1%} [" in text and "] *" in text


def test_a_short_overlap_has_no_intervals(tmp_path):
    text = compare(make_run(tmp_path / "a", BASE), make_run(tmp_path / "b", BETTER[:6])).output
    assert "too few for intervals" in text and "No setting" in text and "[" not in text


def test_what_cannot_be_compared_is_refused(tmp_path):
    early = make_run(tmp_path / "early", BASE[:24])
    late = make_run(tmp_path / "late", BASE[24:])
    unfinished = make_run(tmp_path / "unfinished", BASE)
    (unfinished / "receipts/05_results.json").unlink()
    damaged = make_run(tmp_path / "damaged", BASE)
    (damaged / "data/portfolios.csv").write_text("month\n")
    refusals = {
        (early,): "two or more runs",
        (early, late): "share no test months: early has 24 months from 2001-01 to 2002-12",
        (early, unfinished): f"05_results has not finished in {unfinished}",
        (damaged, early): "damaged",
        (early, tmp_path / "nothing"): "not a run folder",
        (early, early, "--sample", "all"): "no decile returns for all stocks",
    }
    for arguments, message in refusals.items():
        result = compare(*arguments)
        assert result.exit_code == 1 and message in result.output
