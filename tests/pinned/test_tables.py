"""The text of every table, comparison and caption, for stored searches.

`tables/searches.tar.xz` holds search folders and DomainBed sweeps with made-up scores. They are
stored, so that neither training nor a change to the spec's defaults can move them. Each text file
beside it is a transcript: a line that starts with `$` is a command, and its output follows.

To pin another command, add its line. After a change that is meant, run this file with
RAYDG_REPIN=1, and read the transcripts' diff.
"""

import html
import os
import re
import runpy
import sys
import tarfile
from pathlib import Path

import pytest

from raydg.analysis.figures.captioned import CaptionedFigure
from raydg.cli.main import main
from raydg.results.folder import Folder

ROOT = Path(__file__).parents[2]
PINNED = Path(__file__).parent / "tables"


@pytest.fixture(scope="module")
def searches(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pinned")
    with tarfile.open(PINNED / "searches.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def output_of(command, monkeypatch, capsys):
    """Standard output, then standard error with each line marked, then any status but 0."""
    words = command.removeprefix("python ").split()
    monkeypatch.setattr(sys, "argv", words)
    with pytest.raises(SystemExit) as ended:
        if words[0] == "raydg":
            main()
        else:
            runpy.run_path(str(ROOT / words[0]), run_name="__main__")
    out, errors = capsys.readouterr()
    if words[1] == "report":
        out = page_text(Path("page.html").read_text())
    errors = "".join(f"! {line}\n" for line in errors.splitlines())
    return out + errors + (f"[exit {ended.value.code}]\n" if ended.value.code else "")


def page_text(page):
    """Without the section on the setup, which lists every key that `train` has today."""
    body = page.partition("<main")[2].partition(">")[2].partition("<h2>Setup</h2>")[0]
    body = re.sub(r"</td>\s*", " | ", body).replace("</th>", " | ").replace("<sup", " ^<sup")
    lines = html.unescape(re.sub(r"<[^>]*>", "", body.replace("</li>", "\n"))).splitlines()
    return "".join(f"{line.strip()}\n" for line in lines if line.strip())


def rounded(text):
    """The last digits of a p-value or an interval depend on the machine and on SciPy's version."""
    long_number = r"-?\d+\.\d{10,}(e-\d+)?"
    return re.sub(long_number, lambda found: str(round(float(found[0]), 9) + 0.0), text)


@pytest.mark.parametrize("name", sorted(path.stem for path in PINNED.glob("*.txt")))
def test_the_text_is_as_pinned(name, searches, monkeypatch, capsys):
    if name == "effects":
        pytest.importorskip("statsmodels")
    monkeypatch.chdir(searches)
    # Where a caption's lines wrap must not depend on the length of the temporary folder's path.
    monkeypatch.setattr(Folder, "__str__", lambda folder: folder.local.name)
    # Only the figures' titles and captions are pinned, and drawing them is slow.
    monkeypatch.setattr(CaptionedFigure, "render", lambda figure, format: b"")
    transcript = PINNED / f"{name}.txt"
    pinned = transcript.read_text(encoding="utf-8")
    commands = re.findall(r"^\$ (.*)$", pinned, re.MULTILINE)
    text = "\n".join(f"$ {one}\n{output_of(one, monkeypatch, capsys)}" for one in commands)
    text = rounded(text)
    if os.environ.get("RAYDG_REPIN"):
        transcript.write_text(text, encoding="utf-8")
    else:
        assert text.splitlines() == pinned.splitlines()
