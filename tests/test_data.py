import re

import pytest

from deepmom.data import (
    correlate_with_market,
    name_data,
    plot_coverage,
    summarise,
    tabulate_findings,
    tabulate_notes,
)
from deepmom.lib.checks import check_panel
from deepmom.lib.files import PROJECT
from deepmom.lib.panel import Inputs
from deepmom.lib.readers import read_panel
from deepmom.lib.settings import load_settings


def test_the_section_gets_every_fact_from_the_barest_input(market):
    panel = market.inputs.panel[["date", "id", "ret"]]
    panel.attrs = {}
    inputs = Inputs(read_panel(panel[panel["date"] < "1990-03"]))
    report = check_panel(inputs.panel)
    facts = summarise(inputs, report)
    sections = [PROJECT / "paper" / "sections" / f"{name}.tex" for name in ("data", "checks")]
    text = "".join(section.read_text() for section in sections)
    used = re.findall(r"\\(?:val|when|words)\{(\w+)\}", text)
    from_others = (
        "robustness_",
        "truth_",
        "panel_",
        "has_",
        "own_",
        "universe_",
        "market_name",
        "profile",
        "seed",
    )
    own = {key for key in used if not key.startswith(from_others)}
    assert {*own, "survivorship"} == {*facts, "data_statement"}
    assert not any(
        facts[key] for key in ("simulated", "data_has_prices", "data_has_market", "survivorship")
    )
    assert len(tabulate_findings(report)) == 11
    assert len(plot_coverage(report).axes) == 2


def test_a_market_whose_dates_are_off(market):
    panel = market.inputs.panel
    daily = market.inputs.market
    expected = market.inputs.panel.groupby("date")["ret"].mean().corr(daily)
    mean = check_panel(panel).mean_return
    assert correlate_with_market(mean, daily) == pytest.approx(expected)
    assert expected > 0.8
    assert correlate_with_market(mean, daily.shift()) < 0.2


def test_joined_sources_are_all_named():
    paths = load_settings(data=["old", "new.parquet"]).sources["data"]
    assert name_data("files", paths) == "a panel of daily prices (old and new.parquet)"


def test_the_notes_name_the_data_and_keep_every_assumption(market):
    panel = market.inputs.panel.head(100).copy()
    panel.attrs = {"notes": ["Returns are percentages."]}
    table = tabulate_notes(Inputs(panel, notes=["The market was continued."]), "CRSP")
    assert table["Note"].tolist() == [
        "The data is CRSP.",
        "Returns are percentages.",
        "The market was continued.",
    ]
