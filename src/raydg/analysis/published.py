from collections.abc import Sequence

from raydg.analysis.cells import Cell
from raydg.analysis.study import Choice

PUBLISHED = "published"


def published_cells(choices: Sequence[Choice]) -> list[Cell]:
    return []
