import csv
import io
import re
import shutil
import subprocess

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from raydg.analysis.tables.formats import as_csv, as_text
from raydg.analysis.tables.table import Table
from tests.analysis.folders import Search

NAMES = ["a_b & 5% <i>|</i>", "=1+1", r"[x] *y* $z$ #{~^} \input `q` α"]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    def score(run):
        return {"error": NAMES[0]} if (run.trial, run.seed) == (1, 0) else {}

    methods = [{"name": "faft", "label": name} for name in NAMES]
    awkward = Search(score, methods=methods, name=NAMES[0], domains=NAMES[:2])
    pacs = Search(name="pacs", domains=("art_painting", "cartoon", "photo", "sketch"))
    return [search.write(tmp_path_factory.mktemp("search")) for search in (awkward, pacs)]


def test_csv_keeps_names_as_text(folders, raydg):
    rows = list(csv.DictReader(io.StringIO(raydg("table", folders[0], "--format", "csv")[1])))
    assert {row["method"] for row in rows} == {NAMES[0], "'=1+1", NAMES[2]}
    assert {row["target"] for row in rows} == {NAMES[0], "'=1+1", "average"}


def test_markdown_keeps_names_as_text(folders, raydg):
    out = raydg("table", folders[0], "--format", "markdown")[1]
    inline = [token for token in MarkdownIt().enable("table").parse(out) if token.children]
    plain = [t.children[0].content for t in inline if [c.type for c in t.children] == ["text"]]
    assert plain[:4] == ["Method", *NAMES[:2], "Average"] and set(NAMES) <= set(plain[4:])
    tags = {c.content for token in inline for c in token.children if c.type == "html_inline"}
    assert tags == {"<u>", "</u>"}


def test_text_keeps_markup_and_control_codes_inert():
    text = as_text(Table("[bold]title", [":smile:"], [[["[red]a\x1b[2Jb"]]]))
    assert "[bold]title" in text and ":smile:" in text and r"[red]a\x1b[2Jb" in text


@pytest.mark.cluster
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles_and_keeps_names_as_text(folders, raydg, tmp_path):
    commands = [("table", folders[0]), ("table", *folders, "--published"), ("compare", folders[0])]
    tables = [raydg(*command, "--format", "latex")[1] for command in commands]
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text("\n".join([preamble, *tables, r"\end{document}"]))
    command = [
        "pdflatex",
        "-interaction=nonstopmode",
        "-halt-on-error",
        "-no-shell-escape",
        "paper",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert r"a\_b \& 5\% \textless{}i\textgreater{}\textbar{}" in tables[0]
    if shutil.which("pdftotext"):
        text = subprocess.check_output(["pdftotext", "paper.pdf", "-"], cwd=tmp_path, text=True)
        assert "&5%<i>|</i>" in re.sub(r"\s", "", text) and "=1+1" in text and r"\input" in text


@pytest.mark.parametrize(
    ("name", "cell"),
    [("-1", "-1"), ("+0.5", "+0.5"), ("-1+1", "'-1+1"), ("@a", "'@a"), ("\t=1", r"\t=1")],
)
def test_csv_guards_formulas_and_leaves_numbers_alone(name, cell):
    assert as_csv(pd.DataFrame({"class": [name], "mean": [-1.5]})) == f"class,mean\n{cell},-1.5"
