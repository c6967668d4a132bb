from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from raydg import domain_table
from raydg.analysis import load_studies
from raydg.analysis.report.contents import facts
from tests.analysis.folders import Search, write_job

NAME = r'_<script>"x"</script> & $\bad{$ 5% |'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data.strip())

    def values(self, attribute):
        return [found[attribute] for _, found in self.tags if attribute in found]


def test_the_page_is_whole_self_contained_and_keeps_names_as_text(tmp_path, raydg):
    def score(run):
        return {"error": NAME} if (run.trial, run.seed) == (3, 1) else {}

    search = Search(
        score,
        methods=["erm", {"name": "faft", "label": NAME}],
        domains=(NAME, "b"),
        targets=[NAME],
        proposals=[{"beta": n / 10} for n in range(3)],
        demo=True,
    )
    folder, out = search.prune(2, after=1).write(tmp_path / "search"), tmp_path / "new/report.html"
    assert raydg("report", folder, "--out", out)[:2] == (0, f"{out}\n")
    page = Page(out)
    assert not {"script", "link", "iframe"} & {tag for tag, _ in page.tags}
    assert {link.removeprefix("#") for link in page.values("href")} == set(page.values("id"))
    assert {NAME, "toy (demo data)", "1 failed run", "Did tuning help?"} <= set(page.texts)
    assert {f"{mean:.1f}" for mean in domain_table(folder)["mean"]} <= set(page.texts)
    assert [title.split()[0] for title in page.values("alt")] == [
        *("Points", "Points", "Learning", "Search", "Target", "Source", "Validation")
    ]
    for source in page.values("src"):
        svg = ElementTree.fromstring(b64decode(source.removeprefix("data:image/svg+xml;base64,")))
        assert NAME in svg.itertext()


def test_a_search_without_runs_and_a_sweep(tmp_path, raydg):
    folder = Search().drop(lambda row: True).write(tmp_path / "search")
    write_job(tmp_path / "sweep", [0], 0, 0, [[(0.25, 0.5)] * 3], dataset="other")
    assert raydg("report", folder, tmp_path / "sweep", "--out", tmp_path / "r.html")[0] == 0
    assert {"no run has finished", "25.0"} <= set(Page(tmp_path / "r.html").texts)


def test_figures_are_written_as_pdf_on_request(tmp_path, raydg):
    folder = Search(methods="erm", targets="a").write(tmp_path / "search")
    raydg("report", folder, "--out", tmp_path / "r.html", "--figures", tmp_path / "pdf")
    assert (tmp_path / "pdf/learning-curves-on-toy.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize("out", ["", "search.json"])
def test_the_page_never_replaces_a_folder_or_another_kind_of_file(tmp_path, raydg, out):
    status, _, errors = raydg("report", Search().write(tmp_path), "--out", tmp_path / out)
    assert status == 2 and "one .html file" in errors
    assert len(domain_table(tmp_path)) == 8


def test_a_run_that_two_studies_share_is_counted_once(tmp_path):
    def name(run):
        return {"run": f"{run.sources} {run.seed}"}

    search = Search(name, methods="erm", domains="abcd", search={"lodo": True, "seeds": 1})
    assert len(search.runs) == 16
    assert "10 runs" in facts(load_studies(search.write(tmp_path)))
