"""Rendering the report."""

from base64 import b64encode
from pathlib import Path
from typing import Any

import jinja2

import raydg
from raydg.analysis.figures.captioned import FigureFolder
from raydg.analysis.report.contents import Collapsed, Item, answers, chapters, facts
from raydg.analysis.report.held_out import Gallery
from raydg.analysis.sources.search import searches
from raydg.analysis.tables.caption import DEMO, NO_ESTIMATE, titled
from raydg.analysis.tables.comparisons import comparisons
from raydg.analysis.tables.domains import DomainTable
from raydg.analysis.tables.estimates import estimate_tables
from raydg.analysis.tables.table import Table
from raydg.atomic import atomically
from raydg.errors import InputError
from raydg.wording import listed

_PIXELS_PER_INCH = 100


def write_report(
    table: DomainTable,
    out: Path,
    *,
    control: str | None = None,
    tsne: bool = True,
    figures: Path | None = None,
    images: bool = False,
) -> None:
    """Write the page to `out`, and each figure as a PDF into `figures` if that is given.

    A report is often shared, so it holds some of the data's images only with `images`.
    """
    if out.is_dir() or out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is one .html file, which {out} is not.")
    if figures and figures.is_file():
        raise InputError(f"{figures} is a file, not a folder for figures.")
    studies, found = table.studies, comparisons(table.studies, control, table.metric.name)
    pdfs = FigureFolder(figures) if figures else None
    shown = [
        chapter._asdict() | {"items": [_shown(item, pdfs) for item in chapter.items if item]}
        for chapter in chapters(table, found, tsne, images)
        if any(chapter.items)
    ]
    warnings = {
        DEMO: all(study.demo for study in studies),
        NO_ESTIMATE: any(not (s.scored or s.search.runs_folds) for s in searches(studies)),
    }
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("page.html").render(
        title=titled(listed(study.dataset for study in studies), studies),
        warnings=[text for text, applies in warnings.items() if applies],
        estimates=list(estimate_tables(studies, table.metric)),
        facts=facts(studies),
        comparisons=[(comparison, answers(comparison)) for comparison in found],
        sections=shown,
        version=raydg.__version__,
    )
    with atomically(out) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def _shown(item: Item, pdfs: FigureFolder | None) -> dict[str, Any]:
    captioned = item.captioned if isinstance(item, Collapsed) else item
    if isinstance(captioned, Gallery):
        return {"gallery": captioned}
    if isinstance(captioned, Table | str):
        kind = "table" if isinstance(captioned, Table) else "remark"
        return {kind: captioned, "collapsed": isinstance(item, Collapsed)}
    if pdfs:
        pdfs.save(captioned)
    return {
        "title": captioned.title,
        "caption": captioned.caption,
        # A figure is embedded as an image, so that nothing in it can act on the page.
        "svg": b64encode(captioned.render("svg")).decode(),
        "width": round(_PIXELS_PER_INCH * captioned.figure.get_figwidth()),
        "collapsed": isinstance(item, Collapsed),
    }
