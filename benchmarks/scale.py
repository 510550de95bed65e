"""A simulated panel the size of CRSP, and one a tenth of that, from Parquet through chapter 06.

The search is cut short, since it sees 500 stocks a month whatever the size of the panel.
"""

import argparse
import json
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

YEARS = 54
COLUMNS = ["date", "id", "ret", "close", "volume", "market_cap", "eligible"]


def write_panel(stocks: int, path: Path) -> str:
    """Simulate a market with this many stocks at a time, and describe it."""
    from deepmom.lib.runs import write_parquet
    from deepmom.lib.simulator import simulate_market

    panel = simulate_market(stocks, YEARS).inputs.panel[COLUMNS]
    write_parquet(panel, path)
    return f"{len(panel):,} rows, {len(panel['id'].cat.categories):,} stocks"


def peak_memory(command: list[str | Path]) -> int:
    """Run a command. Return the most bytes that it and its descendants held at once."""
    process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
        time.sleep(0.1)
    if process.returncode:
        sys.exit(process.returncode)
    return peak


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--stocks", type=int, nargs="+", default=[520, 5200], help="listed at a time")
    for stocks in parser.parse_args().stocks:
        with TemporaryDirectory() as folder:
            data, run = Path(folder, "panel.parquet"), Path(folder, "run")
            with ProcessPoolExecutor(1) as pool:  # whose memory is given back before the run starts
                size = pool.submit(write_panel, stocks, data).result()
            options = ["--data", data, "--out", run, "--until", "06", "--set", "trials=2", "--set", "max_epochs=3"]
            peak = peak_memory([Path(sys.executable).with_name("deepmom"), "reproduce", *options])
            seconds = json.loads((run / "manifest.json").read_text())["seconds"]
            print(f"{size}: {sum(seconds.values()):.0f} s, {peak / 1e9:.1f} GB at most; {seconds}", flush=True)


if __name__ == "__main__":
    main()
