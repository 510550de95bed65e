"""Faults are planted in a clean panel, and the checks must find those and nothing else."""

import numpy as np
import pandas as pd
import pytest

from deepmom.lib import checks
from deepmom.lib.checks import check_panel
from deepmom.lib.readers import read_panel

DAYS = pd.bdate_range("2010-01-04", periods=120)


def clean(stocks=30, days=DAYS):
    index = pd.MultiIndex.from_product(
        [[f"S{number:03}" for number in range(stocks)], days], names=["id", "date"]
    )
    return pd.DataFrame(
        {"ret": np.random.default_rng(0).normal(0, 0.02, len(index)), "close": 20.0, "volume": 1e5},
        index,
    )


def found(report):
    return {
        kind: report.worst(kind, 99).to_numpy().tolist()
        for kind, hits in report.findings.items()
        if len(hits)
    }


@pytest.mark.parametrize("block_rows", [200, 2**21])
def test_planted_faults(monkeypatch, block_rows):
    monkeypatch.setattr(checks, "_BLOCK_ROWS", block_rows)
    table = clean()
    plants = {("S001", 20): -0.9, ("S001", 22): 9.0, ("S002", 30): -0.667, ("S003", 40): 2.5}
    plants |= {
        ("S004", 50): -0.5,
        ("S005", 119): -0.9,
        ("S006", 0): 0.6,
    }  # news, a last row, and another stock's first
    for (stock, day), value in plants.items():
        table.loc[(stock, DAYS[day]), "ret"] = value
    table.loc[("S004", DAYS[50]), "volume"] = 2e6
    table.loc[("S007", DAYS[60]), "volume"] = 1e9
    table.loc[("S008", DAYS[70:82]), "ret"] = 0
    table.loc[("S009", DAYS[-6:]), "ret"] = table.loc[("S010", DAYS[:6]), "ret"] = (
        0  # two short runs, not one long
    )
    table.loc[(slice(None), DAYS[90]), "ret"] = 0
    table = table.drop([("S011", day) for day in DAYS[10:25]])
    table.loc[("S012", pd.Timestamp("2010-01-31")), :] = [0.01, 20, 1e5]
    report = check_panel(read_panel(table))
    assert found(report) == {
        "spikes": [["S001", DAYS[22], "+900% after -90%"]],
        "splits": [["S002", DAYS[30], "-67%, as in a 3-for-1 split"]],
        "jumps": [["S003", DAYS[40], "+250%"]],
        "recent": [["S005", pd.Timestamp("2010-06-18"), "-90%, too recent to be undone"]],
        "volumes": [["S007", DAYS[60], "$20,000 million traded"]],
        "gaps": [["S011", DAYS[25], "first return in 15 trading days"]],
        "stale": [["S008", DAYS[70], "first of 12 zero returns"]],
        "strays": [["", pd.Timestamp("2010-01-31"), "rows on that date: 1"]],
        "still": [["", DAYS[90], "30 of 30 returns are zero"]],
    }
    flagged = [["S001", DAYS[20]], ["S001", DAYS[22]], ["S002", DAYS[30]], ["S003", DAYS[40]]]
    assert report.flagged.to_numpy().tolist() == flagged


def test_a_clean_panel_and_a_missing_month():
    panel = read_panel(clean()[["ret"]])
    assert found(check_panel(panel)) == {}
    assert list(check_panel(panel).flagged) == ["id", "date"]
    holed = check_panel(read_panel(panel[panel["date"].dt.month != 3]))
    assert found(holed) == {"holes": [["", pd.Timestamp("2010-04-01"), "first date in 34 days"]]}


def test_survivorship(market):
    panel = market.inputs.panel
    assert not check_panel(panel).survivorship
    lasts = panel.groupby("id")["date"].transform("max")
    report = check_panel(read_panel(panel[lasts >= "1998"]))
    assert report.survivorship
    assert report.survivor_years.index[-1] == 1997
    assert len(check_panel(read_panel(panel[lasts == lasts.max()])).survivor_years) == 14


def test_the_known_faults_of_the_real_panel(real_data):
    report = check_panel(read_panel(real_data / "us_daily"))
    assert report.worst("spikes", 1)["id"].item() == "NUE"
    assert report.worst("splits", 2)["id"].tolist() == [
        "JAVA",
        "HTZ",
    ]
    assert report.survivor_years.index[-1] == 2009
    assert report.survivor_years["exits"].sum() == 8
