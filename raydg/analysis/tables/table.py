"""A table that is ready to be shown, in any format."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple


class Cell(NamedTuple):
    """What one cell of a table shows. `rank` is `best`, `second` or empty."""

    text: str
    spread: str = ""
    rank: str = ""
    note: str = ""


class Column(NamedTuple):
    """A column's heading, and the wider heading that it stands under."""

    name: str
    group: str = ""
    numeric: bool = True


class Table:
    """Sections of rows, which rules separate, with a title, a caption and footnotes.

    A column that is given as a string holds text, and a cell given as a string has no marks.
    The footnotes are the cells' notes, in reading order, and then any further `notes`.
    """

    def __init__(
        self,
        title: str,
        columns: Sequence[Column | str],
        sections: Sequence[Sequence[Sequence[Cell | str]]],
        caption: Sequence[str] = (),
        notes: Sequence[str] = (),
    ) -> None:
        self.title, self.caption = title, " ".join(filter(None, caption))
        self.columns = [Column(c, numeric=False) if isinstance(c, str) else c for c in columns]
        self.sections = [
            [[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in section]
            for section in sections
        ]
        of_cells = [cell.note for section in self.sections for row in section for cell in row]
        distinct = dict.fromkeys(filter(None, [*of_cells, *notes]))
        self.footnotes = {note: number for number, note in enumerate(distinct, 1)}

    @property
    def groups(self) -> list[tuple[str, int]]:
        """Each heading above the columns, with how many it spans. Most tables have none."""
        runs = [(name, len(list(run))) for name, run in groupby(c.group for c in self.columns)]
        return runs if any(name for name, _ in runs) else []

    @property
    def full_caption(self) -> str:
        title = self.title if self.title.endswith("?") else f"{self.title}."
        return f"{title} {self.caption}".rstrip()


def number(value: float, form: str = ".1f", missing: str = "-") -> str:
    return missing if math.isnan(value) else format(value, form)
