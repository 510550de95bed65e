"""Real searches in real processes: any workers give the same trials, and no fault changes them."""

import errno
import os
import pickle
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
from deepmom.lib.workers.crew import WORTH_COMPILING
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
            assert all(map(np.array_equal, ours.weights, theirs.weights, strict=True))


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
def closing_workers():
    workers = local.LocalWorkers()
    yield workers
    workers.close(busy=False)


@contextmanager
def start_script(folder, last_line):
    (folder / "script.py").write_text(SETUP + last_line)
    environment = os.environ | {"DEEPMOM_WORKERS": "1", "TMPDIR": str(folder)}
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
    assert not list(tmp_path.glob("deepmom-*"))  # the shared examples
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
    for patience in (0, 10**9, 10**9):
        yield Job(network, data, data, max_epochs=10**9, patience=patience)
        open(f"submitted_{patience}", "w").close()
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
    with Pool() as pool:
        pool.submit(7, job)
        [busy] = wait_for(lambda: [one for one in local.own_crew(2)._workers if one.caller])
        os.kill(*busy._executor._processes, signal.SIGKILL)
        number, [fit] = pool.collect()
    assert number == 7 and np.array_equal(fit.losses, expected.losses)


@pytest.mark.filterwarnings("ignore:A worker stopped")
def test_a_local_worker_that_keeps_growing_is_replaced():
    def grow():
        vars(sys).setdefault("kept", []).append(np.ones(60_000_000))  # 480 MB
        time.sleep(1.1)  # loky looks once a second
        return os.getpid()

    with closing_workers() as workers:
        pids = [workers.submit(grow, shape="growing").result() for _ in range(3)]
        pids.append(workers.submit(os.getpid, shape="growing").result())
    assert pids[0] != pids[-1]


def test_small_calls_wait_for_the_worker_that_knows_their_shape_and_large_ones_do_not():
    def nap():
        time.sleep(0.2)
        return os.getpid()

    def count_processes(shapes, work):
        futures = [workers.submit(nap, shape=shape, work=work) for shape in shapes]
        return len({future.result() for future in futures})

    with closing_workers() as workers:
        assert count_processes("aaa", work=1) == 1
        assert count_processes("bc", work=1) == 2
        assert count_processes("dd", work=WORTH_COMPILING) == 2


def test_a_caller_that_gives_up_ends_its_own_calls_and_no_others():
    with closing_workers() as patient:
        hasty = local.LocalWorkers()
        kept = patient.submit(time.sleep, 1, shape="kept")
        wait_for(lambda: any(one.caller for one in local.own_crew(2)._workers))
        dropped = [hasty.submit(time.sleep, 600, shape="dropped") for _ in range(2)]
        wait_for(lambda: all(one.caller for one in local.own_crew(2)._workers))
        hasty.close(busy=True)
        assert all(future.done() for future in dropped)
        assert kept.result() is None


def test_a_child_process_trains_on_the_workers_that_it_is_lent():
    program = (
        "import os; from deepmom.lib.workers.local import LocalWorkers; "
        "print(LocalWorkers().submit(os.getppid).result())"
    )
    environment = os.environ | local.lend_crews()
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment)
    assert int(printed) == os.getpid()


def cut_short(examples, path):
    path.write_bytes(pickle.dumps(examples)[:1000])


def fill_the_disk(examples, path):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("dump", [cut_short, fill_the_disk])
def test_a_fault_in_the_shared_file_changes_no_result(monkeypatch, dump):
    job = Job(NETWORK, DATA, DATA, fits=1, max_epochs=2)
    [[expected]] = train_many([job])
    monkeypatch.setattr(local.joblib, "dump", dump)
    for [fit] in train_many([job] * 3):
        assert np.array_equal(fit.losses, expected.losses)


def test_shared_examples_are_written_once_and_go_when_they_do():
    def count_files():
        return len(list(local.own_crew(2).folder().glob("*/*")))

    with Pool() as pool:
        job = Job(NETWORK, Examples(X, DATA.y), DATA, fits=1, max_epochs=1)
        for number in range(3):
            pool.submit(number, job)
        assert count_files() == 2
        while len(pool):
            pool.collect()
        del job
        assert count_files() == 1
    assert count_files() == 0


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
