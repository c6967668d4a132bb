"""python analysis/objectives.py DIR... [--format FORMAT] [--metric NAME]"""

from raydg.analysis import objective_quality, quality_tables, show
from raydg.cli.running import run_script


def objectives(folders: list[str], format: str = "text", metric: str = "accuracy") -> None:
    """Print how well each objective picks for the target. CSV and JSON have every study."""
    frame = objective_quality(folders, metric)
    show(quality_tables(frame), frame, format)


if __name__ == "__main__":
    run_script(objectives)
