"""python analysis/domain_tables.py DIR... [--selection RULE] [--spread KIND] [--format FORMAT]"""

from raydg.analysis import DomainTable, load_choices, show
from raydg.cli.running import run_script


def domain_tables(
    folders: list[str], selection: str | None = None, spread: str = "std", format: str = "text"
) -> None:
    """Print target accuracy per method and domain, in per cent."""
    table = DomainTable(load_choices(folders, selection), spread)
    show(table.as_tables(), table.frame(), format)


if __name__ == "__main__":
    run_script(domain_tables)
