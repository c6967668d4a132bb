"""Whether the methods of a comparison were tuned alike."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from raydg.spec.studies import StudyPlan
from raydg.wording import listed, span


def unequal(plans: Sequence[StudyPlan]) -> list[str]:
    """A sentence for each way in which the methods were not tuned alike."""
    return (
        _differing(plans, "The methods had unequal budgets", _budget)
        + unlike_keys(plans)
        + left_untuned(plans)
    )


def left_untuned(plans: Sequence[StudyPlan]) -> list[str]:
    own = dict.fromkeys(f"{listed(p.untuned)} ({p.method})" for p in plans if p.untuned)
    names = "; ".join(own)
    return [f"The space leaves these untuned: {names}."] if names else []


def unlike_keys(plans: Sequence[StudyPlan]) -> list[str]:
    return _differing(plans, "The methods searched different training keys", _training_keys)


def _differing(
    plans: Sequence[StudyPlan], opening: str, describe: Callable[[Sequence[StudyPlan]], str]
) -> list[str]:
    by_method, groups = defaultdict(list), defaultdict(list)
    for plan in plans:
        by_method[plan.method].append(plan)
    for method, own in by_method.items():
        groups[describe(own)].append(method)
    parts = [f"{value} ({listed(methods)})" for value, methods in groups.items()]
    return [f"{opening}: {'; '.join(parts)}."] if len(groups) > 1 else []


def _budget(plans: Sequence[StudyPlan]) -> str:
    return span((plan.trials for plan in plans), "trial")


def _training_keys(plans: Sequence[StudyPlan]) -> str:
    return listed(sorted(key for p in plans for key in p.train_keys if key in p.space)) or "none"
