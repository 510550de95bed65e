import io
import subprocess

import pandas as pd
import pytest

from deepmom.lib.exhibits.tables import escape, to_csv, to_latex
from deepmom.lib.files import PROJECT


def test_any_text_typesets_as_text(tmp_path):
    (tmp_path / "secret.tex").write_text(r"\errmessage{the user's text was executed}")
    every_character = ["".join(map(chr, range(start, start + 16))) for start in range(0, 0x180, 16)]
    hostile = [
        r"\input{secret}",
        "^^5cinput{secret}",
        "[x]",
        "*",
        "a\n\nb",
        "株式会社",
        "€ ≥ α 🙂",  # noqa: RUF001
        *every_character,
    ]
    table = to_latex(pd.DataFrame({"50% & #1": hostile}), long=True)
    (tmp_path / "main.tex").write_text(
        "\\documentclass{article}\\def\\when#1#2#3{}\n"
        + (PROJECT / "paper" / "preamble.tex").read_text().split("% No result")[0]
        + f"\\begin{{document}}{table}\\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "main"],
        cwd=tmp_path,
        capture_output=True,
        stdin=subprocess.DEVNULL,
    )
    assert done.returncode == 0, done.stdout[-600:]


def test_european_letters_print_and_other_names_stay_apart():
    assert escape("€ ČEZ İş") == r"{\texteuro} \v{C}EZ \.I\c{s}"
    assert escape("C\u030cEZ") == escape("ČEZ")  # as macOS spells it in a file's name
    assert escape("平安") == "(U+5E73)(U+5B89)" != escape("招商")


@pytest.mark.parametrize("text", ["=1+1", "+SUM(A1)", "-2+3", "@cmd", "-1 [1] + A1"])
def test_formulas_reach_a_spreadsheet_as_text(text):
    assert pd.read_csv(io.StringIO(to_csv(pd.DataFrame({text: [text]})))).to_dict("list") == {
        f"'{text}": [f"'{text}"]
    }


def test_numbers_in_text_are_left_alone():
    assert "'" not in to_csv(
        pd.DataFrame({"ours": ["-1.5% [-3.0%, 0.1%]", "+0.33% [+0.10%, +0.50%]", "-0.2"]})
    )
