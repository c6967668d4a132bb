"""Finding the model of a study's winner. Earlier winners' files stay beside it."""

import logging
from pathlib import Path
from urllib.parse import unquote

from raydg.errors import InputError
from raydg.results.files import best_model_file, combination_file, model_file
from raydg.results.folder import Folder
from raydg.results.reading import TRIAL_COLUMNS, read_runs
from raydg.results.standing import awaiting_note, read_standing
from raydg.results.trials import best_arm, own_winner
from raydg.spec.names import match_name, name_key
from raydg.spec.resolve import BEST
from raydg.spec.studies import find_study

log = logging.getLogger(__name__)


def winner_model(models: Path) -> Path:
    """`models` is DIR/models/METHOD/TARGET, with the names as typed or as the disk has them.
    METHOD+ensemble and METHOD+soup stand for the winner's combinations, and under `search.across`
    METHOD may be `best`."""
    place = models.absolute()
    if place.parent.parent.name != "models":
        raise InputError(f"{models} is neither a model nor a search's models/METHOD/TARGET folder.")
    search = place.parents[2]
    folder = Folder(search)
    manifest, trials = read_standing(folder, read_runs(folder, TRIAL_COLUMNS))
    methods = list(dict.fromkeys(study.method for study in manifest.studies))
    if manifest.search.across and name_key(place.parent.name) == BEST:
        target = find_study(manifest.studies, methods[0], unquote(place.name)).target
        winners = {arm: own_winner(trials[arm, target]) for arm in methods}
        arm = best_arm(winners)
        if arm and (trial := winners[arm]):
            file = search / best_model_file(arm, target, trial.number)
            if file.exists():
                return file
        raise InputError(f"{models} has no model of the present winner. Finish the search.")
    method, way = _method_and_way(unquote(place.parent.name), methods)
    plan = find_study(manifest.studies, method, unquote(place.name))
    if best := own_winner(trials[plan.method, plan.target]):
        name = model_file(plan.method, plan.target, best.number)
        if way:
            members = manifest.search.confirm_seeds
            name = combination_file(plan.method, way, plan.target, best.number, members)
        if (search / name).exists():
            if note := awaiting_note(manifest):
                log.info("Trial %d is the winner (%s).", best.number, note)
            return search / name
    setting = f"search.combine=[{way}]" if way else "search.save_models=true"
    raise InputError(
        f"{models} has no model of the present winner. Finish the search with {setting}, or name "
        "a model's file."
    )


def _method_and_way(typed: str, methods: list[str]) -> tuple[str, str | None]:
    """A method's own label may have a `+` too."""
    ways = ("ensemble", "soup")
    meanings: dict[str, tuple[str, str | None]] = {
        f"{method}+{way}": (method, way) for method in methods for way in ways if "+" in typed
    }
    meanings |= {method: (method, None) for method in methods}
    return meanings[match_name(typed, list(meanings), "method")]
