"""python analysis/effects.py DIR..."""

from raydg.analysis import parameter_effects, show
from raydg.cli.running import run_script


def effects(folders: list[str]) -> None:
    """Print what each hyperparameter does to accuracy, with its interval, as CSV."""
    show([], parameter_effects(folders), "csv")


if __name__ == "__main__":
    run_script(effects)
