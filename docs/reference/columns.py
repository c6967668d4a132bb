"""The columns of a search folder's runs."""

from docs.reference.markdown import table
from raydg.results.schema import RUN_COLUMNS


def page() -> str:
    rows = ([f"`{name}`", str(kind), meaning] for name, kind, meaning in RUN_COLUMNS)
    intro = "The columns of `runs/` in a [search folder](result-format.md)."
    return f"{intro}\n\n{table(['Column', 'Type', 'Meaning'], rows)}"
