"""Memory limits and progress bars."""

import subprocess
import sys

import numpy as np
import pandas as pd
import psutil
import pytest

from deepmom.lib.machine import job_memory, show_progress
from deepmom.lib.workers import local

UNLIMITED = "9223372036854771712"  # as version 1 writes it


@pytest.mark.parametrize(
    ("groups", "limits", "expected"),
    [
        ("0::/", {"memory.max": "5000"}, 5000),
        ("0::/slurm/job/step", {"slurm/job/memory.max": "3000", "slurm/memory.max": "max"}, 3000),
        (
            "7:cpu,cpuacct:/other\n4:memory:/slurm/job/step\n0::/",
            {
                "memory/memory.limit_in_bytes": UNLIMITED,
                "memory/slurm/job/memory.limit_in_bytes": "2000",
                "memory/other/memory.limit_in_bytes": "1",
            },
            2000,
        ),
        ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": "4000"}, 4000),
        ("0::/user", {"user/memory.max": "max"}, psutil.virtual_memory().total),
    ],
    ids=["container", "nested", "version 1", "version 1 in a container", "no limit"],
)
def test_the_lowest_limit_above_the_process_counts(tmp_path, groups, limits, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert job_memory(tmp_path) == expected


def test_workers_are_counted_by_the_jobs_memory(monkeypatch):
    monkeypatch.delenv("DEEPMOM_WORKERS", raising=False)
    monkeypatch.setattr(local.loky, "cpu_count", lambda: 64)
    monkeypatch.setattr(local, "job_memory", lambda: 7 * 10**9)
    assert local.count_workers() == 3


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
def test_a_file_too_large_for_ulimit_gets_one_message(tmp_path):
    rows = pd.DataFrame({"date": np.datetime64("2020-01-06"), "id": 1, "ret": np.zeros(10**6)})
    rows.to_parquet(tmp_path / "0.parquet")
    for number in range(1, 80):
        (tmp_path / f"{number}.parquet").hardlink_to(tmp_path / "0.parquet")
    command = 'ulimit -v 4000000; "$0" -c "from deepmom.app.cli import main; main()" check "$1"'
    done = subprocess.run(["sh", "-c", command, sys.executable, tmp_path], capture_output=True)
    assert b"does not fit in this job's 4.1 GB" in done.stderr
    assert b"Traceback" not in done.stderr


def test_short_work_writes_nothing_to_a_log(capsys):
    for _ in range(50):
        assert sum(show_progress(range(1000), "Adding")) == 499_500
    assert capsys.readouterr().err == ""
