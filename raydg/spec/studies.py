"""From a spec and its data's domains to one plan per method and target."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from pydantic import Field

from raydg.errors import InputError
from raydg.spec.bank import KindSet, ViewBank, kinds_in, kinds_within, plan_bank
from raydg.spec.data import DataSpec
from raydg.spec.document import SpecError, blaming
from raydg.spec.methods import TRAIN_PARAMS, Declaration, Protocol
from raydg.spec.names import match_name
from raydg.spec.parameters import declaration_of, layered_space, optional_train_params
from raydg.spec.pretraining import domains_seen, refuse_if_seen
from raydg.spec.recipes import RECIPES
from raydg.spec.requirements import require_balance, require_finite_grid, require_suitable
from raydg.spec.resolve import layered_style, layered_train
from raydg.spec.roles import Roles, plan_roles, targets_named
from raydg.spec.schema import MethodSpec, SearchSpec, Section, Settings, Spec, StyleSpec, TrainSpec
from raydg.spec.space import (
    Dimension,
    Param,
    Params,
    Range,
    Space,
    Value,
    count,
    nearest,
    space_size,
)
from raydg.wording import counted

# A rate that is too low only learns slowly, and one that is too high diverges.
_LR_FACTORS = (1 / 5, 3)


class StudyPlan(Section):
    """One method on one target: its settings, its space and its budget."""

    method: str
    algorithm: str
    file: str | None
    target: str
    """The target's name. Where `targets` is set, this is only the study's label."""
    targets: list[str] | None = None
    """The targets, if the study has several or none."""
    sources: list[str]
    train: TrainSpec
    style: StyleSpec | None
    space: Space
    """The values that a trial may take, for the searched parameters only."""
    paper: Params
    """The paper's setting of every parameter."""
    first: Params
    """Trial 0: `paper`, moved into the space. Every trial keeps its keys that are not searched."""
    trials: int
    image_size: int | None = None
    """This and `recipe` are set where the method has its own."""
    recipe: str | None = None
    bank: ViewBank | None = None
    fixed_kinds: list[str] = Field(default_factory=list)
    """The kinds of view that give one view of an image, whatever K is."""
    train_keys: list[str] = Field(default_factory=lambda: list(TRAIN_PARAMS))
    """The parameters that are keys of `train`."""
    predicts_from_batch: bool = False
    """Copied from the method's declaration, because tables show it and do not load methods."""
    untuned: list[str] | None = None
    """The parameters with a default range that the written space leaves out. It is None where no
    space is written."""
    pretrained_on: list[str] = Field(default_factory=list)
    """The domains that the starting weights have seen, where raydg trained those weights."""
    copies_left_out: int = 0
    """This count and the next ones are those of the study's rows, and are set after decoding."""
    unknown_class_images: int = 0
    judged_on: int = 0
    """The images behind a trial's objective: as many of equal weight would be as noisy."""

    @property
    def scored(self) -> list[str]:
        """The domains that the study's runs are scored on."""
        return [self.target] if self.targets is None else self.targets

    def data(self, shared: DataSpec) -> DataSpec:
        """The spec's `data` at this study's size."""
        return shared.model_copy(update={"image_size": self.image_size or shared.image_size})

    def passes(self, params: Params) -> int:
        """How often a trial's model sends an image through the backbone, views included."""
        if params.get("front_door") not in ("both", "prediction"):
            return 1
        if self.bank:
            return 1 + len(self.bank.for_trial(params).views(self.sources))
        k = int(params["k"])
        return 1 + sum(1 if kind in self.fixed_kinds else k for kind in kinds_in(params))

    def adapted_search(self, search: SearchSpec) -> SearchSpec:
        """`search` for this study. Where classes are drawn equally often, `val_acc` is balanced."""
        if self.train.balance_classes and search.objective == "val_acc":
            return search.model_copy(update={"objective": "val_balanced"})
        return search

    def keeps_model(self, search: SearchSpec) -> bool:
        """A search that holds nothing out is run for its model, which `across` makes `best`."""
        return search.save_models or not (self.scored or search.across)

    def holdouts(self, search: SearchSpec) -> list[str]:
        """The sources that each seed also leaves out, one run each."""
        return self.sources if search.runs_folds else []

    def runs_of_a_seed(self, search: SearchSpec) -> list[str | None]:
        """The holdout of each run that a trial needs for a seed. None trains on all sources."""
        return [*self.sources] if search.runs_only_folds else [None, *self.holdouts(search)]

    def run_count(self, search: SearchSpec, trials: int | None = None) -> int:
        """How many rows the trials and the winner give without racing. `trials` is by default the
        study's budget."""
        per_trial = search.seeds * len(self.runs_of_a_seed(search))
        of_winner = search.confirm_seeds + (search.seeds if search.runs_only_folds else 0)
        return (self.trials if trials is None else trials) * per_trial + of_winner


def plan_studies(
    spec: Spec, domains: Sequence[str], stored: Sequence[StudyPlan] = ()
) -> list[StudyPlan]:
    """One study per method and target. A search that is resumed passes its `stored` studies, so
    that the defaults that it began with stay in force."""
    all_roles = plan_roles(spec, domains)
    if spec.search.runs_folds and len(all_roles[0].sources) < 2:
        problem = "leaving one source out takes two sources, so at least three domains."
        raise SpecError(("search",), problem)
    began_with: dict[str | None, Params] = defaultdict(dict)
    for study in stored:
        began_with[study.method] |= study.paper
    plans = [
        _plan_study(spec, method, roles, domains, began_with[method.label])
        for method in spec.methods
        for roles in all_roles
    ]
    ways = {(plan.target, plan.train.balance_classes) for plan in plans}
    if spec.search.across and len(ways) > len(all_roles):
        problem = "arms that compete need one measure, so give all the same train.balance_classes."
        raise SpecError(("search", "across"), problem)
    return _tuned_alike(plans, spec.search, stored)


def _tuned_alike(
    plans: list[StudyPlan], search: SearchSpec, stored: Sequence[StudyPlan]
) -> list[StudyPlan]:
    """Of the studies with no written space, all search the learning rate if any is tuned. So a
    method with no parameters of its own gets as many trials as its rivals."""
    tuned = {(plan.method, plan.target) for plan in plans if plan.space and plan.untuned is None}
    # A stored search that began without the learning rate keeps its spaces.
    began_without = {
        (old.method, old.target) for old in stored if old.space and "lr" not in old.space
    }
    if not tuned or tuned & began_without:
        return plans
    return [_with_lr(plan, search) if plan.untuned is None else plan for plan in plans]


def _with_lr(plan: StudyPlan, search: SearchSpec) -> StudyPlan:
    lr = float(plan.first["lr"])
    low, high = (float(f"{lr * factor:.3g}") for factor in _LR_FACTORS)
    rates: Dimension = Range(low=low, high=high, log=True)
    if search.sampler == "grid":
        rates = [low, lr, high]
    space = plan.space | {"lr": plan.space.get("lr", rates)}
    trials = int(min(search.trials, space_size(space)))
    return plan.model_copy(update={"space": space, "trials": trials})


def find_study(studies: Sequence[StudyPlan], method: str, target: str) -> StudyPlan:
    """`target` is the study's label, or any one of its targets."""
    method = match_name(method, list(dict.fromkeys(s.method for s in studies)), "method")
    own = {name: s for s in studies if s.method == method for name in [s.target, *s.scored]}
    return own[match_name(target, list(own), "target")]


def _plan_study(
    spec: Spec, method: MethodSpec, roles: Roles, domains: Sequence[str], began_with: Params
) -> StudyPlan:
    layers = _layers(spec, method, roles, domains)
    recipe = RECIPES[str(method.recipe or spec.recipe)]
    declared, sources = declaration_of(method.name, method.file), roles.sources
    over_recipe = layers[1:] if method.recipe else layers
    train = _resolved_autos(layered_train(recipe, over_recipe), declared)
    require_suitable(spec, str(method.label), declared, train, len(sources))
    params = _params_in_force(spec, method, declared, train, layers, began_with)
    dimensions = layered_space(params, layers)
    optional = layered_space(optional_train_params(spec), layers)
    if train.frozen and optional.get("augment", ["none"]) != ["none"]:
        raise SpecError(("space", "augment"), "a frozen backbone's images are not augmented.")
    dimensions |= optional

    paper: Params = {name: param.default for name, param in params.items()}
    paper |= {name: getattr(train, name) for name in TRAIN_PARAMS}
    paper |= {name: _unsearched(train, name) for name in optional}
    if declared.derived and not method.file:
        size = method.image_size or spec.data.image_size
        derived = declared.derived(Protocol(train, size, len(sources)))
        paper |= {name: value for name, value in derived.items() if name in params}
    first = paper | {name: nearest(values, paper[name]) for name, values in dimensions.items()}
    if "epochs" in optional and train.steps:
        paper["epochs"] = counted(train.steps, "step")
    space = {name: values for name, values in dimensions.items() if count(values) > 1}
    if declared.balanced_batches:
        smallest = nearest(dimensions.get("batch_size", [train.batch_size]), 0)
        require_balance(str(method.label), train, int(smallest), len(sources))
    if spec.search.sampler == "grid":
        require_finite_grid(space)
    style, bank = layered_style(recipe, over_recipe), None
    reach: Space = {name: [value] for name, value in first.items()}
    reach |= space
    kinds = params.get("kinds")
    adain = declared.adain or (isinstance(kinds, KindSet) and "adain" in kinds_within(reach))
    if train.frozen and declared.front_door:
        bank = plan_bank(style, reach, kinds)
    untuned = [name for name, param in params.items() if param.search and name not in space]
    weights = {"train.weights": train.weights}
    if adain and style.encoder_weights:
        weights["style.encoder_weights"] = style.encoder_weights
    held_out = roles.targets + (sources if spec.search.runs_folds else [])
    pretrained_on: set[str] = set()
    for key, file in weights.items():
        seen = domains_seen(file)
        refuse_if_seen(f"{key}: {file}", seen, held_out, sources)
        pretrained_on.update(seen)
    return StudyPlan(
        method=str(method.label),
        algorithm=method.name,
        file=method.file,
        target=roles.label,
        targets=None if len(roles.targets) == 1 else roles.targets,
        sources=sources,
        train=train,
        style=style if adain else None,
        image_size=method.image_size,
        recipe=method.recipe,
        bank=bank,
        fixed_kinds=list(kinds.fixed) if isinstance(kinds, KindSet) else [],
        space=space,
        paper=paper,
        first=first,
        trials=int(min(spec.search.trials, space_size(space))),
        train_keys=[*TRAIN_PARAMS, *optional],
        predicts_from_batch=declared.predicts_from_batch,
        untuned=None if all(layer.space is None for layer in layers) else untuned,
        pretrained_on=sorted(pretrained_on),
    )


def _params_in_force(
    spec: Spec,
    method: MethodSpec,
    declared: Declaration,
    train: TrainSpec,
    layers: list[Settings],
    began_with: Params,
) -> dict[str, Param]:
    """The method's parameters. `began_with` holds those of a stored search, with their defaults.

    A parameter that the method has gained since is left out, so its runs take the declared default.
    """
    params = declared.all_params(train.average)
    if not method.file:  # A user's method that borrows a declaration has its plain defaults.
        params |= declared.under(str(method.recipe or spec.recipe), began_with)
        for name in declared.params.keys() & began_with.keys():
            params[name] = replace(params[name], default=began_with[name])
    for name, param in declared.params.items():
        if began_with and name not in began_with:
            del params[name]
            if any(name in (layer.space or {}) for layer in layers):
                raise SpecError(
                    ("space", name),
                    f"{method.label} gained this parameter after the search began, so it stays at "
                    f"{param.default} there. Leave it out for that method, or give another --out.",
                )
    return params


def _layers(spec: Spec, method: MethodSpec, roles: Roles, domains: Sequence[str]) -> list[Settings]:
    """The spec, the method's long form and its entry for the target. A later layer wins."""
    with blaming("methods", str(method.label), "per_target"):
        own = [
            settings
            for name, settings in method.per_target.items()
            if roles.targets == targets_named(name, domains)
        ]
        if method.per_target and len(roles.targets) != 1 and not own:
            hint = "" if roles.targets else " With no target, give it an entry `none`."
            raise InputError(f"this takes one target per study, not {len(roles.targets)}.{hint}")
    return [spec, method, *own]


def _resolved_autos(train: TrainSpec, declared: Declaration) -> TrainSpec:
    """`train` with a value in place of each `auto` that does not depend on the images."""
    fine_tunes = train.weights != "none" and not train.frozen
    head_init = train.head_init or ("probe" if fine_tunes else "random")
    keep_probe = head_init == "probe" and (
        fine_tunes if train.keep_probe is None else train.keep_probe
    )
    # Statistics of one domain at a time would not be the pooled ones used for prediction.
    needs_fixed = keep_probe or (declared.single_domain_batches and train.weights != "none")
    resolved = {
        "head_init": head_init,
        "keep_probe": keep_probe,
        "freeze_bn": needs_fixed if train.freeze_bn is None else train.freeze_bn,
    }
    unused = {"augment": "none", "compile": False} if train.frozen else {}
    return train.model_copy(update=resolved | unused)


def _unsearched(train: TrainSpec, name: str) -> Value:
    """The value that an optional key of `train` has where no space names it."""
    value = getattr(train, name)
    return {"head_lr": train.lr, "epochs": 1}[name] if value is None else value
