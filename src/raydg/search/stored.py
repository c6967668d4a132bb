"""The studies of a search folder, read without its lock, even while it is being written."""

from pathlib import Path

from raydg.errors import InputError
from raydg.results.files import model_file
from raydg.results.folder import Folder
from raydg.results.manifest import MANIFEST, read_manifest
from raydg.results.schema import RUNS, TRIALS
from raydg.results.segments import read_table
from raydg.search.study import RUN_COLUMNS, Study, restore_studies


def read_studies(folder: Folder) -> list[Study]:
    read_manifest(folder)  # For its message, if this is no search folder.
    # In the reverse of the order of writing, so that every run finds its trial and its study.
    runs = read_table(folder, "runs", RUNS, RUN_COLUMNS).to_pylist()
    trials = read_table(folder, "trials", TRIALS).to_pylist()
    return restore_studies(read_manifest(folder), trials, runs)


def winning_model(models: Path) -> Path:
    """The winner's file in one study's folder of models, where earlier winners' files stay."""
    models = models.resolve()
    search = next((above for above in models.parents if (above / MANIFEST).exists()), None)
    for study in read_studies(Folder(search)) if search else []:
        plan, trial = study.plan, study.winner.number if study.winner else 0
        path = Path(str(search), model_file(plan.method, plan.target, trial))
        if path.parent != models:
            continue
        if not (study.winner and path.exists()):
            raise InputError(
                f"{models} has no model of the present winner. Finish the search with "
                "search.save_models=true, or name one of the files there."
            )
        return path
    raise InputError(f"{models} is neither a model nor a search's models/METHOD/TARGET folder.")
