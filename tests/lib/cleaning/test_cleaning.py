"""Bad prints, funds and real events, planted in a market of noise."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import deepmom as dm
from deepmom.app.audit import audit_studies
from deepmom.app.cli import main
from deepmom.lib import cleaning
from deepmom.lib.checks import check_panel
from deepmom.lib.cleaning import as_delivered, list_repairs, list_screened
from deepmom.lib.cleaning.funds import find_twins
from deepmom.lib.errors import InputError
from deepmom.lib.runs import write_parquet

DAYS = pd.bdate_range("2015-01-01", "2017-12-29", name="date")
DAY = DAYS.get_loc("2016-03-31")


def walk(stocks=30, seed=0):
    """Wide closes and volumes."""
    rng = np.random.default_rng(seed)
    returns = rng.normal(0, 0.015, (len(DAYS), stocks)) + rng.normal(0, 0.008, (len(DAYS), 1))
    close = pd.DataFrame(50 * np.cumprod(1 + returns, 0), DAYS).add_prefix("S")
    return close, 0 * close + rng.lognormal(12, 0.2, close.shape)


def stack(close, volume=None):
    table = close.reset_index().melt("date", var_name="id", value_name="close")
    if volume is not None:
        table["volume"] = volume[close.columns].to_numpy().ravel("F")
    return table.dropna(subset="close")


def wide(panel, name="ret"):
    return panel.astype({"id": str}).pivot(index="date", columns="id", values=name)


@pytest.fixture(scope="module")
def dirty():
    close, volume = walk()
    close.iloc[DAY, 0] /= 1e4  # a bad tick at a month's end
    close.iloc[DAY : DAY + 4, 1] *= 100  # four days in pence
    close.iloc[DAY:, 2] *= 10  # an unadjusted reverse split
    volume.iloc[DAY:, 2] /= 10
    close.iloc[DAY:, 3] /= 2  # an unadjusted split
    volume.iloc[DAY:, 3] *= 2
    close.iloc[DAY:, 4] *= 0.2  # a real crash
    volume.iloc[DAY, 4] *= 30
    close.iloc[DAY - 1 :, 5] *= 1.6  # a real squeeze, on less than twice the day before's volume
    close.iloc[DAY:, 5] *= 5.8
    volume.iloc[DAY - 1 : DAY + 1, 5] *= [40, 60]
    close.iloc[DAY - 11 : DAY, 6] = np.nan  # a bank that fails during a halt
    close.iloc[DAY:, 6] *= 0.002
    close.iloc[-1, 7] /= 100  # pence on the last day
    close.iloc[DAY : DAY + 40, 8] = close.iloc[DAY, 8]  # a stale price
    market = close.iloc[:, 9:].pct_change().mean(axis=1).fillna(0)
    noise = np.random.default_rng(1).normal(0, 0.001, (3, len(DAYS)))
    funds = {"BOND": noise[0], "BULL": 3 * market + noise[1], "BEAR": -market + 5 * noise[2]}
    funds["S9B"] = close["S9"].pct_change().fillna(0) + noise[0]
    for name, returns in funds.items():
        close[name] = 50 * np.cumprod(1 + returns)
        volume[name] = 1000.0
    return stack(close, volume)


def test_errors_go_and_real_events_stay(dirty):
    panel = dm.load(dirty).panel
    before = wide(dm.load(dirty, clean="off").panel)
    after = wide(panel)
    changed = ~np.isclose(before, after, equal_nan=True)
    assert set(after.columns[changed.any(axis=0)]) == {"S0", "S1", "S2", "S3", "S7"}
    assert after.iloc[DAY][["S0", "S1", "S2", "S3"]].isna().all()
    assert after[["S0", "S1", "S2", "S3", "S7"]].abs().max().max() < 0.15
    np.testing.assert_allclose((1 + after[["S0", "S1"]]).prod(), (1 + before[["S0", "S1"]]).prod())
    assert wide(panel, "close")["S1"].isna().sum() == 4
    assert wide(panel, "eligible").iloc[DAY][["S4", "S5"]].all()

    reasons = list_screened(panel).groupby("reason")["id"].agg(set).to_dict()
    assert reasons == {
        "bad print": {"S0", "S1", "S2", "S3", "S6", "S7"},
        "stale": {"S8"},
        "fund": {"BOND", "BULL", "BEAR"},
        "twin": {"S9B"},
    }
    assert check_panel(as_delivered(panel)).findings["recent"]["id"].tolist() == ["S7"]


def test_without_volume_losses_and_squeezes_get_the_benefit_of_the_doubt(dirty):
    repairs = list_repairs(dm.load(dirty.drop(columns="volume")).panel)
    assert set(repairs["id"]) == {"S0", "S1", "S2", "S7"}


def test_on_noise_the_repairs_create_no_profit():
    close = walk(200, seed=2)[0]
    is_bad = np.random.default_rng(3).random(close.shape) < 0.002
    table = stack(close.mask(is_bad, close / 100))

    def reversal(clean):
        panel = dm.load(table, clean=clean).panel
        monthly = (1 + wide(panel)).resample("ME").prod() - 1
        allowed = wide(panel.assign(eligible=panel.get("eligible", True)), "eligible")
        rank = monthly.where(allowed.resample("ME").last()).rank(axis=1, pct=True)
        earned = monthly.shift(-1)
        return (earned[rank <= 0.1].mean(axis=1) - earned[rank > 0.9].mean(axis=1)).dropna()

    assert reversal("off").mean() > 0.5
    spread = reversal("auto")
    assert abs(spread.mean()) < 2 * spread.sem() < 0.01


def test_loading_leaves_the_users_table_as_it_is():
    close = pd.Series([50, 51, 5.1, 52, 52.5])
    days = pd.bdate_range("2020-01-06", periods=5)
    table = pd.DataFrame({"date": days, "id": "A", "ret": close.pct_change(), "close": close})
    before = table.copy()
    assert np.isnan(dm.load(table).panel["close"][2])
    assert table.equals(before)


def test_a_saved_panel_is_not_repaired_twice(dirty, tmp_path):
    first = dm.load(dirty, exclude="s20").panel
    write_parquet(first, tmp_path / "saved.parquet")
    again = dm.load(tmp_path / "saved.parquet").panel
    pd.testing.assert_frame_equal(again, first, check_exact=True)
    assert again.attrs == first.attrs
    delivered = dm.load(dirty, exclude="s20", clean="off").panel
    pd.testing.assert_frame_equal(as_delivered(again), delivered, check_exact=True)


def test_corrections_overrule_repairs_even_in_a_cleaned_panel(dirty):
    corrections = pd.DataFrame({"id": ["S2"], "date": [DAYS[DAY]], "ret": [9.0]})
    for data in (dirty, dm.load(dirty).panel):
        panel = dm.load(data, corrections=corrections).panel
        assert wide(panel)["S2"].iloc[DAY] == 9
        assert wide(panel, "eligible")["S2"].all()
        assert panel.attrs["confirmed"] == [["S2", "2016-03-31"]]


def test_simulations_are_cleaned_only_on_request(market):
    panel = market.inputs.panel
    panel = panel[panel["date"] < "1991"]
    assert not cleaning.is_cleaned(dm.load(panel).panel)
    assert cleaning.is_cleaned(dm.load(panel, clean="on").panel)


def test_exclusions_and_a_lowest_price(tmp_path):
    table = stack(walk(4)[0])
    (tmp_path / "ids.csv").write_text("ticker,why\nS0,a fund\nS2,a trust\n")
    eligible = wide(dm.load(table, exclude=tmp_path / "ids.csv").panel, "eligible")
    assert eligible.sum().tolist() == [0, len(DAYS), 0, len(DAYS)]
    panel = dm.load(table, min_price=50, prices="quoted").panel
    assert panel["eligible"].equals(panel["close"] >= 50)
    with pytest.raises(InputError, match="as they were quoted"):
        dm.load(table, min_price=5)


def test_the_audit_passes_the_screens_and_catches_one_that_looks_ahead(dirty, tiny, monkeypatch):
    inputs = dm.load(dirty)
    studies = {"who": lambda inputs, _: {"rows": inputs.panel[["date", "id", "eligible"]]}}
    settings = tiny.replace(train_end="2015-12", validation_end="2016-03")
    assert audit_studies(studies, inputs, settings, cuts=2).leaks == []

    honest = cleaning.find_screens
    monkeypatch.setattr(
        cleaning, "find_screens", lambda panel, rows: np.roll(honest(panel, rows), -15)
    )
    assert audit_studies(studies, replace(inputs), settings, cuts=1).leaks


def test_twins_are_those_of_the_full_correlation_matrix():
    rng = np.random.default_rng(0)
    common = rng.standard_t(4, (20, 256)).repeat(10, axis=0) * rng.choice([-1, 1], (200, 1))
    returns = common + rng.uniform(0.05, 0.4, (200, 1)) * rng.standard_t(4, common.shape)
    unit = returns / np.linalg.norm(returns, axis=1, keepdims=True)
    expected = np.argwhere(np.tril(abs(unit @ unit.T) > 0.96, -1))
    assert len(expected) > 100
    assert find_twins(returns.astype(np.float32)) == list(map(tuple, expected))


def test_check_joins_sources_names_shifted_dates_and_refuses_an_idle_setting(tmp_path):
    table = stack(walk(12)[0][:120])
    early = table["id"].isin(["S0", "S1", "S2", "S3"])
    table.loc[early, "date"] -= pd.Timedelta(days=1)
    table[early].to_csv(tmp_path / "a.csv", index=False)
    table[~early].to_csv(tmp_path / "b.csv", index=False)
    data = ["--data", str(tmp_path / "a.csv"), "--data", str(tmp_path / "b.csv")]
    assert "Sunday, 4 of 12 stocks" in CliRunner().invoke(main, ["check", *data]).output
    for command in (["check"], ["factor", "signal.csv"]):
        result = CliRunner().invoke(main, [*command, *data, "--set", "trials=5"])
        assert "trials has no bearing" in result.stderr
