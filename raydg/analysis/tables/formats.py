"""Printing a result as text, Markdown, LaTeX, CSV or JSON."""

import io
import json
import logging
import re
import sys
import unicodedata
from collections.abc import Callable, Sequence

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from raydg.analysis.tables.table import Cell, Table
from raydg.spec.names import match_name
from raydg.wording import csv_text, printable

log = logging.getLogger(__name__)

_PROSE_WIDTH = 100
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these would be read as arguments of the `\\` before them.
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "λ": r"$\lambda$",
}
_LATEX |= {
    letter: f"$\\{unicodedata.name(letter).split()[-1].lower()}$"
    for letter in "αβγδεζηθικμνξπρστυφχψω"
}


def show(tables: Sequence[Table], frame: pd.DataFrame, format: str) -> None:
    """Print `tables` for people, or `frame` for programs with the captions on standard error."""
    format = match_name(format, ["text", "markdown", "latex", "csv", "json"], "format")
    if format in ("csv", "json"):
        print(as_csv(frame) if format == "csv" else as_json(frame))
        for table in tables:
            log.info("%s", printable(table.full_caption))
    elif format == "text":
        print("\n\n".join(as_text(table, sys.stdout.isatty()) for table in tables))
    else:
        print("\n\n".join(map(as_latex if format == "latex" else as_markdown, tables)))


def as_csv(frame: pd.DataFrame) -> str:
    safe = frame.astype(object).map(lambda cell: csv_text(cell) if isinstance(cell, str) else cell)
    return str(safe.to_csv(index=False, lineterminator="\n")).removesuffix("\n")


def as_json(frame: pd.DataFrame) -> str:
    # `to_json` would round, and would write a missing number as NaN inside nested values.
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return json.dumps(records, indent=2, allow_nan=False)


def as_text(table: Table, colour: bool = False) -> str:
    """A table as the terminal shows it."""
    shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for i, column in enumerate(table.columns):
        opens = not i or column.group != table.columns[i - 1].group
        lines = [column.group if opens else "", column.name] if table.groups else [column.name]
        shown.add_column(Text("\n".join(map(printable, lines))), no_wrap=True)
    write = _cell_writer(table, printable, spread=" ± %s", note=" [%s]")
    styles = {"best": "bold", "second": "underline"}
    for section in table.sections:
        for row in section:
            shown.add_row(*(Text(write(cell), styles.get(cell.rank, "")) for cell in row))
        shown.add_section()
    out = io.StringIO()
    console = Console(file=out, width=10_000, force_terminal=colour, legacy_windows=False)
    console.print(Text(printable(table.title), "bold"), "", shown, "", sep="\n")
    for paragraph in _prose(table):
        console.print(Text(printable(paragraph)), width=_PROSE_WIDTH)
    return "\n".join(line.rstrip() for line in out.getvalue().rstrip().split("\n"))


def as_markdown(table: Table) -> str:
    marks = {"best": "**%s**", "second": "<u>%s</u>", "spread": " ± %s", "note": " \\[%s\\]"}
    write = _cell_writer(table, _markdown, **marks)
    rows = [
        [_markdown(f"{c.group}: {c.name}" if c.group else c.name) for c in table.columns],
        ["---:" if column.numeric else ":---" for column in table.columns],
        *([write(cell) for cell in row] for section in table.sections for row in section),
    ]
    body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join([f"**{_markdown(table.title)}**", body, *map(_markdown, _prose(table))])


def as_latex(table: Table) -> str:
    """A float that needs the booktabs package and no other."""
    marks = {"best": r"\textbf{%s}", "second": r"\underline{%s}", "note": r"\textsuperscript{%s}"}
    write = _cell_writer(table, _latex, spread=r"{\scriptsize\,$\pm$\,%s}", **marks)
    kind = "table*" if table.groups else "table"
    lines = [
        rf"\begin{{{kind}}}[t]",
        r"\centering\small\setlength{\tabcolsep}{3pt}",
        rf"\caption{{{_latex(table.full_caption)}}}\smallskip",
        rf"\begin{{tabular}}{{{''.join('c' if c.numeric else 'l' for c in table.columns)}}}",
        r"\toprule",
        *_latex_groups(table),
        " & ".join(_latex(column.name) for column in table.columns) + r" \\",
    ]
    for section in table.sections:
        lines += [r"\midrule", *(" & ".join(map(write, row)) + r" \\" for row in section)]
    lines += [r"\bottomrule", r"\end{tabular}"]
    for note, number in table.footnotes.items():
        lines.append(rf"\par{{\footnotesize{marks['note'] % number}{_latex(note)}}}")
    return "\n".join([*lines, rf"\end{{{kind}}}"])


def _latex_groups(table: Table) -> list[str]:
    headings, rules, start = [], "", 1
    for name, width in table.groups:
        headings.append(rf"\multicolumn{{{width}}}{{c}}{{{_latex(name)}}}")
        rules += rf"\cmidrule(lr){{{start}-{start + width - 1}}}" if name else ""
        start += width
    return [" & ".join(headings) + r" \\", rules] if headings else []


def _cell_writer(table: Table, escape: Callable[[str], str], **marks: str) -> Callable[[Cell], str]:
    """`marks` are a format's templates for `spread`, for `note`, and for any rank that it marks."""

    def write(cell: Cell) -> str:
        text = marks.get(cell.rank, "%s") % escape(cell.text)
        text += marks["spread"] % cell.spread if cell.spread else ""
        return text + (marks["note"] % table.footnotes[cell.note] if cell.note else "")

    return write


def _prose(table: Table) -> list[str]:
    footnotes = [f"[{number}] {note}" for note, number in table.footnotes.items()]
    return [table.caption, *footnotes] if table.caption else footnotes


def _markdown(text: str) -> str:
    entities = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
    special = r"[\\`*_\[\]|~$#&<>]"
    return re.sub(special, lambda found: entities.get(found[0], f"\\{found[0]}"), printable(text))


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in printable(text))
