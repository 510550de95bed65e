import zipfile

import numpy as np
import pandas as pd
import pytest

from deepmom.lib.errors import InputError
from deepmom.lib.readers.french import read_factors
from deepmom.lib.settings import load_settings

DAYS = pd.bdate_range("2019-01-02", "2020-06-10")
MONTHS = pd.date_range("2019-01", "2020-05", freq="ME")


def draw(dates, names, seed):
    return pd.DataFrame(
        np.random.default_rng(seed).normal(0, 2, (len(dates), len(names))).round(2), dates, names
    )


THREE = draw(MONTHS, ["Mkt-RF", "SMB", "HML", "RF"], 0)
FIVE = THREE.assign(**draw(MONTHS, ["SMB", "RMW", "CMA"], 1))[3:]
DAILY = draw(DAYS, ["Mkt-RF", "SMB", "HML", "RF"], 2)


def publish(table, end="\r\n"):
    """The table as French lays it out, with line ends that change on the way."""
    header = "," + ",".join(f"{name:6}" for name in table)
    keys = table.index.strftime("%Y%m%d" if len(table) > 99 else "%Y%m")
    rows = [
        key + "".join(f",{value:8.2f}" for value in row)
        for key, row in zip(keys, table.to_numpy(), strict=True)
    ]
    above = "This file was created using the 202006 CRSP database.  It\n"
    above += "holds NYSE, AMEX, and NASDAQ, at 30, 70.\n,,\n"
    annual = [
        "",
        " Annual Factors: January-December ",
        header,
        "  2019" + ", 9.99" * table.shape[1],
    ]
    return above + end.join([header, *rows, *annual, "", "Copyright 2020 Kenneth R. French", ""])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "three.CSV").write_text(publish(THREE), newline="")
    (tmp_path / "five.csv").write_text(publish(FIVE, "\r"), newline="")
    with zipfile.ZipFile(tmp_path / "daily.zip", "w") as archive:
        archive.writestr("three_daily.csv", publish(DAILY))
        archive.writestr(
            "momentum_daily.csv", publish(DAILY[["HML"]].set_axis(["Mom"], axis=1), ",\r\n")
        )
    return tmp_path


def test_a_folder_that_mixes_daily_and_monthly_files(folder):
    factors = read_factors(folder)
    monthly = factors.monthly
    np.testing.assert_allclose(factors.market, (DAILY["Mkt-RF"] + DAILY["RF"]) / 100)
    np.testing.assert_allclose(factors.riskfree, DAILY["RF"] / 100)
    np.testing.assert_allclose(monthly.loc[MONTHS, ["Mkt-RF", "SMB3", "HML", "RF"]], THREE / 100)
    np.testing.assert_allclose(monthly["SMB"].dropna(), FIVE["SMB"] / 100)
    assert monthly.index[-1] == pd.Timestamp("2020-05-31")  # June is unfinished
    may = DAILY.loc["2020-05"] / 100
    assert monthly["Mom"].iloc[-1] == pytest.approx(np.prod(1 + may["HML"]) - 1)
    assert monthly["Mkt-RF"].iloc[-1] == pytest.approx(
        np.prod(1 + may["Mkt-RF"] + may["RF"]) - np.prod(1 + may["RF"])
    )
    assert "vintage: 2020-06" in factors.notes[0]


def test_three_factors_alone_with_missing_codes(tmp_path):
    table = THREE.copy()
    table.iloc[0, 1] = -99.99
    table.iloc[1, 2] = -999
    (tmp_path / "a.csv").write_text(publish(table))
    factors = read_factors(tmp_path / "a.csv")
    assert factors.monthly["SMB"].equals(factors.monthly["SMB3"])
    assert factors.monthly.isna().sum().sum() == 3
    assert factors.market is None
    assert "own index" in factors.notes[-1]


def test_a_plain_table_adds_columns(folder):
    funds = draw(MONTHS - pd.offsets.MonthBegin(), ["Trend", "Global macro"], 3).rename_axis("Date")
    (funds / 100).to_csv(folder / "funds.csv")
    np.testing.assert_allclose(read_factors(folder).monthly.loc[MONTHS, list(funds)], funds / 100)
    funds.to_csv(folder / "funds.csv")
    with pytest.raises(InputError, match=r"funds\.csv, column Trend.*return_unit=percent"):
        read_factors(folder)
    np.testing.assert_allclose(
        read_factors(folder, load_settings(return_unit="percent")).monthly.loc[MONTHS, list(funds)],
        funds / 100,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (publish(draw(MONTHS, list(THREE), 9)), "disagree about Mkt-RF"),
        (publish(THREE).replace("201905,", "2019x5,"), "'2019x5' is not a date"),
        (publish(THREE).partition("\r\n\r\n")[0][:-12], "cut short"),
        (publish(THREE.abs() + 100), "not returns"),
    ],
    ids=["another region", "a damaged row", "cut short", "levels"],
)
def test_refusals(folder, text, message):
    (folder / "other.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_factors(folder)


def test_an_empty_result_is_an_error(tmp_path):
    (tmp_path / "a.csv").write_text(
        "This file was created using the 202006 CRSP database.\n\n,Mkt-RF,RF\n\nCopyright\n"
    )
    with pytest.raises(InputError, match="no table"):
        read_factors(tmp_path / "a.csv")


def test_the_published_files(real_data):
    factors = read_factors(real_data / "french")
    assert factors.market.index[0] == pd.Timestamp("1926-07-01")
    assert -0.18 < factors.market["1987-10-19"] < -0.17
    assert factors.monthly.loc["1964":"2024"].notna().all().all()
    assert factors.monthly.loc["2009-04-30", "Mom"] < -0.3
