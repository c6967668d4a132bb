import re

import pytest

from raydg import domain_table
from raydg.analysis.sources.published import PAPER_TABLES
from tests.analysis.folders import ROOT, Search

PAPERS = ROOT.parent / "shared/papers"
PACS = ("sketch", "photo", "Art Painting", "cartoon")


def published(folder):
    table = domain_table(folder, published=True)
    rows = table[table.selection == "published"]
    return {
        name: dict(zip(row.target, row["mean"], strict=True))
        for name, row in rows.groupby("method")
    }


@pytest.mark.skipif(not PAPERS.exists(), reason="the papers' text is not here")
@pytest.mark.parametrize("source", PAPER_TABLES, ids=lambda source: source.name)
def test_numbers_are_the_papers(source):
    paper, header = {
        "Nguyen, Table 1": ("nguyen-2023-fast.txt", "Methods PACS Office-Home Digits-DG\n"),
        "Nguyen, Table 3": ("nguyen-2023-fast.txt", "Methods PACS Office-Home\n"),
        "Miao, Table 1": ("miao-2022-ccm.txt", "Algorithm\tPACS\tOfficeHome\tTerraIncognita"),
    }[source.name]
    table = (PAPERS / paper).read_text().split(header)[1].split("\nTable ")[0]
    table = re.sub("</?u>", "", table)
    table = re.sub(r"\{\}\^\{\\dagger.*?end_FLOATSUPERSCRIPT", "†", table).replace("Jigen", "JiGen")
    for column, rows in enumerate(source.rows.values()):
        for method, numbers in rows.items():
            (line,) = re.findall(rf"^{method}(?:\s\(.*?\))?\s(.*)$", table, re.MULTILINE)
            assert line.split()[column * len(numbers) :][: len(numbers)] == list(map(str, numbers))


def test_published_averages_fit_their_rows():
    rows = [
        row for source in PAPER_TABLES for table in source.rows.values() for row in table.values()
    ]
    for *domains, average in (row for row in rows if len(row) > 1):
        assert sum(domains) / 4 == pytest.approx(average, abs=0.101)


def test_rows_follow_the_domains_and_the_backbone(tmp_path):
    rows = published(Search(domains=PACS, methods="erm").write(tmp_path / "18"))
    assert len(rows) == 16
    assert rows["FAGT (published: Nguyen, Table 1)"] == dict(
        zip([*PACS, "average"], [81.9, 96.9, 87.5, 80.9, 86.8], strict=True)
    )
    rows = published(Search(domains=PACS, methods="erm", recipe="domainbed").write(tmp_path / "50"))
    assert rows["CCM (published: Miao, Table 1)"] == {"average": 87.0}
    assert not any("Nguyen, Table 1" in name for name in rows)


def test_some_targets_get_no_published_average(tmp_path):
    rows = published(Search(domains=PACS, methods="erm", targets="photo").write(tmp_path))
    assert rows["ERM (published: Nguyen, Table 1)"] == {"photo": 96.0}


def test_published_rows_are_marked_and_never_ranked(tmp_path, raydg):
    folder = Search(domains=PACS).write(tmp_path)
    out = raydg("table", folder, "--published", "--format", "markdown")[1]
    assert r"| FAGT (published: Nguyen, Table 1) \[1\] | 81.9 | 96.9 | 87.5 | 80.9 | 86.8 |" in out
    assert "best on the target" in out


def test_a_lookalike_data_set_gets_none(tmp_path, raydg):
    folder = Search(domains=("mnist", "mnist_m", "svhn", "fonts"), methods="erm").write(tmp_path)
    status, out, errors = raydg("table", folder, "--published")
    assert status == 0 and "Nguyen" not in out and "The papers have no rows" in errors
