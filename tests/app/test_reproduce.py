"""Every chapter through papermill at the tiny profile, and the commands that use the run."""

import io
import json
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from click.testing import CliRunner

from deepmom.app import kernels, order, paper, runner
from deepmom.app.cli import main
from deepmom.app.paper import CHAPTERS
from deepmom.app.publish import publish
from deepmom.app.rank import read_new_inputs
from deepmom.features import FEATURES, load_sample
from deepmom.lib.errors import InputError
from deepmom.lib.files import PROJECT, hash_path
from deepmom.lib.runs import Run
from deepmom.lib.runs.receipts import finished_chapters, read_receipt
from deepmom.lib.settings import load_settings

pytestmark = pytest.mark.xdist_group("run")


def deepmom(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a run with spaces & signs")
    command = [
        Path(sys.executable).with_name("deepmom"),
        "reproduce",
        "--profile",
        "tiny",
        "--workers",  # so that chapters run side by side
        "2",
        "--set",
        "holdout_start=2002-01",
        "--out",
        folder,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr, done.stderr
    return Run(folder)


@pytest.fixture
def copy(run, tmp_path):
    return Run(shutil.copytree(run.folder, tmp_path / "copy"))


def test_every_chapter_runs_and_every_exhibit_reaches_the_pdf(run):
    assert [read_receipt(run, name)["needs"] for name in CHAPTERS] == [""] * len(CHAPTERS)
    for name in ("paper", "appendix", "companions"):
        assert run.source(f"paper/{name}.pdf").read_bytes().startswith(b"%PDF")
    log = "".join(path.read_text(errors="replace") for path in run.folder.glob("paper/build/*.log"))
    assert "undefined" not in log
    assert "multiply defined" not in log
    for exhibit in [*run.folder.glob("figures/*.pdf"), *run.folder.glob("paper/tables/*.tex")]:
        assert f"/{exhibit.name}" in log
        assert f"`{exhibit.stem}`" in (PROJECT / "docs" / "exhibits.md").read_text()
        assert exhibit.suffix == ".pdf" or exhibit.with_suffix(".csv").exists()
    assert r"\result{simulated}{1}" in run.source("paper/numbers.tex").read_text()
    assert r"\result{interactions}{7}" in run.source("paper/numbers.tex").read_text()


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("features.parquet", f"date id large next_return {' '.join(FEATURES)}"),
        (
            "trials.csv",
            "trial objective layers width activation learning_rate dropout batch_size epochs",
        ),
        ("predictions.parquet", "date id sample probability next_return size"),
        ("portfolios.csv", "month sample groups portfolio return"),
        ("scorecard.csv", "study claim published ours verdict"),
        ("one_month_spreads.csv", "month sample signal return"),
        ("factor_ic.csv", "date factor pearson spearman"),
        ("factor_premia.csv", "method factor premium t"),
        ("pairwise_weights.parquet", "date id weight"),
    ],
    ids=lambda value: value.split()[0],
)
def test_the_documented_files(run, name, columns):
    table = run.read(f"data/{name}")
    assert list(table) == columns.split()
    assert len(table)


def test_the_needs_read_from_each_notebook_are_those_that_it_declared_when_run(run):
    for name in CHAPTERS:
        assert order.read_after(name) == read_receipt(run, name)["after"]


def test_the_decile_spread_follows_from_the_predictions(run):
    expected = []
    for _, month in run.read("data/predictions.parquet").query("sample == 'large'").groupby("date"):
        returns = month.sort_values("probability")["next_return"].to_numpy()
        expected.append(
            returns[9 * len(returns) // 10 :].mean() - returns[: len(returns) // 10].mean()
        )
    ours = run.read("data/portfolios.csv").query(
        "sample == 'large' and groups == 10 and portfolio == 'long_short'"
    )
    np.testing.assert_allclose(ours["return"], expected, atol=1e-12)


def test_the_ladder_starts_from_the_main_studys_deciles(run):
    sorts = run.read("data/portfolios.csv")
    main = sorts.query("sample == 'large' and groups == 10 and portfolio == 'long_short'")
    ladder = run.read("data/portfolio_returns.csv").query("book == 'deciles'")
    assert ladder["month"].tolist() == main["month"].tolist()
    np.testing.assert_allclose(ladder["gross"], main["return"], atol=1e-7)


def test_another_run_is_set_beside_this_one_and_nothing_is_trained(run, copy):
    options = ["--set", f"other_runs={run.folder}", "--set", "market_name=R&D land"]
    result = deepmom("reproduce", "--out", copy.folder, *options)
    assert [line for line in result.stderr.splitlines() if "running" in line] == [
        "18_holdout: running"
    ]
    tests = copy.read("paper/tables/holdout_tests.csv")
    assert tests["panel"].unique().tolist() == [
        "R&D land, 2002-01 to 2003-12",
        "Another market (simulated), 2002-01 to 2003-12",
    ]
    assert tests.iloc[:2, 2].tolist() == tests.iloc[2:, 2].tolist()
    log = copy.source("paper/build/main.log").read_text(errors="replace")
    assert "other_markets.tex" in log
    assert "other_growth.pdf" in log


def test_the_saved_keras_models_give_the_stored_predictions(run):
    import keras

    stored = run.read("data/predictions.parquet").query("sample == 'large' and date == date.max()")
    x = load_sample(run, 5, dates=pd.Index(stored["date"].unique())).x
    weights = (
        run.read("data/ensemble_weights.parquet").set_index("date").loc[[stored["date"].iloc[0]]]
    )
    models = (
        keras.saving.load_model(run.source(f"models/trial_{trial}.keras"))
        for trial in weights["trial"]
    )
    blended = weights["weight"].to_numpy() @ [model(x).numpy()[:, 0] for model in models]
    np.testing.assert_allclose(stored["probability"], blended, atol=1e-6)


def test_a_rerun_skips_everything_and_a_setting_reruns_only_its_readers(copy):
    assert deepmom("reproduce", "--profile", "tiny", "--out", copy.folder).stderr.count(
        "unchanged"
    ) == len(CHAPTERS)
    copy.start(load_settings("tiny", ensemble_steps=3))
    assert list(finished_chapters(copy, CHAPTERS[:8])) == CHAPTERS[:3]


def test_a_later_chapter_that_another_release_ran_is_left_out_of_the_paper(copy):
    name = "receipts/11_factor_mining.json"
    receipt = copy.read(name)
    copy.write(name, receipt | {"basis": receipt["basis"] | {"code": "another"}, "numbers": {}})
    assert (
        deepmom("reproduce", "--profile", "tiny", "--out", copy.folder, "--until", "06").exit_code
        == 0
    )
    tally = copy.read("paper/tables/verdicts.csv").set_index("Study").sum(axis=1)
    assert tally.to_dict() == copy.read("data/scorecard.csv")["study"].value_counts().to_dict()
    assert list(tally.index) == [
        "Deep momentum",
        "One-month momentum",
        "Factor model",
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--data", "nowhere.csv"], "no file or folder"),
        (["--set", "train_ned=1997-12"], "Did you mean train_end?"),
        (["--set", "trials=none"], "trials=none"),
        (["--until", "feture"], "Did you mean features?"),
        (
            ["--set", "validation_end=2050-12", "--set", "holdout_start="],
            "Chapter 02_features stopped. The test period has too few months",
        ),
    ],
)
def test_bad_input_gives_one_message_and_leaves_the_run_whole(copy, words, message):
    before = hash_path(copy.folder)
    result = deepmom("reproduce", "--profile", "tiny", "--out", copy.folder, *words)
    assert result.exit_code == 1
    assert message in result.stderr.splitlines()[-1]
    assert hash_path(copy.folder) == before


def test_a_failing_chapter_names_itself_and_its_cause(copy, tmp_path, monkeypatch):
    notebook = json.loads((PROJECT / "nbs" / "02_features.ipynb").read_text())
    notebook["cells"] = [
        cell | {"source": "1 / 0"} for cell in notebook["cells"] if cell["metadata"].get("tags")
    ]
    (tmp_path / "nbs").mkdir()
    (tmp_path / "nbs" / "02_features.ipynb").write_text(json.dumps(notebook))
    monkeypatch.setattr(kernels, "PROJECT", tmp_path)
    before = hash_path(copy.folder / "data"), hash_path(copy.folder / "paper")
    result = deepmom("reproduce", "--out", copy.folder, "--set", "clip=4")
    assert "02_features failed with ZeroDivisionError" in result.stderr
    assert copy.has("nbs/02_features.failed.ipynb")
    assert (hash_path(copy.folder / "data"), hash_path(copy.folder / "paper")) == before


def test_ctrl_c_in_a_rerun_is_quiet_and_leaves_the_earlier_results(copy):
    program = (  # a shell's background job inherits an ignored Ctrl-C
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "from deepmom.app.cli import main; main()"
    )
    command = [sys.executable, "-c", program, "reproduce", "--out", copy.folder, "--set", "seed=1"]
    command += ["--workers", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("03_tuning: running") for line in process.stderr)
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        lines = [line for line in process.stderr if not re.match(r"\d\d_\w+: |$", line)]
        assert lines == ["Aborted!\n"]
    assert copy.stored_settings().seed == 0
    assert list(paper.require_chapters(copy, CHAPTERS)) == CHAPTERS


def test_a_folder_is_refused_while_in_use_or_if_it_is_not_a_run(copy, tmp_path):
    with runner.claim_folder(copy.folder):
        assert "Another deepmom is working" in deepmom("reproduce", "--out", copy.folder).stderr
    (tmp_path / "paper").mkdir()
    assert "is not a run folder" in deepmom("reproduce", "--out", tmp_path).stderr


def test_results_from_other_settings_never_reach_a_paper(copy):
    copy.start(load_settings("tiny", ensemble_steps=3))
    with pytest.raises(InputError, match="04_ensemble has not finished"):
        publish(copy)


def test_a_stale_chapter_takes_its_readers_with_it_and_no_reference_dangles(copy):
    deepmom(
        "reproduce", "--out", copy.folder, "--until", "interpretability", "--set", "refit_years=2"
    )
    left = {name[:2] for name in CHAPTERS if copy.has(f"receipts/{name}.json")}
    assert left >= {"06", "09"}
    assert not left & {"07", "08", "15"}
    assert copy.stored_settings().refit_years == 2
    assert not copy.has("data/baseline_returns.csv")
    assert "robustness" not in copy.source("paper/numbers.tex").read_text()


def test_a_kernel_that_keeps_too_much_memory_is_replaced(run, tmp_path, monkeypatch):
    processes = []
    clear = kernels.Kernel.clear

    def note_and_clear(kernel):
        processes.append(kernel.provisioner.pid)
        clear(kernel)

    monkeypatch.setattr(kernels.Kernel, "clear", note_and_clear)
    monkeypatch.setattr(kernels, "_MOST_KEPT", 0)
    runner.reproduce(run.stored_settings(), tmp_path, until="features")
    assert len(set(processes)) == 2
    assert not any(map(psutil.pid_exists, processes))
    assert Run(tmp_path).read("data/features.parquet").equals(run.read("data/features.parquet"))


def test_an_undefined_reference_fails_the_build(tmp_path):
    text = r"\documentclass{article}\begin{document}See \ref{nowhere}.\end{document}"
    (tmp_path / "main.tex").write_text(text)
    with pytest.raises(InputError, match="nowhere' on page 1 undefined"):
        paper._typeset(tmp_path, "main")


def test_every_kind_of_file_is_made_again_after_it_is_cut_short(copy, tmp_path):
    patterns = [
        *("manifest.json", "receipts/05*", "nbs/04*", "data/features.parquet", "data/trials.csv"),
        *("models/*.npz", "models/*.keras", "search/*/*1.json", "search/*/*.npz", "figures/data*"),
        *("paper/tables/priors.tex", "paper/numbers.tex", "paper/build/main.pdf", "paper/main.tex"),
    ]
    paths = [min(copy.folder.glob(pattern)) for pattern in patterns]
    sizes = [path.stat().st_size for path in paths]
    scorecard = copy.read("data/scorecard.csv")
    for path in paths:
        path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match=r"damaged.*deepmom reproduce --out '"):
        publish(Run(shutil.copytree(copy.folder, tmp_path / "a copy")))
    assert deepmom("reproduce", "--out", copy.folder).exit_code == 0
    assert [path.stat().st_size for path in paths] == pytest.approx(sizes, rel=0.1)
    assert copy.read("data/scorecard.csv").equals(scorecard)
    assert hash_path(copy.source("paper/paper.pdf")) == hash_path(paths[-2])


def test_plain_papermill_runs_a_chapter_and_refuses_other_parameters(copy, tmp_path):
    command = [
        sys.executable,
        "-m",
        "papermill",
        PROJECT / "nbs/02_features.ipynb",
        tmp_path / "out.ipynb",
        "-p",
        "run",
        copy.folder,
    ]
    features = copy.source("data/features.parquet")
    before = hash_path(features)
    features.unlink()
    subprocess.run(command, check=True, capture_output=True)
    assert hash_path(features) == before
    assert (
        b"Unknown parameter seed"
        in subprocess.run([*command, "-p", "seed", "1"], capture_output=True).stderr
    )


@pytest.mark.parametrize("sample", ["large", "all"])
def test_rank_repeats_a_past_months_predictions_from_two_years_of_data(run, tmp_path, sample):
    stored = run.read("data/predictions.parquet").query("sample == @sample")
    day = stored["date"].unique()[7]
    panel = run.read("data/inputs/panel.parquet")
    panel[
        panel["date"].between(day - pd.DateOffset(years=2), day + pd.Timedelta(days=9))
    ].to_parquet(tmp_path / "new.parquet")
    result = deepmom("rank", run.folder, "--data", tmp_path / "new.parquet", "--sample", sample)
    ranking = pd.read_csv(io.StringIO(result.stdout), dtype={"id": str}).set_index("id")
    expected = (
        stored[stored["date"] == day].set_index("id")["probability"].sort_values(ascending=False)
    )
    assert list(ranking.index) == list(expected.index)
    np.testing.assert_allclose(ranking["probability"], expected, atol=1e-7)
    assert (ranking["date"].iloc[0], ranking["decile"].iloc[0]) == (f"{day:%Y-%m-%d}", 10)
    assert "simulated" in result.stderr


def test_rank_refuses_a_month_that_the_run_was_trained_on(run, tmp_path):
    run.read("data/inputs/panel.parquet").query("date < '1994-01-01'").to_parquet(
        tmp_path / "old.parquet"
    )
    assert (
        "trained and tuned on returns up to"
        in deepmom("rank", run.folder, "--data", tmp_path / "old.parquet").stderr
    )


def test_rank_refuses_a_setting_that_it_would_ignore(run):
    result = deepmom("rank", run.folder, "--data", "new.csv", "--set", "universe_size=10")
    assert "cannot change universe_size" in result.stderr


def test_the_audit_passes_every_study_and_the_paper_says_so(copy):
    result = deepmom("audit", copy.folder, "--cuts", "1")
    assert result.exit_code == 0, result.stderr
    audited = {line.split()[1][:2] for line in result.stdout.splitlines() if line.startswith("ok")}
    assert audited >= {"02", "04", "07", "10", "11", "12", "13"}
    assert r"\result{audit_leaks}{0}" in copy.source("paper/numbers.tex").read_text()


def test_publish_fills_a_checkout_without_local_paths(copy, tmp_path):
    repository = tmp_path / "checkout"
    shutil.copytree(PROJECT / "nbs", repository / "nbs")
    (repository / "pyproject.toml").touch()
    files = publish(copy, repository)
    copy.source("nbs/05_results.ipynb").write_text('{"cells": [')
    with pytest.raises(InputError, match=r"05_results\.ipynb is missing or damaged"):
        publish(copy, repository)
    assert {
        "paper/paper.pdf",
        "paper/appendix.pdf",
        "paper/companions.pdf",
        "paper/numbers.tex",
        "data/trials.csv",
        "nbs/05_results.ipynb",
    } <= set(files)
    text = (repository / "nbs" / "05_results.ipynb").read_text()
    assert "image/png" in text
    assert "injected-parameters" not in text
    assert not any(b"a run with spaces" in (repository / name).read_bytes() for name in files)


def test_rank_applies_those_of_the_runs_corrections_that_the_new_data_has(copy, tmp_path):
    panel = copy.read("data/inputs/panel.parquet")
    new = panel[panel["date"] > "2002-01-01"]
    new.to_parquet(tmp_path / "new.parquet")
    pd.concat([panel[5:6], new[:1]])[["id", "date"]].assign(ret=0.25).to_csv(
        tmp_path / "fixes.csv", index=False
    )
    copy.start(load_settings("tiny", corrections=tmp_path / "fixes.csv"))
    assert read_new_inputs(copy, tmp_path / "new.parquet").panel["ret"].iloc[0] == 0.25
