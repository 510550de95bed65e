"""A run folder that release 0.1.0 made: the tiny profile on 14 simulated stocks, to chapter 04."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import deepmom as dm
from deepmom.app.cli import main


@pytest.fixture
def old(tmp_path):
    archive = Path(__file__).with_name("run_format_1.tar.xz")
    shutil.unpack_archive(archive, tmp_path / "run", filter="data")
    return dm.Run(tmp_path / "run")


def test_it_ranks_its_last_month_as_it_stored_it(old, tmp_path):
    stored = old.read("data/predictions.parquet").query("sample == 'large' and date == date.max()")
    panel = old.read("data/inputs/panel.parquet")
    panel[panel["date"] <= stored["date"].max() + pd.Timedelta(days=7)].to_parquet(
        tmp_path / "new.parquet"
    )
    result = CliRunner().invoke(
        main, ["rank", str(old.folder), "--data", f"{tmp_path}/new.parquet"]
    )
    ranking = pd.read_csv(io.StringIO(result.stdout), dtype={"id": str}).set_index("id")
    expected = stored.set_index("id")["probability"]
    np.testing.assert_allclose(ranking["probability"][expected.index], expected, atol=1e-7)


def test_it_resumes_without_training_a_trial_again(old):
    def logged():
        return {path: path.stat().st_mtime_ns for path in old.folder.glob("search/*/trial_*")}

    trials = logged()
    predictions = old.read("data/predictions.parquet")
    dm.reproduce(old.stored_settings(), old.folder, until="ensemble")
    assert len(trials) == 5  # three trials, and the weights of two
    assert logged() == trials
    resumed = old.read("data/predictions.parquet")
    pd.testing.assert_frame_equal(resumed[predictions.columns], predictions, atol=1e-6)
