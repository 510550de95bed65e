"""`deepmom fetch wrds` against a real PostgreSQL server, which these tests start on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import psycopg
import pytest
from click.testing import CliRunner

from deepmom.app.fetch import fetch
from deepmom.lib.errors import InputError
from deepmom.lib.readers import read_panel, wrds

PASSWORD = "correct-horse-battery"
TYPES = {"M": "date", "f": "numeric", "i": "integer", "O": "text"}


class Server:
    def __init__(self, folder):
        self.folder = folder
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]

    def connect(self):
        address = (
            f"host=127.0.0.1 hostaddr=127.0.0.1 port={self.port} dbname=postgres sslmode=disable"
        )
        return psycopg.connect(address, user="reader", password=PASSWORD, autocommit=True)

    def logins(self):
        return (self.folder / "log").read_text().count("connection received")


def load(connection, name, table):
    columns = ", ".join(f"{column} {TYPES[dtype.kind]}" for column, dtype in table.dtypes.items())
    connection.execute(f"create table crsp.{name} ({columns})")
    with connection.cursor().copy(f"copy crsp.{name} from stdin with (format csv)") as copy:
        copy.write(table.to_csv(index=False, header=False))


@pytest.fixture(scope="module")
def server(crsp_tables):
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if initdb is None:
        pytest.skip("PostgreSQL's server is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder))

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", "data", *arguments]
            subprocess.run(command, check=True, cwd=folder, user=user, stdout=subprocess.DEVNULL)

        (server.folder / "password").write_text(PASSWORD)
        for path in [folder, server.folder / "password"] if user else []:
            shutil.chown(path, user)
        run(
            "initdb",
            "-U",
            "reader",
            "--pwfile=password",
            "-A",
            "scram-sha-256",
            "--no-sync",
            "--no-locale",
        )
        options = f"-h 127.0.0.1 -p {server.port} -k ''"
        options += " -c log_connections=on -c fsync=off -c datestyle=sql"
        run("pg_ctl", "-l", "log", "-o", options, "-w", "start")
        try:
            with server.connect() as connection:
                connection.execute("create schema crsp")
                for name in crsp_tables.keys() - {"panel"}:
                    load(connection, name, crsp_tables[name])
            yield server
        finally:
            run("pg_ctl", "-m", "immediate", "-w", "stop")


@pytest.fixture
def download(server, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    monkeypatch.setattr(wrds, "_PAUSES", (0, 0))
    monkeypatch.setattr(wrds, "show_progress", wrds.tqdm)  # a bar that shows at once

    def download(*options):
        address = f"--host 127.0.0.1 --port {server.port} --dbname postgres".split()
        address += ["--user", "reader", "--sslmode", "disable"]
        return CliRunner().invoke(
            fetch, ["wrds", *address, "--out", str(tmp_path), *options], catch_exceptions=False
        )

    return download


@pytest.fixture
def queries(monkeypatch):
    """The copies started. The server drops the connection in the middle of 2020 `drops` times."""
    copy_table = wrds._copy_table

    class Queries(list):
        drops = 0

    def record(connection, table, columns, where="true"):
        asked.append((table, "2020" in where))
        if "2020" in where and asked.drops:
            asked.drops -= 1
            where += " and case when permno < 10003 then true"
            where += " else pg_terminate_backend(pg_backend_pid()) end"
        return copy_table(connection, table, columns, where)

    asked = Queries()
    monkeypatch.setattr(wrds, "_copy_table", record)
    return asked


@pytest.mark.parametrize("kind", ["ciz", "legacy"])
def test_either_format_over_one_connection(download, server, crsp_tables, tmp_path, kind):
    before = server.logins()
    printed = download("--format", kind).output
    assert server.logins() == before + 1
    assert "Saved 2019 to 2020" in printed
    assert "2/2" in printed
    pd.testing.assert_frame_equal(read_panel(tmp_path), crsp_tables["panel"])


def test_a_dropped_connection_repeats_only_its_year(download, queries, crsp_tables, tmp_path):
    queries.drops = 1
    assert "Reconnecting" in download().output
    assert queries == [
        ("stksecurityinfohist", False),
        ("stkdelists", False),
        ("dsf_v2", False),
        ("dsf_v2", True),
        ("dsf_v2", True),
    ]
    pd.testing.assert_frame_equal(read_panel(tmp_path), crsp_tables["panel"])


def test_an_unfinished_download_is_not_read_and_resumes(download, queries, crsp_tables, tmp_path):
    queries.drops = 3
    with pytest.raises(InputError, match="keeps dropping"):
        download()
    with pytest.raises(InputError, match="unfinished"):
        read_panel(tmp_path)
    queries.clear()
    download()
    assert queries == [("dsf_v2", True)]
    pd.testing.assert_frame_equal(read_panel(tmp_path), crsp_tables["panel"])


def test_an_update_of_crsp_replaces_every_year(download, server, queries):
    download("--format", "legacy")
    with server.connect() as connection:
        connection.execute(
            "insert into crsp.dsf (permno, date, ret) values (10001, '2020-02-18', 0.01)"
        )
        try:
            queries.clear()
            download("--format", "legacy", "--start", "2020")
        finally:
            connection.execute("delete from crsp.dsf where date = '2020-02-18'")
    assert ("dsf", False) in queries
    assert ("dsf", True) in queries


def test_a_refused_login_is_tried_once_and_hides_the_password(download, server, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "wrong-secret")
    before = server.logins()
    with pytest.raises(InputError, match=r"password authentication failed.*\.pgpass") as caught:
        download()
    assert server.logins() == before + 1
    assert "wrong-secret" not in str(caught.value)


def test_other_refusals(download, server):
    assert (
        next(option.default for option in fetch.commands["wrds"].params if option.name == "sslmode")
        == "require"
    )
    with pytest.raises(InputError, match="SSL"):
        download("--sslmode", "require")
    with pytest.raises(InputError, match="runs from 2019-12-23 to 2020-02-14"):
        download("--end", "1990")
    with server.connect() as connection:
        connection.execute("alter table crsp.dsf rename to hidden")
        try:
            with pytest.raises(InputError, match=r"crsp\.dsf.*subscription"):
                download("--format", "legacy")
        finally:
            connection.execute("alter table crsp.hidden rename to dsf")
    download()
    with pytest.raises(InputError, match="holds CRSP in the ciz format"):
        download("--format", "legacy")
