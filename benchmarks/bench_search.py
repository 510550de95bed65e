"""A whole search from a cold start, against the same trials and epochs through Keras' `fit`.

Both use one process per core. By default the search has the size of the `quick` profile. Loading
TensorFlow and compiling weigh less in a longer one: try `--trials 100` when there is time to wait
for the peer.
"""

import argparse
import json
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import psutil
from harness import report
from training_peers import fit_keras, load_keras, simulate_examples

from deepmom.lib.search.priors import Point, to_network
from deepmom.lib.settings import load_settings
from deepmom.lib.workers.local import count_workers
from deepmom.tuning import tune

load_examples = cache(lambda: simulate_examples(signal=0.02))


def repeat_fit(point: Point, epochs: int) -> float:
    """One of the search's fits through Keras: its lowest validation loss."""
    load_keras().backend.clear_session()
    return min(loss for loss, _ in fit_keras(to_network(point), *load_examples(), epochs))


def measure(work: Callable[[], object]) -> tuple[object, float, float]:
    """The result, wall time and processor time of some work, that of child processes included."""

    def used() -> float:
        processes = psutil.Process(), *psutil.Process().children(recursive=True)
        return sum(sum(process.cpu_times()[:4]) for process in processes)

    wall = time.perf_counter()
    processor = used()
    result = work()
    return result, time.perf_counter() - wall, used() - processor


def repeat_search(fits: list[tuple[Point, list[float]]]) -> list[float]:
    """Each fit is its own task, which spreads the peer's work more evenly than whole trials."""
    with ProcessPoolExecutor(count_workers(), get_context("spawn")) as pool:
        return list(
            pool.map(repeat_fit, [point for point, _ in fits], [len(losses) for _, losses in fits])
        )


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--trials", type=int, default=12)
    settings = load_settings("quick", trials=parser.parse_known_args()[0].trials)
    data = load_examples()
    with TemporaryDirectory() as folder:
        _, ours, our_processor = measure(lambda: tune(*data, settings, folder))
        trials = [
            json.loads(file.read_text()) for file in sorted(Path(folder).rglob("trial_*.json"))
        ]
    fits = [(trial["point"], losses) for trial in trials for losses in trial["losses"]]
    lowest, theirs, their_processor = measure(lambda: repeat_search(fits))
    gap = mean(min(losses) - loss for (_, losses), loss in zip(fits, lowest, strict=True))
    epochs = sum(len(losses) for _, losses in fits)
    print(
        f"{len(trials)} trials, {len(fits)} fits, {epochs} epochs, "
        f"{count_workers()} processes; loss gap {gap:.5f}"
    )
    assert abs(gap) < 5e-4, "the peer does not reach the same losses"
    report("A whole search", ours, "Keras fit", theirs, 8)
    report("A whole search, in processor time", our_processor, "Keras fit", their_processor, 8)


if __name__ == "__main__":
    main()
