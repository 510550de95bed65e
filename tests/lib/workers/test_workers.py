"""Real searches in real processes: any workers give the same trials, and no fault changes them."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pandas as pd
import psutil
import pytest

from deepmom.lib.errors import InputError
from deepmom.lib.networks import Examples, Network
from deepmom.lib.settings import load_settings
from deepmom.lib.workers import Job, Pool, local, train_many
from deepmom.tuning import tune

# Scripts start with this too. They have no __main__ guard, on purpose.
SETUP = """
import sys
import numpy as np
from deepmom.lib.networks import Examples, Network
from deepmom.lib.settings import load_settings
from deepmom.lib.workers import Job, train_many
from deepmom.tuning import tune

x = np.random.default_rng(0).normal(size=(3000, 4))
data = Examples(x, x[:, 0] + x[:, 1] > 0)
"""
X = np.random.default_rng(0).normal(size=(3000, 4))
DATA = Examples(X, X[:, 0] + X[:, 1] > 0)
SETTINGS = load_settings("tiny", trials=4)
NETWORK = Network((8,), "tanh", 0.01, 0.1, 256)


@pytest.fixture(scope="module", autouse=True)
def two_local_workers():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEEPMOM_WORKERS", "2")
        patch.delenv("DEEPMOM_SCHEDULER", raising=False)
        yield


@pytest.fixture(scope="module")
def unbroken():
    return tune(DATA, DATA, SETTINGS)


def assert_same(a, b):
    pd.testing.assert_frame_equal(a.trials, b.trials, check_exact=True)
    assert list(a.candidates) == list(b.candidates)
    for number, fits in a.candidates.items():
        for ours, theirs in zip(fits, b.candidates[number], strict=True):
            assert all(map(np.array_equal, ours.weights, theirs.weights))


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def start_script(folder, last_line):
    (folder / "script.py").write_text(SETUP + last_line)
    environment = os.environ | {"DEEPMOM_WORKERS": "1"}
    with psutil.Popen(
        [sys.executable, "script.py"],
        cwd=folder,
        env=environment,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as script:
        try:
            yield script
        finally:
            if script.poll() is None:
                script.kill()


def test_after_kill_9_no_worker_is_left_and_other_workers_finish_the_same_search(
    unbroken, tmp_path
):
    with start_script(
        tmp_path, "tune(data, data, load_settings('tiny', trials=4), 'log')"
    ) as script:
        wait_for(lambda: list(tmp_path.rglob("trial_0002.json")))
        children = script.children(recursive=True)
        script.suspend()
        with pytest.raises(InputError, match="Another deepmom"):
            tune(DATA, DATA, SETTINGS, tmp_path / "log")
        script.kill()
    assert children and wait_for(lambda: all(map(is_gone, children)))
    finished = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("trial_*.json")}
    assert 2 <= len(finished) < 4
    assert_same(tune(DATA, DATA, SETTINGS, tmp_path / "log"), unbroken)
    assert finished == {file: file.stat().st_mtime_ns for file in finished}


def test_ctrl_c_ends_a_job_that_would_never_end_and_leaves_no_worker(tmp_path):
    endless = """
import signal
# A shell's background job inherits an ignored Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)
def jobs():
    network = Network((8,), "tanh", 0.01, 0, 256)
    for epochs in (1, 10**9, 10**9):
        yield Job(network, data, data, max_epochs=epochs, patience=epochs)
        open(f"submitted_{epochs}", "w").close()
train_many(jobs())
"""
    with start_script(tmp_path, endless) as script:
        # The first job is done, so the second is running.
        wait_for((tmp_path / f"submitted_{10**9}").exists)
        children = script.children(recursive=True)
        os.killpg(script.pid, signal.SIGINT)
        assert script.wait(300) == -signal.SIGINT
    assert children and wait_for(lambda: all(map(is_gone, children)))


def test_workers_give_what_training_in_this_process_gives_for_each_jobs_own_data():
    from deepmom.lib.networks.trainer import train

    flipped = Examples(X, ~DATA.y)
    jobs = [
        Job(NETWORK, data, DATA, fits=1, seed=i, max_epochs=2)
        for i, data in enumerate([DATA, flipped] * 3)
    ]
    for job, [fit] in zip(jobs, train_many(jobs), strict=True):
        assert np.array_equal(fit.losses, train(**vars(job))[0].losses)


def test_a_local_worker_that_dies_is_replaced():
    job = Job(NETWORK, DATA, DATA, fits=1, max_epochs=400, patience=400)
    [[expected]] = train_many([job])
    victim = local._start_executor(2).submit(os.getpid).result()
    with Pool() as pool:
        pool.submit(7, job)
        os.kill(victim, signal.SIGKILL)
        number, [fit] = pool.collect()
    assert number == 7 and np.array_equal(fit.losses, expected.losses)


def test_a_local_worker_that_keeps_growing_is_replaced(monkeypatch):
    def grow():
        vars(sys).setdefault("kept", []).append(np.ones(25_000_000))  # 200 MB
        time.sleep(1.1)  # loky looks once a second
        return os.getpid()

    monkeypatch.setenv("DEEPMOM_WORKERS", "1")
    workers = local.LocalWorkers()
    assert len({workers.submit(grow).result() for _ in range(4)}) == 2
    workers.close(busy=True)


def test_a_workers_error_reaches_the_caller():
    with pytest.raises(InputError, match="0 or 1"):
        train_many([Job(NETWORK, Examples(X, X[:, 0]), DATA)])


def test_a_dask_cluster_that_loses_a_worker_mid_trial_gives_the_same_search(unbroken, monkeypatch):
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        ThreadPoolExecutor(1) as thread,
    ):
        monkeypatch.setenv("DEEPMOM_SCHEDULER", cluster.scheduler_address)
        search = thread.submit(tune, DATA, DATA, SETTINGS)
        busy = wait_for(
            lambda: [
                worker for worker in list(cluster.scheduler.workers.values()) if worker.executing
            ]
        )[0]
        os.kill(busy.pid, signal.SIGKILL)
        assert_same(search.result(300), unbroken)
        assert busy.address not in cluster.scheduler.workers


@pytest.mark.parametrize("count", ["0", "-1", "two"])
def test_a_bad_worker_count_is_refused(monkeypatch, count):
    monkeypatch.setenv("DEEPMOM_WORKERS", count)
    with pytest.raises(InputError, match="1 or more"):
        tune(DATA, DATA, SETTINGS)
