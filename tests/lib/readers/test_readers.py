"""One small history, written in every shape and spelling, must always give the same panel."""

import bz2
import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepmom.lib.errors import InputError
from deepmom.lib.readers import read_panel, rows, sources
from deepmom.lib.settings import load_settings

DAYS = pd.bdate_range("2020-01-02", periods=15)
IDS = ["BRK.B", "LOW", "NA"]  # a dot, a column's name and a word for missing


def make_history():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"date": np.tile(DAYS, 3), "id": np.repeat(IDS, len(DAYS))})
    table["close"] = (1200 * np.exp(random.normal(0, 0.02, len(table)))).round(2)
    table["volume"] = random.integers(1000, 9_000_000, len(table))
    return table.drop(index=[4, 15, 16, 44]).reset_index(
        drop=True
    )  # a gap, a late start and an early end


HISTORY = make_history()
EXPECTED = HISTORY.assign(ret=HISTORY.groupby("id")["close"].pct_change())
CSV = HISTORY.to_csv(index=False)


def assert_history(panel, columns=("ret", "close", "volume")):
    assert panel["date"].dtype == "datetime64[us]"
    assert list(panel["id"].cat.categories) == IDS
    assert panel["id"].tolist() == EXPECTED["id"].tolist()
    assert panel["date"].tolist() == EXPECTED["date"].tolist()
    for name in columns:
        assert panel[name].dtype == np.float64
        np.testing.assert_allclose(panel[name], EXPECTED[name], rtol=1e-12)


def notes(panel):
    return " ".join(panel.attrs["notes"])


@pytest.fixture
def read(tmp_path):
    def read(content, name="prices.csv", **settings):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_panel(tmp_path / name, load_settings(**settings))

    return read


def dated(spelling):
    return HISTORY.assign(date=HISTORY["date"].dt.strftime(spelling)).to_csv(index=False)


def grouped(marks):
    spell = {
        name: HISTORY[name].map("{:,}".format).str.translate(str.maketrans(",.", marks))
        for name in ("close", "volume")
    }
    return HISTORY.assign(**spell).to_csv(index=False, sep=";")


SPELLINGS = {
    "clean": CSV,
    "semicolons": HISTORY.to_csv(index=False, sep=";"),
    "tabs": HISTORY.to_csv(index=False, sep="\t"),
    "bars": HISTORY.to_csv(index=False, sep="|"),
    "decimal commas": HISTORY.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": HISTORY.to_csv(index=False, decimal=","),
    "thousands commas": grouped(",."),
    "thousands points": grouped(".,"),
    "thousands spaces": grouped("\N{NO-BREAK SPACE},"),
    "dollars": HISTORY.assign(close=HISTORY["close"].map("${}".format)).to_csv(index=False),
    "byte-order mark": CSV.encode("utf-8-sig"),
    "utf-16": CSV.encode("utf-16"),
    "windows lines": CSV.replace("\n", "\r\n"),
    "old mac lines": CSV.replace("\n", "\r"),
    "no last line end": CSV.rstrip(),
    "upper case": CSV.upper(),
    "an id in lower case": CSV.replace("LOW", "low", 1),
    "padding": CSV.replace(",", ", "),
    "trailing separators": CSV.replace("\n", ",\n"),
    "blank rows": CSV.replace("\n", "\n\n,,,\n  \n", 3),
    "title": 'Prices, as exported\nDate,2024-05-01\n"He said ""daily"""\n\n' + CSV,
    "excel's hint": "sep=,\n" + CSV,
    "shuffled": HISTORY.sample(frac=1, random_state=0).to_csv(),
    "repeats": pd.concat([HISTORY, HISTORY[5:9]]).to_csv(index=False),
    "latin-1 in another column": HISTORY.assign(name="Nestlé")
    .to_csv(index=False)
    .encode("latin-1"),
    **{
        spelling: dated(spelling)
        for spelling in (
            *(
                "%Y%m%d",
                "%d/%m/%Y",
                "%m/%d/%Y",
                "%d.%m.%y",
                "%Y/%m/%d",
                "%d %b %Y",
                "%d-%b-%y",
                "%d%b%Y",
            ),
            *("%A, %B %d, %Y", "%Y-%m-%d 00:00:00+09:00", "%Y-%m-%dT21:00:00Z", "%m/%d/%Y 4:00 PM"),
        )
    },
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(read, name):
    assert_history(read(SPELLINGS[name]))


@pytest.mark.parametrize(
    "name", ["clean", "old mac lines", "thousands points", "byte-order mark", "%d/%m/%Y", "title"]
)
def test_a_file_in_many_blocks(read, monkeypatch, name):
    monkeypatch.setattr(sources, "_BLOCK_BYTES", 150)
    assert_history(read(SPELLINGS[name]))


def test_compressed(read):
    assert_history(read(gzip.compress(CSV.encode()), "prices.CSV.gz"))
    assert_history(read(bz2.compress(CSV.encode()), "prices.csv.bz2"))


WIDE = HISTORY.pivot(index="date", columns="id", values="close")
STACKED = HISTORY.set_axis(["Date", "Ticker", "Close", "Volume"], axis=1).pivot(
    index="Date", columns="Ticker"
)
STACKED = STACKED.rename_axis(columns=["Price", "Ticker"])
SHAPES = {
    "long": HISTORY,
    "indexed": HISTORY.set_index(["id", "date"]),
    "zoned": HISTORY.assign(date=HISTORY["date"].dt.tz_localize("Asia/Tokyo")),
    "integer dates": HISTORY.assign(date=HISTORY["date"].dt.strftime("%Y%m%d").astype(int)),
    "categorical": HISTORY.astype({"id": "category", "volume": "Int64"}),
    "wide": WIDE,
    "wide, unnamed": WIDE.rename_axis(index=None, columns=None),
    "yfinance": STACKED,
    "yfinance by ticker": STACKED.swaplevel(axis=1).sort_index(axis=1),
}


@pytest.mark.parametrize("suffix", ["frame", "csv", "parquet", "xlsx"])
@pytest.mark.parametrize("shape", SHAPES)
def test_shapes_and_formats(tmp_path, shape, suffix):
    table = SHAPES[shape]
    path = tmp_path / f"prices.{suffix}"
    if suffix == "xlsx" and shape in (
        "zoned",
        "indexed",
    ):  # Excel has no time zones, and merges an index's cells
        table = table.reset_index().astype({"date": str})
    if suffix != "frame":
        getattr(table, f"to_{suffix.replace('xlsx', 'excel')}")(path)
    panel = read_panel(table if suffix == "frame" else path)
    assert_history(panel, ["ret", "close"] + ["volume"] * ("wide" not in shape))


def test_stata(tmp_path):
    HISTORY.astype({"volume": float}).to_stata(
        tmp_path / "prices.dta", convert_dates={"date": "td"}
    )
    assert_history(read_panel(tmp_path / "prices.dta"))


def test_partitioned_parquet(tmp_path):
    HISTORY.rename(columns={"id": "ticker"}).to_parquet(tmp_path, partition_cols=["ticker"])
    assert_history(read_panel(tmp_path))


def test_a_sheet_per_stock(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["These are my prices"]}).to_excel(
            book, sheet_name="About", index=False
        )
        for stock, own in HISTORY.groupby("id"):
            own.drop(columns="id").to_excel(book, sheet_name=stock, index=False)
    assert_history(read_panel(tmp_path / "book.xlsx"))


def yahoo(own):
    table = own.set_index("date").reindex(DAYS).rename_axis("Date")[::-1]
    table = table.assign(Close=table["close"] + 1, **{"Adj Close": table["close"]})
    return table[["Close", "Adj Close", "volume"]].to_csv(na_rep="null")


def stooq(own):
    head = {
        "<TICKER>": own["id"] + ".US",
        "<PER>": "D",
        "<DATE>": own["date"].dt.strftime("%Y%m%d"),
        "<TIME>": "000000",
    }
    return pd.DataFrame(
        {**head, "<CLOSE>": own["close"], "<VOL>": own["volume"], "<OPENINT>": 0}
    ).to_csv(index=False)


VENDORS = {
    "yahoo": ("{}.csv".format, yahoo),
    "stooq": (
        lambda stock: f"us/{len(stock)}/{stock.lower()}.us.txt",
        lambda own: own.drop(columns="id").to_csv(index=False),
    ),
    "stooq ascii": (lambda stock: f"{stock.lower()}.us.txt", stooq),
}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("vendor", VENDORS)
def test_a_file_per_stock(tmp_path, vendor, zipped):
    name, write = VENDORS[vendor]
    files = {name(stock): write(own) for stock, own in HISTORY.groupby("id")}
    files |= {
        "empty.us.txt": "",
        "README.txt": "Date, price\n2020-01-01, and so on",
        "__MACOSX/._LOW.csv": "\0\5",
    }
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for file, text in files.items():
            archive.writestr(file, text)
        archive.extractall(tmp_path / "folder")
    panel = read_panel(tmp_path / ("all.zip" if zipped else "folder"))
    assert_history(panel, ["ret", "volume"])
    assert "empty.us.txt" in notes(panel)
    assert "README.txt" in notes(panel)


def test_prefers_a_return_then_an_adjusted_close_and_says_so():
    table = pd.DataFrame(
        {"date": DAYS[:2], "id": "A", "Return": 0.01, "Adj. Close": [10, 10.2], "Close": [20, 20.6]}
    )
    for dropped, used, value in [
        ([], "Return", 0.01),
        (["Return"], "Adj. Close", 0.02),
        (["Return", "Adj. Close"], "Close", 0.03),
    ]:
        panel = read_panel(table.drop(columns=dropped))
        assert panel["ret"].iloc[1] == pytest.approx(value)
        assert f"({used})" in notes(panel)
        assert panel["close"].tolist() == [20, 20.6]


def test_quandl_prices_are_quoted_and_carry_their_splits(read):
    text = "ticker,date,close,volume,ex-dividend,split_ratio,adj_close,adj_volume\n"
    panel = read(text + "A,2020-01-02,100,5,0,1,50,10\nA,2020-01-03,51,12,0,2,51,12\n")
    assert panel.attrs["prices"] == "quoted"
    assert panel["volume"].tolist() == [5, 12]
    assert panel["ret"][1] == pytest.approx(0.02)
    assert (panel["close"] / panel["split_factor"]).tolist() == [100, 102]
    assert read("date,close,split_ratio\n2020-01-02,100,1\n2020-01-03,51,2\n")["ret"][
        1
    ] == pytest.approx(0.02)


def test_a_missing_or_zero_close_is_spanned_and_never_filled(read):
    panel = read("date,close\n2020-01-02,10\n2020-01-03,\n2020-01-06,0\n2020-01-07,12\n").dropna(
        subset="ret"
    )
    assert panel["date"].tolist() == [pd.Timestamp("2020-01-07")]
    assert panel["ret"].item() == pytest.approx(0.2)
    assert "left out: 1" in notes(panel)
    assert "count as missing: 1" in notes(panel)


def test_float32_widens_by_a_plain_cast(tmp_path):
    EXPECTED.astype({"ret": "float32"}).to_parquet(tmp_path / "a.parquet")
    np.testing.assert_array_equal(
        read_panel(tmp_path / "a.parquet")["ret"], EXPECTED["ret"].to_numpy("float32")
    )


def test_wide_returns_with_tickers_that_are_also_column_names():
    names = ["RET", "ID", "VOL", *(f"T{number}" for number in range(20))]
    table = pd.DataFrame(np.random.default_rng(0).normal(0, 0.01, (15, 23)), DAYS, names)
    result = read_panel(table).pivot(index="date", columns="id", values="ret")
    np.testing.assert_array_equal(result[names], table)


def test_ids_in_two_cases_on_one_day_are_two_stocks():
    table = pd.DataFrame(
        {"date": DAYS[:2].repeat(2), "id": ["BCPC", "BCpC"] * 2, "ret": [0.01, 0.02] * 2}
    )
    assert list(read_panel(table)["id"].cat.categories) == ["BCPC", "BCpC"]


def test_settings_settle_what_is_ambiguous(read):
    german = CSV.replace("date,id,close", "Stichtag,Aktie,Kurs")
    assert_history(read(german, columns="date:Stichtag,id:Aktie,close:Kurs"))
    assert "volume" not in read(CSV, columns="volume:")
    assert_history(read(EXPECTED.assign(ret=100 * EXPECTED["ret"]).to_csv(), return_unit="percent"))
    assert read("date,ret\n2020-01-02,1.5%\n2020-01-03,-2 %\n")["ret"].tolist() == [0.015, -0.02]
    for order, first in [("dmy", "2020-01-02"), ("mdy", "2020-02-01")]:
        assert read("date,ret\n02/01/2020,0.01\n02/02/2020,0.01\n", date_order=order)["date"][
            0
        ] == pd.Timestamp(first)
    assert read(CSV, prices="quoted").attrs["prices"] == "quoted"


UTC = HISTORY.assign(date=HISTORY["date"].dt.tz_localize("Asia/Tokyo").dt.tz_convert("UTC"))
MONTHLY = pd.DataFrame(
    {"date": pd.date_range("2020", periods=9, freq="BME"), "id": "A", "ret": 0.01}
)
REFUSALS = {
    "day or month": (
        "date,ret\n01/02/2020,0.01\n02/02/2020,0.02\n",
        "column date: 01/02/2020.*date_order=dmy",
    ),
    "both orders": (
        "date,ret\n13/02/2020,0.01\n02/14/2020,0.02\n",
        "column date: '02/14/2020' is not a date",
    ),
    "year first": (
        dated("%y/%m/%d").replace("20/01", "20/03"),
        "column date.*(four digits|days apart)",
    ),
    "percent": (
        EXPECTED.assign(ret=100 * EXPECTED["ret"]).to_csv(),
        "column ret.*return_unit=percent",
    ),
    "monthly": (MONTHLY.to_csv(), "column date.*monthly.*daily"),
    "conflict": (
        CSV + "2020-01-03,NA,7,7\n",
        "column close: conflicting duplicate rows for NA on 2020-01-03",
    ),
    "utc": (UTC.to_csv(), "column date.*local trading date"),
    "serial dates": ("date,ret\n43832,0.01\n43833,0.02\n", "column date: '43832'.*YYYY-MM-DD"),
    "comma": (
        'date,close\n2020-01-02,"1,234"\n2020-01-03,"1,240"\n',
        "column close: the comma in 1,234",
    ),
    "text": (CSV + "2020-02-03,NA,#DIV/0!,7\n", "column close: '#DIV/0!' is not a number"),
    "infinity": (CSV + "2020-02-03,NA,inf,7\n", "column close: a value is infinite"),
    "total": (CSV + "Total,,7,7\n", "column date: 'Total' is not a date"),
    "no id": (CSV + "2020-02-03,,7,7\n", "column id: a row on 2020-02-03 has no id"),
    "missing code": (
        "date,ret\n2020-01-02,0.01\n2020-01-03,-99\n2020-01-06,0.01\n",
        "column ret.*2020-01-03.*-99",
    ),
    "cut short": (CSV + "2020-02-03,NA", "2020-02-03,NA.*cut short"),
    "no value column": (CSV.replace("close", "Kurs"), "no return or price.*columns=ret:NAME"),
    "no date column": (CSV.replace("date", "Stichtag"), "no date column.*columns=date:NAME"),
    "unknown names": (
        HISTORY.set_axis(["date", "a", "b", "c"], axis=1).to_csv(),
        "column a.*columns=id:NAME",
    ),
    "two closes": (CSV.replace("volume", "Close"), "more than one column called close"),
    "empty": ("", "holds no table"),
    "header only": ("date,id,ret\n", "holds no table"),
    "web page": ("<html><body>Too many requests</body></html>", "holds no table"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_refusals_name_the_file_the_column_and_the_fix(read, name):
    text, message = REFUSALS[name]
    with pytest.raises(InputError, match=f"prices.csv.*{message}"):
        read(text)


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.dta", "a.zip", "a.csv.gz", "a.xls"])
def test_damaged_files(read, name):
    with pytest.raises(InputError, match=name):
        read(gzip.compress(CSV.encode())[:-40], name)


def test_mistyped_settings_and_paths(read, tmp_path):
    with pytest.raises(InputError, match=r"no column clsoe\. Did you mean close"):
        read(CSV, columns="adj_close:clsoe")
    with pytest.raises(InputError, match=r"no column retrun\. Did you mean ret"):
        read(CSV, columns="retrun:close")
    with pytest.raises(InputError, match="no file or folder"):
        read_panel(tmp_path / "nowhere")


def test_one_stock_is_not_spliced_from_two_kinds_of_price(tmp_path):
    HISTORY[:8].to_csv(tmp_path / "early.csv")
    HISTORY[8:].rename(columns={"close": "adj_close"}).to_csv(tmp_path / "late.csv")
    with pytest.raises(InputError, match="switch from close to adj_close"):
        read_panel(tmp_path)


def test_data_that_cannot_fit_is_refused_before_it_is_read(tmp_path, monkeypatch):
    HISTORY.to_parquet(tmp_path / "a.parquet")
    monkeypatch.setattr(rows, "process_memory", lambda: 1000)
    monkeypatch.setattr(rows.Rows, "add", None)
    with pytest.raises(InputError, match=r"About 41 rows .* GB of memory"):
        read_panel(tmp_path / "a.parquet")


@given(
    st.dictionaries(
        st.tuples(st.sampled_from(IDS), st.integers(0, 3)), st.floats(-0.09, 0.09), min_size=1
    )
)
def test_any_rows_in_any_order_come_back_sorted(returns):
    table = pd.DataFrame(
        [(stock, DAYS[day], value) for (stock, day), value in returns.items()],
        columns=["id", "date", "ret"],
    )
    panel = read_panel(pd.concat([table, table[::2]]))
    assert panel[["id", "date", "ret"]].to_numpy().tolist() == sorted(table.to_numpy().tolist())


def test_real_vendor_samples(real_data):
    for folder in (real_data / "vendor_samples").iterdir():
        panel = read_panel(folder)
        assert panel["id"].cat.categories.item() in ("AAPL", "GSPC", "HNZ", "NVDA")
        assert len(panel) > 300
        assert 0.003 < panel["ret"].abs().median() < 0.03
