"""The repository itself: the export, the layering, the start-up and the manual."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from deepmom.lib.files import PACKAGE, PROJECT
from deepmom.lib.settings import Settings


def modules(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("[a-z]*.py")}


def test_the_library_is_a_fresh_export_of_the_notebooks(tmp_path):
    shutil.copytree(PROJECT / "nbs", tmp_path / "nbs")
    shutil.copy(PROJECT / "pyproject.toml", tmp_path)
    subprocess.run([Path(sys.executable).with_name("nbdev-export")], cwd=tmp_path, check=True)
    fresh, committed = modules(tmp_path / "deepmom"), modules(PACKAGE)
    assert [name for name in fresh | committed if fresh.get(name) != committed.get(name)] == [], (
        "run make export"
    )


def test_imports_point_one_way():
    order = [
        "lib",
        *(path.stem[3:] for path in sorted((PROJECT / "nbs").glob("[0-9]*.ipynb"))),
        "app",
    ]
    for notebook in (PROJECT / "nbs").rglob("[a-z0-9]*[a-z].ipynb"):
        own = notebook.stem[3:] if notebook.parent.name == "nbs" else notebook.parent.name
        for used in re.findall(r"from deepmom\.(\w+)", notebook.read_text()):
            assert own not in order or order.index(used) <= order.index(own), (
                f"{notebook.name} imports {used}"
            )


@pytest.mark.parametrize(
    ("module", "heavy"), [("cli", "pandas"), ("runner", "tensorflow"), ("rank", "tensorflow")]
)
def test_commands_load_only_what_they_need(module, heavy):
    subprocess.run(
        [
            sys.executable,
            "-c",
            f"import sys, deepmom.app.{module}; assert '{heavy}' not in sys.modules",
        ],
        check=True,
    )


def test_every_setting_is_in_the_manual():
    manual = (PROJECT / "docs" / "commands.md").read_text()
    assert [key for key in Settings.model_fields if f"`{key}`" not in manual] == []


EXAMPLES = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    for page in (PROJECT / "docs").glob("*.md")
}


@pytest.mark.parametrize("page", sorted(page for page, blocks in EXAMPLES.items() if blocks))
def test_the_manuals_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in EXAMPLES[page]:
        exec(block, names)


def test_links_lead_somewhere_and_the_index_names_every_notebook():
    nbs = PROJECT / "nbs"
    pages = [
        *PROJECT.glob("*.md"),
        *PROJECT.glob("[a-z]*/*.md"),
        *nbs.rglob("[a-z0-9]*[a-z].ipynb"),
    ]
    links = [
        (page, link)
        for page in pages
        for link in re.findall(r"\]\(([\w-]*[./][\w./-]+)[#)]", page.read_text())
    ]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
    listed = {nbs / link for page, link in links if page == nbs / "README.md"}
    assert {*nbs.glob("*.ipynb"), *nbs.glob("lib/*.ipynb")} - listed == set()
