"""The three documents: which are typeset, what users' text becomes, and the abstract's length."""

import re
import shutil

import pytest

from deepmom.app import paper
from deepmom.app.choices import read_settings_file
from deepmom.lib.errors import InputError
from deepmom.lib.files import PROJECT, hash_path, write_text
from deepmom.lib.runs import Run
from deepmom.lib.settings import load_settings

CLAIM = {"study": "Deep momentum", "claim": "", "published": "", "ours": "", "verdict": "holds"}
TEXTS = {
    "main": r"\maketitle \input{sections/one} \citet{gu2020} \ran{10_one_month}{and more}",
    "appendix": r"\when{audited}{Audited}{Not audited} \tab{verdicts}{Verdicts}",
    "companions": r"\val{spread}",
}


def receipt(needs="", **numbers):
    return {"numbers": numbers, "needs": needs, "writes": {}, "claims": [CLAIM], "basis": {}}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A run whose project has the real preamble, and documents of one line."""
    sources = tmp_path / "project" / "paper"
    write_text(sources / "sections" / "one.tex", r"\val{simulated}")
    for name in ("preamble.tex", "references.bib"):
        shutil.copy(PROJECT / "paper" / name, sources)
    for name, text in TEXTS.items():
        (sources / f"{name}.tex").write_text(
            r"\documentclass{article}\input{preamble}\input{numbers}\frontmatter{}"
            rf"\pdfobjcompresslevel=0 \begin{{document}}{text}"
            r"\bibliographystyle{plainnat}\bibliography{references}\end{document}"
        )
    monkeypatch.setattr(paper, "PROJECT", sources.parent)
    run = Run(tmp_path / "run")
    run.start(load_settings("tiny"))
    return run


def test_a_document_is_typeset_only_when_something_that_it_uses_has_changed(run, monkeypatch):
    typeset = paper._typeset
    done = []

    def counted(folder, name):
        done.append(name)
        return typeset(folder, name)

    def build(receipts):
        done.clear()
        paper.build_paper(run, receipts, earlier=run)
        return sorted(done)

    monkeypatch.setattr(paper, "_typeset", counted)
    receipts = {"01_data": receipt(simulated=1), "10_one_month": receipt(spread="1%", other=1)}
    assert build(receipts) == ["appendix", "companions", "main"]
    assert build(receipts | {"10_one_month": receipt(spread="1%", other=2)}) == []

    write_text(paper.PROJECT / "paper" / "sections" / "one.tex", "Edited")
    receipts["10_one_month"] = receipt(spread="2%")
    assert build(receipts) == ["companions", "main"]

    before = hash_path(run.source("paper/paper.pdf"))
    write_text(paper.PROJECT / "paper" / "sections" / "one.tex", "Edited again")
    with pytest.raises(InputError, match="No chapter gave the result spread"):
        build(receipts | {"10_one_month": receipt()})
    assert hash_path(run.source("paper/paper.pdf")) == before

    assert build(receipts | {"10_one_month": receipt(needs="It needs more months.")}) == ["main"]
    assert sorted(path.name for path in run.folder.glob("paper/*.pdf")) == [
        "appendix.pdf",
        "paper.pdf",
    ]


def test_the_title_and_authors_reach_the_metadata_as_they_were_typed(run):
    given = {"title": r"100% of {R&D} \input{x} #1_a", "authors": "Zoë O'Neil", "keywords": "0"}
    run.start(load_settings("tiny", **given))
    pdf = paper.build_paper(run, {"01_data": receipt(simulated=1)}).read_bytes()
    for key, field in {"title": b"Title", "authors": b"Author", "keywords": b"Keywords"}.items():
        octal = re.search(rb"/" + field + rb"\s*\((\\376.*?)\)\s*/", pdf)[1]
        assert octal.decode("unicode_escape").encode("latin-1").decode("utf-16") == given[key]


def test_a_blank_line_is_safe_in_a_title_a_heading_and_a_caption(run):
    source = paper.PROJECT / "paper" / "sections" / "one.tex"
    source.write_text(r"\section{\val{market_name}} \tab{verdicts}{In \val{market_name}.}")
    run.start(load_settings("tiny", title="One\n\nTwo", market_name="Here\n \nThere"))
    pdf = paper.build_paper(run, {"01_data": receipt(simulated=1)}).read_bytes()
    octal = re.search(rb"/Title\s*\((\\376\\377\\000O.*?)\)\s*/", pdf)[1]
    title = octal.decode("unicode_escape").encode("latin-1").decode("utf-16")
    assert title.split() == ["One", "Two"]
    assert r"{Here \endgraf There}" in (run.folder / "paper" / "numbers.tex").read_text()


@pytest.mark.parametrize("name", ["us", "china"])
def test_the_published_studies_are_valid_and_read_only_ignored_folders(name):
    values = read_settings_file(PROJECT / "studies" / f"{name}.ini")
    settings = load_settings(values.pop("profile"), **values)
    inputs = {path.resolve() for path in PROJECT.glob("inputs/*")} | {PROJECT / "inputs"}
    theirs = settings.replace(corrections=None, other_runs=None).sources  # those two are our own
    assert "data" in theirs
    for paths in theirs.values():
        assert all(any(map(path.is_relative_to, inputs)) for path in paths)
    assert all("runs" in path.parts for path in settings.sources.get("other_runs", ()))
    assert "cannot rerun" in settings.data_statement


BRANCHES = {  # each choosing macro: its keys, and the wordings to choose from
    "when": (1, 2),
    "bysign": (1, 3),
    "ran": (1, 1),
    "ifran": (1, 2),
    "holdout": (0, 2),
    "abroad": (0, 2),
}
LONGEST = {  # the words of a number that can have several
    r".*_interval": 3,
    r"test_start|test_end|holdout_first": 2,
    r"other_name": 3,
    r"survived|undecided|lost": 6,
}


def read_group(text):
    """The content of the braces that open `text`, and what follows them."""
    depth = 0
    for end, character in enumerate(text):
        depth += {"{": 1, "}": -1}.get(character, 0)
        if character == "}" and not depth:
            return text[text.index("{") + 1 : end], text[end + 1 :]
    raise AssertionError(f"No group in {text}")


def longest(text):
    """The text with every choice made for the most words. An unknown macro is an error."""
    text = re.sub(r"(?<!\\)%.*\n?", "", text)
    macro = re.search(r"\\([a-z]+)", text)
    if macro is None:
        return text
    name = macro[1]
    rest = text[macro.end() :]
    keys, wordings = BRANCHES.get(name, (1, 0))
    groups = []
    for _ in range(keys + wordings):
        group, rest = read_group(rest)
        groups.append(group)
    if wordings:
        options = map(longest, groups[keys:])
        chosen = max(options, key=lambda option: len(f"a{option}z".split()) + bool(option))
    elif name == "input":
        chosen = longest((PROJECT / "paper" / f"{groups[0]}.tex").read_text())
    elif name == "val":
        counts = [count for key, count in LONGEST.items() if re.fullmatch(key, groups[0])]
        chosen = " ".join(["word"] * max(counts, default=1))
    else:
        chosen = {"citet": "Name (year)", "tstat": "t = 1", "words": "one"}[name]
    return text[: macro.start()] + chosen + longest(rest)


def test_the_abstract_has_at_most_150_words_whatever_the_results():
    assert longest(r"a \when{x}{b}{\bysign{y}{}{c \tstat{t}}{d e}}.") == "a c t = 1."
    text = (PROJECT / "paper" / "sections" / "abstract.tex").read_text()
    abstract = text.split("\\noindent")[1].split(r"\end{abstract}")[0]
    assert 100 < len(longest(abstract).split()) <= 150


def test_the_table_of_the_sources_exhibits_gives_the_appendix_figures_their_numbers():
    def figures(section):
        text = (PROJECT / "paper" / "sections" / f"{section}.tex").read_text()
        return re.findall(r"\\fig\{(\w+)\}", text)

    search = ["search_losses", "search_densities", "ensemble_selection", "test_loss"]
    assert figures("search") == search
    assert figures("derivatives")[:3] == ["long_short_gradients", "hessian_alpha", "hessian_beta"]


@pytest.mark.parametrize(
    ("signs", "expected"),
    [
        ((1, 1, 1), ("costs, publication and another market", 0, 0)),
        ((1, 0, -1), ("costs in our sample", "publication", "another market")),
        ((1, 0, 0), ("costs in our sample", "publication and another market", 0)),
        ((0, 0, None), (0, "costs or publication", 0)),
        ((-1, None, -1), (0, 0, "costs or another market")),
    ],
)
def test_the_answer_names_only_the_trials_that_the_run_made(signs, expected):
    keys = ("portfolio_full_sign", "holdout_full_sign", "other_full_sign")
    numbers = {key: sign for key, sign in zip(keys, signs, strict=True) if sign is not None}
    numbers |= {"first_day": "1979-01-02", "last_day": "2026-04-30", "simulated": 0}
    summary = paper.summarise_run(numbers, "2018-07")
    assert (summary["survived"], summary["undecided"], summary["lost"]) == expected
    assert "market" not in str(paper.summarise_run(numbers | {"other_simulated": 1}, "2018-07"))
    assert (
        "publication"
        not in paper.summarise_run(numbers | {"last_day": "2019-12-31"}, "2018-07").values()
    )
