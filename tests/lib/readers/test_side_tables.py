import numpy as np
import pandas as pd
import pytest

from deepmom.lib.errors import InputError
from deepmom.lib.inputs import read_inputs
from deepmom.lib.readers import side_tables
from deepmom.lib.readers.side_tables import read_keyed_table
from deepmom.lib.settings import load_settings

PRICES = "date,id,ret\n" + "".join(
    f"2020-01-1{day},{stock},0.0{day}\n" for stock in ("10001", "BRK-B", "NA") for day in "345"
)


@pytest.fixture
def read(tmp_path):
    def read(return_unit=None, **texts):
        for name, text in {"data": PRICES, **texts}.items():
            (tmp_path / f"{name}.csv").write_text(text)
        return read_inputs(
            load_settings(
                return_unit=return_unit,
                **{name: tmp_path / f"{name}.csv" for name in ["data", *texts]},
            )
        )

    return read


def text_rows(frame):
    return frame.to_csv(index=False, header=False).splitlines()


def test_every_kind_reaches_the_inputs_with_the_panels_ids(read):
    inputs = read(
        members="Ticker;Start Date;End Date\nbrk.b;13.01.2020;\n"
        "NA;01.02.2019;14.01.2020\nGONE;01.02.2001;01.02.2002\n",
        fundamentals="permno,Period End,available,Net Income,Sector\n"
        '10001.0,30 Sep 2019,20191115,"(1,200.5)",45\n',
        corporate_actions="id,date,kind\nNA,2020-01-14,merger\nNA,2020-01-14,tender\n",
        extra_factors="date,id,name,mood\n2020-01-14,NA,Nano,2\n2020-01-13,10001,One,\n",
        index="Date,Close,Adj Close\n2020-01-14,9,110\n2020-01-13,9,100\n",
        macro="observation_date,CPI\n2019Q3,.\n2019Q4,257\n",
    )
    assert text_rows(inputs.members) == [
        "BRK-B,2020-01-13,",
        "GONE,2001-02-01,2002-02-01",
        "NA,2019-02-01,2020-01-14",
    ]
    assert inputs.fundamentals.iloc[0].to_dict() == {
        "id": "10001",
        "available": pd.Timestamp("2019-11-15"),
        "period_end": pd.Timestamp("2019-09-30"),
        "net_income": -1200.5,
        "sector": "45",
    }
    assert text_rows(inputs.corporate_actions) == ["NA,2020-01-14"]
    assert text_rows(inputs.extra_factors) == ["2020-01-13,10001,", "2020-01-14,NA,2.0"]
    assert inputs.index.to_dict() == {pd.Timestamp("2020-01-14"): pytest.approx(0.1)}
    assert text_rows(inputs.macro.reset_index()) == ["2019-09-30,", "2019-12-31,257.0"]
    assert (
        "The index members cover 2 of the panel's 3 stocks, and name 1 that it lacks."
        in inputs.notes
    )


def test_corrections_overrule_blank_and_count(read):
    panel = read(
        corrections="id,date,ret,reason\nNA,2020-01-14,-2%,typo\n"
        "10001,2020-01-15,,junk\nNA,2020-01-13,0.03,same\n"
    ).panel
    np.testing.assert_array_equal(
        panel["ret"], [0.03, 0.04, np.nan, 0.03, 0.04, 0.05, 0.03, -0.02, 0.05]
    )
    assert panel.attrs["corrections"] == 2


def test_a_wide_signal_is_the_long_one(tmp_path):
    wide = pd.DataFrame(
        {"A": [1.0, 2.0], "B": [np.nan, 3.0], "LOW": 4.0},
        pd.to_datetime(["2020-01-31", "2020-02-28"]),
    )
    wide.to_csv(tmp_path / "wide.csv")
    long = wide.stack().dropna().rename_axis(["date", "id"]).rename("signal").reset_index()
    pd.testing.assert_frame_equal(read_keyed_table(tmp_path / "wide.csv"), read_keyed_table(long))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"fundamentals": "id,date,sales\nNA,2019-12-31,1\n"},
            "fundamentals.csv has no available column",
        ),
        (
            {
                "fundamentals": "id,available,sales\nNA,2019-12-31,1\n"
                "NA,2020-12-31,2\nNA,2021-12-31,l2\n"
            },
            "column sales: 'l2'",
        ),
        ({"fundamentals": "id,available,sales\nNA,,1\n"}, "no available"),
        (
            {"members": "id,start,end\nIBM,2019-12-31,\n"},
            r"None of the ids in members.csv \(such as IBM\)",
        ),
        ({"members": "id,start,end\nNA,2019-12-31,2018-12-31\n"}, "ends before it starts"),
        ({"members": "id,start,end\nNA,2019-12-31,soon\n"}, "column end: 'soon' is not a date"),
        (
            {"extra_factors": "date,id,x\n2020-01-13,NA,1\n2020-01-13,NA,2\n"},
            "conflicting duplicate rows for 2020-01-13",
        ),
        (
            {"corrections": "id,date,ret\nNA,2020-01-16,0\n"},
            "NA on 2020-01-16, and the price data has no such row",
        ),
        ({"corrections": "id,date,ret\nNA,2020-01-13,0\nIBM,2020-01-13,0\n"}, "IBM on 2020-01-13"),
        ({"corrections": "id,date,ret\nNA,2020-01-13,-5\n"}, "column ret.*decimal"),
        (
            {"corrections": "id,date,ret\nNA,2020-01-13,1.5\n", "return_unit": "percent"},
            "Add a % sign",
        ),
        ({"index": PRICES}, "holds 3 series"),
    ],
)
def test_refusals(read, files, message):
    with pytest.raises(InputError, match=message):
        read(**files)


def test_a_typeset_minus_and_a_sector_in_capitals_change_nothing(tmp_path):
    path = tmp_path / "statements.csv"
    rows = [f"A,{year}-03-01,-31000000,Healthcare" for year in range(2000, 2020)]
    rows[5] = "A,2005-03-01,\N{MINUS SIGN}31000000,HEALTHCARE"
    path.write_text("\n".join(["id,available,net_income,sector", *rows]), "utf-8")
    table = side_tables.read_fundamentals(path, load_settings(), pd.Index(["A"]))
    assert set(table["net_income"]) == {-31e6}
    assert set(table["sector"]) == {"Healthcare"}
