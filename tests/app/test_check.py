import pandas as pd
import pytest
from click.testing import CliRunner

from deepmom.app.check import check
from deepmom.lib.errors import InputError
from deepmom.lib.inputs import read_inputs
from deepmom.lib.runs import write_parquet
from deepmom.lib.settings import load_settings

PRICES = "Tag;Aktie;Rendite;Close;Name\n02.01.2020;A;1,5;10;x\n"
PRICES += "03.01.2020;A;-90;0;x\n06.01.2020;A;900;10;x\n"
PRICES += "13.01.2020;A;2,5;10;x\n14.01.2020;A;-1,5;10;x\n"


def run(*arguments):
    return CliRunner().invoke(check, list(map(str, arguments)), catch_exceptions=False).output


def test_a_saved_panel_is_the_same_input_with_or_without_the_settings(tmp_path):
    source = tmp_path / "prices.csv"
    saved = tmp_path / "panel.parquet"
    mends = tmp_path / "mends.csv"
    source.write_text(PRICES)
    mends.write_text("id,date,ret,reason\nA,2020-01-03,,no price\nA,2020-01-06,0.5%,spans it\n")
    settings = {
        "columns": "date:Tag,id:Aktie,ret:Rendite",
        "return_unit": "percent",
        "prices": "quoted",
    }
    options = [f"--set={key}={value}" for key, value in settings.items()]
    printed = run(source, *options)
    assert "2020-01-06  +900% after -90%" in printed
    assert "(Rendite)" in printed
    assert "not used: Name" in printed
    printed = run(source, *options, "--set", f"corrections={mends}", "--save", saved)
    assert "+900%" not in printed
    assert "overruled: 2" in printed

    direct = read_inputs(load_settings(data=source, corrections=mends, **settings)).panel
    for given in ({}, {"corrections": mends, **settings}):
        again = read_inputs(load_settings(data=saved, **given)).panel
        pd.testing.assert_frame_equal(again, direct, check_exact=True)
        assert again.attrs == direct.attrs


def test_saved_simulated_data_stays_labelled(market, tmp_path):
    write_parquet(market.inputs.panel, tmp_path / "a.parquet")
    assert "This is simulated data" in run(tmp_path / "a.parquet", "--save", tmp_path / "b.parquet")
    pd.testing.assert_frame_equal(
        read_inputs(load_settings(data=tmp_path / "b.parquet")).panel, market.inputs.panel
    )


@pytest.mark.parametrize(
    ("name", "message"), [("out.csv", "writes Parquet"), ("out.parquet", "become part of it")]
)
def test_save_is_refused_where_it_would_do_harm(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        run(tmp_path, "--save", tmp_path / name)
