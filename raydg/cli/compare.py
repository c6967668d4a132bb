"""`raydg compare`."""

from raydg.cli.arguments import Control, Folders, Format, Metric, Selection


def compare(
    folders: Folders,
    control: Control = None,
    format: Format = Format.text,
    selection: Selection = None,
    metric: Metric = "accuracy",
) -> None:
    """Test methods against a control, and tuning against the paper's setting."""
    from raydg.analysis.sources.loading import load_choices
    from raydg.analysis.tables.comparisons import comparison_frame, comparisons, require_comparable
    from raydg.analysis.tables.formats import show

    studies = load_choices(folders, selection)
    require_comparable(studies)
    found = comparisons(studies, control, metric)
    show([comparison.as_table() for comparison in found], comparison_frame(found), format)
