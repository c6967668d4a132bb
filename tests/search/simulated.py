"""Studies whose scores are given, not trained."""

from raydg.results.manifest import StudyRecord
from raydg.search.study import RUN_COLUMNS, Study
from raydg.spec.load import load_spec
from raydg.spec.run import Fingerprints
from raydg.spec.studies import plan_studies


def new_study(*overrides):
    spec = load_spec({"data": {"root": "unread"}, "methods": "fagt-ccm"}, overrides)
    plan = plan_studies(spec, ["a", "b", "c"])[0]
    return Study(StudyRecord(**dict(plan), fingerprints=Fingerprints(data="")), spec.search)


def row(slot, score):
    """A score of None is a failed run."""
    scores = dict.fromkeys(["val_acc", "val_shifted", "val_loss", "holdout_acc"], score)
    status = {"status": "ok"} if score is not None else {"status": "failed", "error": "Diverged"}
    return dict.fromkeys(RUN_COLUMNS) | slot._asdict() | scores | status


def drain(study, score_of):
    """Run all that is due, one run at a time."""
    while slot := study.start_next():
        study.record(row(slot, score_of(slot)))
        study.prune()


def replay(study, scores):
    """`scores` is [trials][seeds]."""
    for _ in scores:
        study.add_trial(study.plan.first)
        drain(study, lambda slot: scores[slot.trial][slot.seed])
    return study
