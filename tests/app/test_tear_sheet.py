import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from deepmom.app.factor import factor
from deepmom.app.tear_sheet import tear_sheet
from deepmom.app.tear_sheet_pages import save_tear_sheet
from deepmom.lib.errors import InputError
from deepmom.lib.portfolios.performance import rank_ic
from deepmom.lib.simulator import simulate_market


@pytest.fixture(scope="module")
def small():
    return simulate_market(stocks=40, years=5, signal=3)


@pytest.fixture(scope="module")
def truth(small):
    return small.truth[["date", "id", "expected_return"]].rename(
        columns={"expected_return": "value"}
    )


def test_the_command_writes_a_pdf_and_the_right_numbers(small, truth, tmp_path):
    panel = small.inputs.panel[["date", "id", "ret"]]
    panel.to_parquet(tmp_path / "returns.parquet")
    truth.rename(columns={"value": "score"}).to_csv(tmp_path / "mine.csv", index=False)
    arguments = [
        tmp_path / "mine.csv",
        "--data",
        tmp_path / "returns.parquet",
        "--out",
        tmp_path / "out",
    ]
    result = CliRunner().invoke(factor, list(map(str, arguments)), catch_exceptions=False)
    assert "Rank IC" in result.output and (tmp_path / "out/tear_sheet.pdf").read_bytes().startswith(
        b"%PDF"
    )

    earned = (1 + panel["ret"]).groupby(
        [panel["date"].dt.to_period("M") - 1, panel["id"].astype(str)]
    ).prod(min_count=1) - 1
    rows = truth.assign(
        next_return=earned.reindex(
            zip(truth["date"].dt.to_period("M"), truth["id"], strict=True)
        ).to_numpy()
    )
    tables = {path.stem: pd.read_csv(path) for path in (tmp_path / "out/tables").iterdir()}
    assert tables["ic"]["Rank IC Mean"][0] == pytest.approx(rank_ic(rows, "value").mean(), abs=2e-3)
    assert (
        list(tables["alphas"]["row"]) == ["CAPM", "Market and momentum"]
        and "Signal" in tables["apt"]
    )


@pytest.mark.parametrize(
    "shape", [lambda v: np.sign(v - v.median()), lambda v: v.where(v.index % 3 > 0)]
)
def test_tied_and_partly_missing_signals(small, truth, shape):
    sheet = tear_sheet(truth.assign(value=shape(truth["value"])), small.inputs)
    spread = sheet.tables["groups"].loc["1 month", "Spread"]
    assert spread["t"] > 2 and spread["Return, % a year"] == pytest.approx(
        sheet.tables["portfolio"].loc["Spread", "Mean"]
    )
    assert list(sheet.tables["alphas"].index) == ["CAPM", "Three-factor", "Carhart"]


def test_a_few_weeks_of_a_daily_signal_still_give_a_sheet(small, tmp_path):
    panel = small.inputs.panel
    sheet = tear_sheet(
        panel[panel["date"] > "1994-12-10"].assign(value=lambda rows: -rows["ret"]),
        small.inputs,
        groups=20,
    )
    assert sheet.period == "day" and any("longer history" in note for note in sheet.notes)
    assert save_tear_sheet(sheet, tmp_path).stat().st_size > 10_000


def test_an_honest_function_passes_the_audit(small):
    sheet = tear_sheet(
        lambda panel: panel.groupby("id")["ret"].rolling(21).sum().droplevel(0),
        small.inputs,
        universe_size=20,
    )
    assert "The function passed the look-ahead audit." in sheet.notes
    assert "about 20 stocks a day" in " ".join(sheet.notes)


@pytest.mark.parametrize(
    "cheat",
    [
        lambda panel: panel.groupby("id")["ret"].shift(-1),
        lambda panel: panel["ret"] / panel.groupby("id")["ret"].transform("std"),
        lambda panel: panel.groupby(["id", panel["date"].dt.to_period("M")])["ret"].transform(
            "mean"
        ),
        lambda panel: -panel["close"],
    ],
)
def test_functions_that_look_ahead_are_refused(small, cheat):
    panel = small.inputs.panel.copy()
    panel.attrs["prices"] = "adjusted"
    with pytest.raises(InputError, match="looks ahead"):
        tear_sheet(cheat, panel)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.assign(value=1), "nothing to test"),
        (lambda table: table.assign(value="high"), "not numbers"),
        (lambda table: table.drop(columns="id"), "no column id"),
        (lambda table: lambda panel: 3, "must return a table"),
    ],
)
def test_bad_signals_are_refused(small, truth, change, message):
    with pytest.raises(InputError, match=message):
        tear_sheet(change(truth), small.inputs)


def test_the_command_imports_nothing_heavy():
    check = "import sys, deepmom.app.factor; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def test_a_signal_outside_the_universe_is_refused(small, truth):
    caps = small.inputs.panel.groupby("id")["market_cap"].max()
    with pytest.raises(InputError, match="nothing to test"):
        tear_sheet(truth[truth["id"].isin(caps.nsmallest(4).index)], small.inputs, universe_size=1)


def test_a_score_table_gives_a_sheet_that_shows_itself(small, truth):
    sheet = tear_sheet(truth.rename(columns={"value": "score"}), small.inputs, name="<b>mine")
    ic = f"{sheet.tables['ic'].loc['1 month', ('Rank IC', 'Mean')]:.4f}"
    html = sheet._repr_html_()
    assert ic in repr(sheet) and ic in html
    assert html.count("<table") == 7 and "&lt;b&gt;mine" in html
