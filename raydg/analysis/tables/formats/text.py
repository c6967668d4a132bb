"""A table for a terminal."""

import io

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from raydg.analysis.tables.table import Table
from raydg.wording import printable

PROSE_WIDTH = 100


def as_text(table: Table, colour: bool = False) -> str:
    """A table as the terminal shows it."""
    shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for i, column in enumerate(table.columns):
        opens = not i or column.group != table.columns[i - 1].group
        lines = [column.group if opens else "", column.name] if table.groups else [column.name]
        shown.add_column(Text("\n".join(map(printable, lines))), no_wrap=True)
    marks, styles = {"spread": " ± %s", "note": " [%s]"}, {"best": "bold", "second": "underline"}
    for section in table.sections:
        for row in section:
            shown.add_row(*(Text(e.written(printable, marks), styles.get(e.rank, "")) for e in row))
        shown.add_section()
    out = io.StringIO()
    console = Console(file=out, width=10_000, force_terminal=colour, legacy_windows=False)
    console.print(Text(printable(table.title), "bold"), "", shown, "", sep="\n")
    for paragraph in filter(None, [" ".join(table.caption), *table.numbered_notes]):
        console.print(Text(printable(paragraph)), width=PROSE_WIDTH)
    return "\n".join(line.rstrip() for line in out.getvalue().rstrip().split("\n"))
