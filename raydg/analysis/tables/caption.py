"""The sentences that say how a table's numbers came about."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from raydg.analysis.grouping import differences, grouped
from raydg.analysis.selection.images import why_incomparable
from raydg.analysis.selection.imbalance import flattered
from raydg.analysis.selection.rules import ORACLE, SOURCE
from raydg.analysis.selection.search_study import SearchStudy, searches
from raydg.analysis.selection.study import Choice, Study, blocks
from raydg.analysis.sources.domainbed import SweepStudy
from raydg.analysis.statistics.paired import SPREADS
from raydg.spec.fairness import left_untuned, unlike_keys
from raydg.wording import counted, listed, some_of, span

DEMO = "Demo data: these numbers show the tool, not the methods."


def titled(title: str, choices: Sequence[Choice]) -> str:
    """`title`, with the labels that no reader may miss."""
    labels = []
    if any(choice.rule == ORACLE for choice in choices):
        labels.append("oracle selection")
    if any(not choice.study.scored for choice in choices):
        labels.append("validation is not target accuracy")
    if any(choice.study.demo for choice in choices):
        labels.append("demo data")
    return f"{title} ({', '.join(labels)})" if labels else title


def row_label(method: str, passes: Iterable[int | None]) -> str:
    """`passes` has, for each cell of a combination, the networks that one prediction runs."""
    if not (counts := sorted(set(filter(None, passes)))):
        return method
    cost = " to ".join(map(str, dict.fromkeys([counts[0], counts[-1]])))
    return f"{method} ({'one model' if counts == [1] else f'{cost} passes'})"


def over_seeds(seeds: Iterable[int], spread: str, averaged: bool = False) -> list[str]:
    if not (counts := list(filter(None, seeds))):
        return []
    if max(counts) == 1:
        return ["One seed, so no spread."]
    average = "; the average's spread is that of the per-seed averages" if averaged else ""
    return [f"Mean ± {SPREADS[spread]} over {span(counts, 'seed')}{average}."]


def combined(choices: Sequence[Choice]) -> list[str]:
    own = searches(choice.study for choice in choices if choice.rule == choice.study.own_rule)
    if not (ways := dict.fromkeys(way for study in own for way in study.search.combine)):
        return []
    runs = span((s.search.confirm_seeds for s in own if s.search.combine), "fresh run")
    meanings = {"ensemble": "probabilities (+ensemble)", "soup": "weights (+soup)"}
    averaged = " or the ".join(meanings[way] for way in ways)
    return [f"A combination averages the {averaged} of a winner's {runs}, and is a single value."]


def provenance(choices: Sequence[Choice]) -> list[str]:
    studies = [choice.study for choice in choices]
    own = searches(studies)
    sentences = [*_roles(studies), _selection(choices), *_unshown_scores(choices)]
    sentences += [_budget(studies), *_unfairness(choices), *_images(own), *_imbalance(choices)]
    if any(choice.rule == ORACLE for choice in choices):
        sentences.append("The oracle chooses on the target itself, so its numbers are optimistic.")
    if stopped := sum(len(study.having("pruned")) for study in own):
        total = sum(len(study.trials) for study in own)
        sentences.append(f"Racing stopped {stopped} of {total} trials early; those cannot win.")
    frozen = [study for study in own if study.plan.train.frozen]
    for backbone, alike in grouped(frozen, lambda study: study.plan.train.backbone).items():
        rows = "" if len(alike) == len(studies) else f" for {listed(s.method for s in alike)}"
        sentences.append(f"The backbone, {backbone}, was frozen{rows}.")
    if names := listed(study.method for study in frozen if study.plan.bank):
        sentences.append(f"Views came from a fixed bank, an approximation, for {names}.")
    trained = [study for study in own if not study.plan.train.frozen]
    if names := listed(s.method for s in trained if s.plan.style and s.plan.style.reuse):
        sentences.append(f"AdaIN views were reused, an approximation, for {names}.")
    if names := listed(study.method for study in own if study.plan.predicts_from_batch):
        sentences.append(f"Each prediction also saw unlabelled images of its domain, for {names}.")
    for precision in ("bfloat16", "float16"):
        if names := listed(s.method for s in own if s.plan.train.precision == precision):
            sentences.append(f"Computed in {precision}: {names}.")
    caps = dict.fromkeys((s.dataset, s.protocol["data.max_per_class"]) for s in own)
    sentences += [sampled(dataset, cap) for dataset, cap in caps if cap]
    if names := listed(study.method for study in studies if isinstance(study, SweepStudy)):
        sentences.append(f"From DomainBed, by its rule of one selection per seed: {names}.")
    sentences += filter(None, map(why_incomparable, blocks(choices).values()))
    return sentences + _mismatches(studies) + _demo(studies)


def sampled(dataset: str, cap: int) -> str:
    return (
        f"Only a sample of {dataset} was used, of the target too: at most "
        f"{counted(cap, 'image')} per domain, class and split."
    )


def shrinkage(choices: Sequence[Choice]) -> list[str]:
    """How the winners' numbers moved from the seeds that chose them to fresh ones."""
    if not (confirmed := [choice for choice in choices if choice.confirmed]):
        return []
    sentence = (
        f"Winners were chosen on {span((len(c.searched) for c in confirmed), 'seed')} and are "
        f"shown on {span((len(c.confirmed) for c in confirmed), 'fresh seed')}"
    )
    if len(confirmed) < sum(bool(choice.winners) for choice in choices):
        sentence += f" in {len(confirmed)} of {len(choices)} studies"
    moves = []
    for rule, alike in grouped(confirmed, lambda choice: choice.rule).items():
        winners = [choice.winners[0] for choice in alike]
        if fresh := [w.confirmed_score for w in winners if w.confirmed_score is not None]:
            before, after = rule.show(fmean([w.score for w in winners])), rule.show(fmean(fresh))
            moves.append(f"{rule.title} went from {before} to {after}")
    if held_out := [choice for choice in confirmed if choice.study.scored]:
        searched = fmean([fmean(choice.searched.values()) for choice in held_out])
        rerun = fmean([fmean(choice.confirmed.values()) for choice in held_out])
        moves.append(f"target accuracy went from {100 * searched:.1f} to {100 * rerun:.1f}")
    return [f"{sentence}; on average their {' and '.join(moves)}." if moves else f"{sentence}."]


def _roles(studies: Sequence[Study]) -> list[str]:
    sentences = []
    for study in studies:
        if sources := listed(study.setting.sources):
            scored = f"; each run is scored on {listed(study.scored)}" if study.scored else ""
            sentences.append(f"Trained on {sources} alone{scored}.")
        if not study.scored:
            sentences.append(
                "With no target, scores are on validation images of the domains trained on. They "
                "are optimistic, and do not measure accuracy on a new domain."
            )
    return list(dict.fromkeys(sentences))


def _unshown_scores(choices: Sequence[Choice]) -> list[str]:
    """Without a target, the objective is the best guide there is, and no cell shows it."""
    decided = [c for c in choices if c.winners and not c.study.scored and c.rule != SOURCE]
    sentences = []
    for rule, alike in grouped(decided, lambda choice: choice.rule).items():
        rows = zip(alike, _row_names(alike, choices), strict=True)
        scores = [f"{rule.show(choice.winners[0].score)} ({name})" for choice, name in rows]
        sentences.append(f"The winners' {rule.title}: {listed(scores)}.")
    return sentences


def _images(studies: Sequence[SearchStudy]) -> list[str]:
    def place(study: SearchStudy) -> str:
        return study.place + (f" of {study.block}" if len({s.block for s in studies}) > 1 else "")

    def counts(field: str) -> str:
        found = ((getattr(study.plan, field), place(study)) for study in studies)
        return listed(f"{count:,} for {name}" for count, name in found if count)

    sentences = []
    if copies := counts("copies_left_out"):
        sentences.append(f"Source images left out as copies of a target's or of others: {copies}.")
    if unknown := counts("unknown_class_images"):
        sentences.append(f"Target images of classes that no source has count as wrong: {unknown}.")
    if skewed := [study for study in studies if study.plan.train.balance_classes]:
        names = listed(study.method for study in skewed)
        sentences.append(
            f"Classes were weighted equally for {names}, on {listed(map(place, skewed))}."
        )
    if unchecked := listed(study.dataset for study in studies if study.audit.lacks_data):
        sentences.append(
            f"These runs predate raydg's guards against copies of a target's images, and "
            f"{unchecked} is not here to be checked."
        )
    return sentences


def _imbalance(choices: Sequence[Choice]) -> list[str]:
    cells = [
        f"{100 * balanced:.1f} against {100 * accuracy:.1f} "
        f"({one.method} on {one.target or 'validation'})"
        for one, accuracy, balanced in flattered(choices)
    ]
    return [f"Balanced accuracy is well below accuracy: {some_of(cells, 4)}."] if cells else []


def _unfairness(choices: Sequence[Choice]) -> list[str]:
    sentences, found = [], blocks(choices)
    for name, block in found.items():
        rows = grouped((choice.study for choice in block), lambda study: study.method)
        budgets = {frozenset(study.budget for study in row) for row in rows.values()}
        own = searches(choice.study for choice in block)
        said = ["The methods had unequal budgets."] if len(budgets) > 1 else []
        plans = [s.plan.model_copy(update={"method": s.method}) for s in own]
        said += unlike_keys(plans) + left_untuned(plans)
        sentences += [f"On {name}, {s[0].lower()}{s[1:]}" if len(found) > 1 else s for s in said]
    return sentences


def _selection(choices: Sequence[Choice]) -> str:
    by_rule = grouped(choices, lambda choice: choice.rule)
    parts = [
        rule.title + (f" ({listed(_whose(alike, choices))})" if len(by_rule) > 1 else "")
        for rule, alike in by_rule.items()
    ]
    return f"Selected by {' and by '.join(parts)}."


def _whose(some: Sequence[Choice], choices: Sequence[Choice]) -> list[str]:
    """Their rows, and their targets too where a row also has others."""
    rows = _row_names(some, choices)
    others = set(_row_names([choice for choice in choices if choice not in some], choices))
    return [
        f"{row} on {choice.study.place}" if row in others else row
        for row, choice in zip(rows, some, strict=True)
    ]


def _row_names(some: Sequence[Choice], choices: Sequence[Choice]) -> list[str]:
    several = len(blocks(choices)) > 1
    return [c.study.method + (f" on {c.study.block}" if several else "") for c in some]


def _budget(studies: Sequence[Study]) -> str:
    by_method = grouped(studies, lambda study: study.method)
    budgets = grouped(by_method, lambda name: span((s.budget for s in by_method[name]), "trial"))
    parts = [
        budget + (f" ({listed(names)})" if len(budgets) > 1 else "")
        for budget, names in budgets.items()
    ]
    unit = "target" if all(len(study.scored) == 1 for study in studies) else "study"
    return f"Budget per {unit}: {'; '.join(parts)}."


def _mismatches(studies: Sequence[Study]) -> list[str]:
    sentences = []
    for block, alike in grouped(studies, lambda study: study.block).items():
        # Not along a row, since one method's targets may be set up differently on purpose.
        targets = dict.fromkeys(target for study in alike for target in study.columns)
        columns = [[study for study in alike if target in study.columns] for target in targets]
        folders = [own[0] for own in grouped(alike, lambda study: str(study.folder)).values()]
        keys = [k for some in [folders, *columns] for k in differences([s.protocol for s in some])]
        if keys:
            sentences.append(f"Not like for like: the rows of {block} differ in {listed(keys)}.")
    return sentences


def _demo(studies: Sequence[Study]) -> list[str]:
    names = listed(study.dataset for study in studies if study.demo)
    if all(study.demo for study in studies):
        return [DEMO]
    return [f"{names} is demo data."] if names else []
