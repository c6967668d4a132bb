"""The sentences that say how a table's numbers came about. An empty sentence is left out."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from statistics import fmean

from raydg.analysis.grouping import differing_keys, grouped
from raydg.analysis.measures import ORACLE, SOURCE
from raydg.analysis.scores import flattered_cells
from raydg.analysis.sources.best import best_of
from raydg.analysis.sources.domainbed import SweepStudy
from raydg.analysis.sources.search import SearchStudy, searches
from raydg.analysis.sources.study import StoredStudy, blocks
from raydg.analysis.statistics.paired import SPREADS
from raydg.results.manifest import OUT_OF_TIME, Manifest
from raydg.spec.data import DataSpec
from raydg.spec.fairness import left_untuned, unlike_keys
from raydg.wording import counted, listed, some_of, span

DEMO = "Demo data: these numbers show the tool, not the methods."
NO_ESTIMATE = (
    "No source was held out, so there is no estimate for a new site. With several sources, "
    "search.lodo=true gives one."
)
_READING = {"image_size", "resize", "bit_depth", "keep_truncated", "val_fraction", "split_seed"}

Studies = Sequence[StoredStudy]


def titled(title: str, studies: Studies) -> str:
    """`title`, with the labels that no reader may miss."""
    applies = {
        "oracle selection": any(study.rule == ORACLE for study in studies),
        "demo data": any(study.demo for study in studies),
    }
    labels = listed(label for label in applies if applies[label])
    return f"{title} ({labels})" if labels else title


def arm_label(arm: str, passes: Iterable[int]) -> str:
    """An arm's name, with the cost of a prediction if it is an ensemble or a soup."""
    counts = sorted(set(filter(None, passes)))
    if not counts:
        return arm
    cost = f"{counts[0]} to {counts[-1]}" if counts[1:] else counts[0]
    return f"{arm} ({'one model' if counts == [1] else f'{cost} passes'})"


def cost(predictions: Sequence[Sequence[float]], sized: bool) -> str:
    """`4`, or `3 to 6 at 112 px`, from the passes and the image size of some predictions."""
    passes, sizes = (
        " to ".join(f"{end:g}" for end in sorted({min(values), max(values)}))
        for values in zip(*predictions, strict=True)
    )
    return f"{passes} at {sizes} px" if sized else passes


def over_seeds(seeds: Iterable[int], spread: str, averaged: bool = False) -> str:
    counts = list(filter(None, seeds))
    if max(counts, default=0) < 2:
        return "One seed, so no spread." if counts else ""
    average = "; the average's spread is that of the per-seed averages" if averaged else ""
    return f"Mean ± {SPREADS[spread]} over {span(counts, 'seed')}{average}."


def coverage(variances: Iterable[float]) -> str:
    """What the intervals cover, from the variances of `statistics/images.py`."""
    known = {not math.isnan(variance) for variance in variances}
    if True not in known:
        return (
            "Intervals cover the seeds alone, since the runs stored no predictions."
            if known
            else ""
        )
    but = ", except where a run stored no predictions" if False in known else ""
    return f"Intervals cover the sampling of images too{but}."


def combined(studies: Studies) -> str:
    """What the rows of ensembles and soups mean, if the table has any."""
    specs = [s.search for s in searches(studies) if s.rule == s.own_rule and s.search.combine]
    if not specs:
        return ""
    meanings = {"ensemble": "probabilities (+ensemble)", "soup": "weights (+soup)"}
    ways = " or the ".join(dict.fromkeys(meanings[way] for spec in specs for way in spec.combine))
    runs = span((spec.confirm_seeds for spec in specs), "fresh run")
    return f"A combination averages the {ways} of a winner's {runs}, and is a single value."


def shrinkage(studies: Studies) -> str:
    """How the winners' numbers moved from the seeds that chose them to fresh ones."""
    confirmed = [study for study in searches(studies) if study.fresh_runs]
    if not confirmed:
        return ""
    sentence = (
        f"Winners were chosen on {span((s.search.seeds for s in confirmed), 'seed')} and are "
        f"shown on {span((s.search.confirm_seeds for s in confirmed), 'fresh seed')}"
    )
    if len(confirmed) < sum(bool(study.winners()) for study in studies):
        sentence += f" in {len(confirmed)} of {len(studies)} studies"
    by_rule = grouped(confirmed, lambda study: study.rule)
    measures = [(rule.title, rule, "score", alike) for rule, alike in by_rule.items()]
    moves = []
    for title, rule, key, alike in [*measures, ("target accuracy", ORACLE, "test_acc", confirmed)]:
        winners = [won for study in alike for won in study.winners() if f"fresh_{key}" in won]
        if winners:
            before, after = (fmean(won[k] for won in winners) for k in (key, f"fresh_{key}"))
            moves.append(f"{title} went from {rule.show(before)} to {rule.show(after)}")
    return f"{sentence}; on average their {' and '.join(moves)}." if moves else f"{sentence}."


def provenance(studies: Studies) -> list[str]:
    """What every table says: how its winners were chosen, and all that qualifies its numbers."""
    contest = [*_contests(studies), _cautious(searches(studies)), _budget(studies)]
    contest += [_time_limit(searches(studies)), *_unfairness(studies)]
    # An arm that was dropped has no number for the other sentences to qualify.
    studies = [study for study in studies if not study.dropped] or studies
    own = searches(studies)
    sentences = [*dict.fromkeys(_roles(own)), *_selection(studies), *contest]
    sentences += [*_passes(own), *_images(own), _imbalance(studies)]
    if any(study.rule == ORACLE for study in studies):
        sentences.append("The oracle chooses on the target itself, so its numbers are optimistic.")
    sentences += _training(own, len(studies))
    caps = dict.fromkeys((study.dataset, study.protocol["data.max_per_class"]) for study in own)
    sentences += [sampled(dataset, cap) for dataset, cap in caps if cap]
    sweeps = (study.method for study in studies if isinstance(study, SweepStudy))
    sentences.append(_naming("From DomainBed, by its rule of one selection per seed: {}.", sweeps))
    sentences += [*map(why_incomparable, blocks(studies).values()), *_mismatches(studies)]
    if all(study.demo for study in studies):
        return [*sentences, DEMO]
    return [*sentences, _naming("{} is demo data.", (s.dataset for s in studies if s.demo))]


def sampled(dataset: str, cap: int) -> str:
    return (
        f"Only a sample of {dataset} was used, of the target too: at most "
        f"{counted(cap, 'image')} per domain, class and split."
    )


def why_incomparable(block: Studies) -> str:
    manifests = {str(study.folder): study.manifest for study in searches(block)}
    for one, other in combinations(manifests, 2):
        if not _same_images(manifests[one], manifests[other]):
            return (
                f"{one} and {other} ran on different images, so their methods cannot be compared. "
                "Search both on the same data."
            )
    return ""


def _same_images(one: Manifest, other: Manifest) -> bool:
    if one.data.identity and other.data.identity:
        return one.data.identity == other.data.identity
    # Format 1 has only the fingerprint, which also depends on how the images were read.
    first, second = (DataSpec(**m.spec["data"]).model_dump(include=_READING) for m in (one, other))
    if first == second:
        return one.data.fingerprint == other.data.fingerprint
    return (one.data.domains, one.data.classes) == (other.data.domains, other.data.classes)


def _naming(sentence: str, names: Iterable[str]) -> str:
    """`sentence` with the names in place of its braces, or no sentence if there are no names."""
    found = listed(names)
    return sentence.format(found) if found else ""


def _roles(studies: Sequence[SearchStudy]) -> Iterator[str]:
    """What was trained on and scored on, where that is not one target against all the rest."""
    for study in studies:
        if study.sources:
            scored = _naming("; each run is scored on {}", study.scored)
            yield f"Trained on {listed(study.sources)} alone{scored}."
        if not study.scored:
            yield (
                "Source validation is on images of the domains trained on. It is optimistic, and "
                "does not measure accuracy at a new site."
            )
            yield "" if study.search.runs_folds else NO_ESTIMATE


def _selection(studies: Studies) -> Iterator[str]:
    several = len(blocks(studies)) > 1
    arms = {study: study.method + (f" on {study.block}" if several else "") for study in studies}
    by_rule, parts = grouped(studies, lambda study: study.rule), []
    for rule, alike in by_rule.items():
        # An arm whose targets have different rules is named with its targets.
        mixed = {arms[study] for study in studies if study.rule != rule}
        names = (f"{arms[s]} on {s.place}" if arms[s] in mixed else arms[s] for s in alike)
        parts.append(f"{rule.title} ({listed(names)})" if len(by_rule) > 1 else rule.title)
    yield f"Selected by {' and by '.join(parts)}."
    # Without a target the objective is the best guide there is, and no cell shows it.
    unshown = [study for study in studies if not study.scored and study.rule != SOURCE]
    for rule, alike in grouped(unshown, lambda study: study.rule).items():
        scores = (f"{rule.show(won['score'])} ({arms[s]})" for s in alike for won in s.winners())
        yield _naming(f"The winners' {rule.title}: {{}}.", scores)


def _contests(studies: Studies) -> Iterator[str]:
    rows = grouped(best_of(studies), lambda best: (best.block, best.method))
    if rows:
        yield "The arms competed, so those that led got more trials."
    for (block, label), row in rows.items():
        won = grouped((best for best in row if best.won_by), lambda best: best.won_by)
        arms = "; ".join(
            f"{arm} on {listed(best.place for best in own)}" if row[0].scored else str(arm)
            for arm, own in won.items()
        )
        where = f" on {block}" if len(blocks(studies)) > 1 else ""
        if won:
            yield f"The row {label}{where} is the winner over all arms: {arms}."


def _cautious(studies: Sequence[SearchStudy]) -> str:
    applies = any(s.search.cautious and s.rule == s.own_rule and s.budget > 1 for s in studies)
    sentence = "A trial replaced trial 0 only if it led by more than the noise (search.cautious)."
    return sentence if applies else ""


def _time_limit(studies: Sequence[SearchStudy]) -> str:
    closed = sum(study.plan.closed == OUT_OF_TIME for study in studies)
    total = counted(len(studies), "study")
    return f"The time limit closed {closed} of {total} early." if closed else ""


def _passes(studies: Sequence[SearchStudy]) -> Iterator[str]:
    """What each arm's predictions cost, where the arms of a block differ in that."""
    found = blocks(studies)
    for name, block in found.items():
        arms: dict[str, list[tuple[int, int]]] = {}
        for study in searches(block):
            if study.winner:
                prediction = (
                    study.plan.passes(study.winner.params),
                    study.protocol["data.image_size"],
                )
                arms.setdefault(study.method, []).append(prediction)
        sized = len({size for arm in arms.values() for _, size in arm}) > 1
        costs = {arm: cost(predictions, sized) for arm, predictions in arms.items()}
        parts = [f"{c} ({listed(names)})" for c, names in grouped(costs, costs.get).items()]
        where = f" on {name}" if len(found) > 1 else ""
        if len(parts) > 1:
            yield f"Passes per image{where}, views included: {'; '.join(parts)}."


def _competed(studies: Studies) -> bool:
    """Whether these are all arms that compete, which are not meant to be treated alike."""
    return all(isinstance(study, SearchStudy) and study.rivals for study in studies)


def _budget(studies: Studies) -> str:
    unit = "target" if all(len(study.scored) == 1 for study in studies) else "study"
    if _competed(studies):
        most = counted(max(study.plan.trials for study in searches(studies)), "trial")
        return f"Budget per {unit}: at most {most}."
    arms = grouped(studies, lambda study: study.method)
    budgets = grouped(arms, lambda arm: span((study.budget for study in arms[arm]), "trial"))
    parts = [f"{b} ({listed(names)})" if len(budgets) > 1 else b for b, names in budgets.items()]
    return f"Budget per {unit}: {'; '.join(parts)}."


def _unfairness(studies: Studies) -> Iterator[str]:
    found = blocks(studies)
    for name, block in found.items():
        if _competed(block):
            continue
        arms = grouped(block, lambda study: study.method)
        budgets = {frozenset(study.budget for study in arm) for arm in arms.values()}
        unequal = ["The methods had unequal budgets."] if len(budgets) > 1 else []
        plans = [s.plan.model_copy(update={"method": s.method}) for s in searches(block)]
        for sentence in unequal + unlike_keys(plans) + left_untuned(plans):
            yield f"On {name}, {sentence[0].lower()}{sentence[1:]}" if len(found) > 1 else sentence


def _images(studies: Sequence[SearchStudy]) -> Iterator[str]:
    """Which images the studies left out, counted as wrong, or weighted."""
    several = len(blocks(studies)) > 1
    places = {study: study.place + (f" of {study.block}" if several else "") for study in studies}
    sentences = {
        "copies_left_out": "Source images left out as copies of a target's or of others: {}.",
        "unknown_class_images": "Target images of classes that no source has count as wrong: {}.",
    }
    for key, sentence in sentences.items():
        counts = [(getattr(study.plan, key), place) for study, place in places.items()]
        yield _naming(sentence, (f"{count:,} for {place}" for count, place in counts if count))
    skewed = [study for study in studies if study.plan.train.balance_classes]
    if skewed and _competed(studies):  # All arms of a target then weight its classes alike.
        somewhere = f" on {listed(places[s] for s in skewed)}" if skewed != studies else ""
        yield f"Classes were weighted equally{somewhere}."
    elif skewed:
        arms, targets = listed(s.method for s in skewed), listed(places[s] for s in skewed)
        yield f"Classes were weighted equally for {arms}, on {targets}."
    yield _naming(
        "These runs predate raydg's guards against copies of a target's images, and {} is not here "
        "to be checked.",
        (study.dataset for study in studies if study.old_faults.lacks_data),
    )


def _imbalance(studies: Studies) -> str:
    cells = [
        f"{balanced:.1f} against {accuracy:.1f} ({arm} on {target or 'validation'})"
        for arm, target, accuracy, balanced in flattered_cells(studies)
    ]
    return f"Balanced accuracy is well below accuracy: {some_of(cells, 4)}." if cells else ""


def _training(studies: Sequence[SearchStudy], all_studies: int) -> Iterator[str]:
    """The shortcuts and approximations that training took."""
    stopped = sum(len(study.having("pruned")) for study in studies)
    if stopped:
        total = sum(len(study.trials) for study in studies)
        in_mid_run = any(trial.was_stopped for study in studies for trial in study.trials.values())
        by = "Racing or early stopping ended" if in_mid_run else "Racing stopped"
        yield f"{by} {stopped} of {total} trials early; those cannot win."
    plans = [(study.method, study.plan) for study in studies]
    frozen = [study for study in studies if study.plan.train.frozen]
    unsaid = [study for study in frozen if "frozen" not in study.backbone_label]
    for backbone, alike in grouped(unsaid, lambda study: study.plan.train.backbone).items():
        arms = "" if len(alike) == all_studies else f" for {listed(s.method for s in alike)}"
        yield f"The backbone, {backbone}, was frozen{arms}."
    banked = (study.method for study in frozen if study.plan.bank)
    yield _naming("Views came from a fixed bank, an approximation, for {}.", banked)
    reusing = (arm for arm, p in plans if p.style and p.style.reuse and not p.train.frozen)
    yield _naming("AdaIN views were reused, an approximation, for {}.", reusing)
    batched = (arm for arm, plan in plans if plan.predicts_from_batch)
    yield _naming("Each prediction also saw unlabelled images of its domain, for {}.", batched)
    yield _naming(
        "For {}, each domain was centred on its own mean. That read the unlabelled images of each "
        "target or held-out source, so it is adaptation, not generalisation.",
        (arm for arm, plan in plans if plan.train.centre == "domain"),
    )
    for precision in ("bfloat16", "float16"):
        reduced = (arm for arm, plan in plans if plan.train.precision == precision)
        yield _naming(f"Computed in {precision}: {{}}.", reduced)


def _mismatches(studies: Studies) -> Iterator[str]:
    """The settings in which the rows of one block differ."""
    for name, block in blocks(studies).items():
        # Studies are compared down a column, since one arm's targets may differ on purpose.
        targets = dict.fromkeys(target for study in block for target in study.columns)
        # Arms on different entries of `backbones` differ on purpose too, and their labels say so.
        alike = grouped(block, lambda study: study.backbone_label).values()
        columns = [[s for s in arms if target in s.columns] for target in targets for arms in alike]
        folders = [own[0] for own in grouped(block, lambda study: str(study.folder)).values()]
        protocols = ([study.protocol for study in some] for some in [folders, *columns] if some)
        keys = listed(key for some in protocols for key in differing_keys(some))
        if _competed(block) and len(folders) == 1:
            yield f"Arms on the same backbone differ in {keys}." if keys else ""
            continue
        yield f"Not like for like: the rows of {name} differ in {keys}." if keys else ""
