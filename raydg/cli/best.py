"""`raydg best`."""

from enum import StrEnum

from raydg.cli.arguments import Folders, Selection


class BestFormat(StrEnum):
    """The forms in which `raydg best` prints."""

    text = "text"
    markdown = "markdown"
    yaml = "yaml"
    json = "json"


def best(
    folders: Folders, format: BestFormat = BestFormat.text, selection: Selection = None
) -> None:
    """Print each study's winner. As YAML, a spec that runs the winners again."""
    from raydg.analysis.sources.loading import load_choices
    from raydg.analysis.tables.formats import show
    from raydg.analysis.tables.winners import best_frame, best_table
    from raydg.analysis.tables.winners_spec import winners_yaml

    studies = load_choices(folders, selection)
    if format == BestFormat.yaml:
        print(winners_yaml(studies))
    else:
        show([best_table(studies)], best_frame(studies), format)
