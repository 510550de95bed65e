"""`fetch french` and `fetch yahoo` against a server on loopback. Nothing else can be reached."""

import io
import json
import socket
import threading
import zipfile
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import curl_cffi
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from deepmom.app.fetch import fetch
from deepmom.lib.checks import check_panel
from deepmom.lib.errors import InputError
from deepmom.lib.readers import downloads, read_panel
from deepmom.lib.readers.french import read_factors

DAYS = pd.bdate_range("2020-01-02", periods=30)
ADJUSTED = 50 + np.arange(30.0)


def french_zip(name):
    columns = (
        "Mom"
        if "Momentum" in name
        else "Mkt-RF,SMB,HML,RMW,CMA,RF"
        if "5" in name
        else "Mkt-RF,SMB,HML,RF"
    )
    keys = DAYS[:20].strftime("%Y%m%d") if "daily" in name else ["201911", "201912", "202001"]
    rows = [key + ",  0.50" * len(columns.split(",")) for key in keys]
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(
            "factors.CSV",
            "\r\n".join(["From the 202001 CRSP database.", "", f",{columns}", *rows, ""]),
        )
    return buffer.getvalue()


def chart(ticker, days=DAYS):
    stamps = (
        (days + pd.Timedelta("9h30min")).tz_localize("America/New_York").as_unit("s").asi8.tolist()
    )
    period = {
        "timezone": "EST",
        "start": stamps[-1],
        "end": stamps[-1] + 23400,
        "gmtoffset": -18000,
    }
    meta = {
        "symbol": ticker,
        "currency": "USD",
        "instrumentType": "EQUITY",
        "exchangeName": "NYQ",
        "priceHint": 2,
    }
    meta |= {
        "exchangeTimezoneName": "America/New_York",
        "regularMarketTime": stamps[-1],
        "validRanges": ["1d", "max"],
    }
    meta["currentTradingPeriod"] = dict.fromkeys(["pre", "regular", "post"], period)
    quote = dict.fromkeys(["open", "high", "low", "close"], (ADJUSTED + 9).tolist()) | {
        "volume": [1000] * 30
    }
    indicators = {"quote": [quote], "adjclose": [{"adjclose": ADJUSTED.tolist()}]}
    return json.dumps(
        {
            "chart": {
                "result": [{"meta": meta, "timestamp": stamps, "indicators": indicators}],
                "error": None,
            }
        }
    ).encode()


UNKNOWN = (
    404,
    b'{"chart": {"result": null, "error": {"code": "Not Found", "description": "No data found"}}}',
)
FAULTS = {
    "empty": (200, b""),
    "page": (200, b"<html>Sorry</html>"),
    "limit": (429, b"Too Many Requests"),
    "down": (503, b""),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = urlsplit(self.path).path.rpartition("/")[2]
        self.server.asked[name] += 1
        if name in self.server.faults:
            status, body = self.server.faults[name]
        else:
            status = 200
            body = (
                french_zip(name)
                if name.endswith(".zip")
                else chart(name)
                if "/chart/" in self.path
                else b"crumb"
            )
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    resolve = socket.getaddrinfo
    escapes = []

    def refuse(*arguments, **_):
        escapes.append(arguments)
        raise OSError("The tests reach only their own server")

    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda host, *rest: (resolve if host == "127.0.0.1" else refuse)(host, *rest),
    )
    monkeypatch.setattr(
        curl_cffi.Curl, "perform", refuse
    )  # yfinance's own client, which bypasses Python's sockets
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloads, "_PAUSES", (0, 0))
    monkeypatch.chdir(tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = Counter()
        server.faults = {}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
    assert not escapes


def download(server, *arguments):
    return CliRunner().invoke(
        fetch, [*arguments, "--url", f"http://127.0.0.1:{server.server_port}"]
    )


def saved(folder):
    return sorted(path.name for path in folder.glob("*") if path.is_file())


def test_two_commands_give_prices_and_factors(server, tmp_path):
    (tmp_path / "tickers.txt").write_text("# mine\nibm, BRK.B\nNA\nIBM\n")
    assert download(server, "french").exit_code == 0
    result = download(server, "yahoo", "tickers.txt")
    assert result.exit_code == 0
    assert "survivorship" in result.output
    assert server.asked["getcrumb"]
    panel = read_panel("data/raw/yahoo")
    factors = read_factors("data/raw/french")
    assert list(panel["id"].cat.categories) == ["BRK-B", "IBM", "NA"]
    assert panel["date"][:20].tolist() == list(DAYS[:20])
    assert panel["date"].max() == DAYS[-1] > factors.market.index[-1]
    np.testing.assert_allclose(panel["ret"][1:20], ADJUSTED[1:20] / ADJUSTED[:19] - 1)
    assert list(factors.monthly) == ["Mkt-RF", "SMB", "HML", "RMW", "CMA", "Mom", "SMB3", "RF"]
    assert panel.attrs["source"] == "yahoo"
    assert check_panel(panel).survivorship


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_reply_never_replaces_a_factor_file(server, tmp_path, fault):
    name = downloads.FRENCH_FILES[-1]
    folder = tmp_path / "data/raw/french"
    folder.mkdir(parents=True)
    (folder / name).write_bytes(b"last month's")
    server.faults[name] = FAULTS[fault]
    result = download(server, "french")
    assert isinstance(result.exception, InputError)
    assert name in result.output
    assert server.asked[name] == 3
    assert saved(folder) == sorted(downloads.FRENCH_FILES)
    assert (folder / name).read_bytes() == b"last month's"


@pytest.mark.parametrize("fault", FAULTS.values(), ids=list(FAULTS))
def test_a_failed_ticker_is_reported_and_a_rerun_fetches_only_it(server, tmp_path, fault):
    (tmp_path / "tickers.txt").write_text("BAD GOOD")
    server.faults["BAD"] = fault
    result = download(server, "yahoo", "tickers.txt")
    assert isinstance(result.exception, InputError)
    assert "BAD: " in result.output
    assert server.asked["BAD"] >= 3
    assert saved(tmp_path / "data/raw/yahoo") == ["GOOD.parquet"]
    server.faults = {}
    server.asked = Counter()
    assert download(server, "yahoo", "tickers.txt").exit_code == 0
    assert not server.asked["GOOD"]
    assert len(read_panel("data/raw/yahoo")) == 60


@pytest.mark.parametrize("quote", [UNKNOWN, (200, b'{"quoteResponse": {"result": []}}')])
def test_a_ticker_that_is_gone_is_reported_at_once(server, tmp_path, monkeypatch, quote):
    (tmp_path / "tickers.txt").write_text("GONE GOOD")
    server.faults = {"GONE": UNKNOWN, "quote": quote}
    waits = []
    monkeypatch.setattr(downloads, "_PAUSES", (7,))
    monkeypatch.setattr(downloads.time, "sleep", waits.append)
    result = download(server, "yahoo", "tickers.txt")
    assert (result.exit_code, waits) == (0, [])
    assert "GONE is left out" in result.output
    assert "later" not in result.output
    assert saved(tmp_path / "data/raw/yahoo") == ["GOOD.parquet"]


def test_a_rate_limit_is_waited_out(server, tmp_path, monkeypatch):
    (tmp_path / "tickers.txt").write_text("ONE TWO")
    server.faults["ONE"] = FAULTS["limit"]
    waits = []
    monkeypatch.setattr(downloads, "_PAUSES", (7,))
    monkeypatch.setattr(
        downloads.time,
        "sleep",
        lambda pause: (waits.append((pause, server.asked["TWO"])), server.faults.clear()),
    )
    assert download(server, "yahoo", "tickers.txt").exit_code == 0
    assert waits == [(7, 0)]


def test_todays_unfinished_row_is_left_out():
    days = pd.date_range(end=pd.Timestamp.now("America/New_York").normalize(), periods=3)
    assert (
        len(downloads._tidy_history(pd.DataFrame(1.0, days, downloads._YAHOO_COLUMNS), "A", None))
        == 2
    )


def test_ticker_lists(tmp_path):
    path = tmp_path / "list.csv"
    path.write_text('\ufeffName;Symbol\n"Berkshire; B";BRK.B\nNano;NA\nToyota;7203.T\n')
    assert downloads.read_tickers(path) == ["BRK-B", "NA", "7203.T"]
    for text, message in [("IBM\n../../up\n", "not a ticker"), ("# none\n", "no tickers")]:
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            downloads.read_tickers(path)
