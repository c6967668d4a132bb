"""The keys of a spec, their types and their defaults. The manual quotes the docstrings."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from raydg.spec.data import DataSpec as DataSpec
from raydg.spec.fields import (
    AllOrSome,
    AnyCase,
    Auto,
    Count,
    Name,
    Names,
    NoneOrMore,
    OneOrMore,
    Positive,
    Share,
    Weights,
    Whole,
)
from raydg.spec.fields import Section as Section
from raydg.spec.limits import (
    MAX_BATCH,
    MAX_IMAGE_SIZE,
    MAX_RETRIES,
    MAX_REUSE,
    MAX_SEEDS,
    MAX_TRIALS,
    MAX_WIDTH,
)

Objective = Literal[
    "val_acc", "val_shifted", "val_loss", "lodo", "val_worst", "val_balanced", "lodo_balanced"
]
Way = Literal["ensemble", "soup"]
Cores = Annotated[Count | None, Auto]
Gpus = Annotated[Annotated[float, Field(ge=0, le=1)] | None, Auto]
Side = Annotated[Whole, Field(ge=16, le=MAX_IMAGE_SIZE)]


class TrainSpec(Section):
    """`train`: the network and how it is trained."""

    backbone: Name = "resnet18"
    """`convnet` (Digits-DG's four layers), a timm model, `torchvision/NAME`, or a transformers
    or timm checkpoint as `hf://OWNER/NAME[@REVISION]` or `./FOLDER`."""
    width: Annotated[Count, Field(le=MAX_WIDTH)] = 64
    """The number of channels in each layer of `convnet`."""
    weights: Weights = "pretrained"
    """`pretrained` (the library's default), `none`, a tag such as `tv_in1k`, or a file. With
    `convnet` the default is `none`."""
    frozen: bool = False
    """Compute the backbone's features once, and train only a neck and a classifier on them."""
    neck: Annotated[Whole, Field(ge=0, le=MAX_WIDTH)] = 128
    """The number of hidden units in a frozen backbone's neck. With 0 there is no neck."""
    centre: Annotated[Literal["sources", "domain"], AnyCase] = "sources"
    """A frozen backbone's features are centred on the mean of all `sources`, or each `domain` on
    its own. That reads a target's unlabelled images, and its model wants `raydg adapt`."""
    head_init: Annotated[Literal["random", "zero", "probe"] | None, Auto, AnyCase] = "random"
    """The classifier starts `random`, at `zero`, or as a `probe`: a logistic regression on the
    sources' training features. With the last two, all seeds start from the same weights, unless the
    backbone trains from none. `auto` is `probe` where pretrained weights are fine-tuned."""
    keep_probe: Annotated[bool | None, Auto] = False
    """The probe competes as the checkpoint of step 0, so fine-tuning never ends below it on
    validation. `auto` does so wherever pretrained weights are fine-tuned from a probe."""
    balance_classes: Annotated[bool | None, Auto] = False
    """Draw each class equally often, and choose by balanced accuracy: the checkpoint, and the trial
    where the objective is `val_acc`. `auto` does so where the sources' largest class is at least
    three times their smallest."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The dropout rate on the features before the classifier."""
    epochs: Count | None = None
    """The length of a run, in passes over the training images."""
    steps: Annotated[Whole, Field(ge=0)] | None = None
    """The length of a run in steps. Setting `epochs` or `steps` replaces the other. With 0 and
    `head_init: probe`, the probe is the model."""
    batch_size: Annotated[Whole, Field(ge=2, le=MAX_BATCH)] = 32
    """Images per batch, not counting their views."""
    batching: Annotated[Literal["pooled", "per_domain"], AnyCase] = "pooled"
    """`pooled`: one batch from all sources together. `per_domain`: `batch_size` images of each
    source per step."""
    optimizer: Annotated[Literal["sgd", "adam", "adamw"], AnyCase] = "sgd"
    """`sgd`, `adam` or `adamw`."""
    lr: Positive = 0.001
    """The learning rate at the start."""
    head_lr: Annotated[Positive | None, Auto] = None
    """The classifier's learning rate. `auto` is `train.lr`."""
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    """The momentum of `sgd`."""
    weight_decay: Annotated[float, Field(ge=0)] = 5e-4
    """The optimiser's weight decay, which `adamw` decouples from the gradient."""
    schedule: Annotated[Literal["cosine", "cosine_by_epoch", "step", "constant"], AnyCase] = (
        "cosine"
    )
    """`cosine` down to 0, `cosine_by_epoch` (the same, held through each epoch), `step` (× 0.1
    every 20 epochs) or `constant`."""
    augment: Annotated[Literal["none", "translate", "flip", "standard", "domainbed"], AnyCase] = (
        "standard"
    )
    """`none`; `translate`; `flip` (translate, flip); `standard` (translate, flip, colour jitter,
    grey); `domainbed` (resized crop, flip, colour jitter, grey)."""
    freeze_bn: Annotated[bool | None, Auto] = None
    """Keep batch normalisation's statistics fixed. `auto` does so with `keep_probe`, since moving
    them spoils a probe, and for `ccm` and `fagt-ccm` on pretrained weights, since each of their
    batches holds one domain."""
    view_passes: Annotated[Literal["joint", "separate"], AnyCase] = "joint"
    """An image and its views go through the network in one `joint` batch, or in `separate` ones. It
    matters under batch normalisation."""
    average: bool = False
    """Predict with a moving average of the weights, under any method."""
    eval_every: Annotated[Count | None, Auto] = None
    """Steps between validations. `auto` is an epoch, or a tenth of `steps`."""
    checkpoint: Annotated[Literal["best", "last"], AnyCase] = "best"
    """`best` by accuracy on the sources' validation split, or `last`."""
    precision: Annotated[Literal["mixed", "float32", "bfloat16", "float16"], AnyCase] = "mixed"
    """`mixed` (half precision on an NVIDIA GPU, else float32), `float32`, `bfloat16` or
    `float16`."""
    compile: bool = False
    """Apply `torch.compile` to the backbone. It needs a C++ compiler and Python's headers."""

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if self.epochs and self.steps is not None:
            raise ValueError("give `epochs` or `steps`, not both")
        return self

    @property
    def shares_start(self) -> bool:
        """Runs of all seeds start from the same weights."""
        return self.head_init != "random" and (self.frozen or self.weights != "none")


# A cached result depends on every key of `train` that it does not declare irrelevant. These keys
# only steer the training loop, so nothing that is computed before the first step depends on them.
LOOP_KEYS = frozenset(
    {"epochs", "steps", "batch_size", "batching", "eval_every", "checkpoint", "keep_probe"}
    | {"optimizer", "lr", "head_lr", "momentum", "weight_decay", "schedule"}
    | {"dropout", "view_passes", "average"}
)
# These keys change neither a backbone's starting weights nor the features that those give.
NOT_OF_THE_BACKBONE = LOOP_KEYS | {
    *("neck", "centre", "head_init", "balance_classes", "augment", "freeze_bn", "compile")
}


class ArmResources(Section):
    """The keys of `resources` that an arm may set for itself."""

    cpus_per_run: Cores = None
    gpus_per_run: Gpus = None


class BackboneSpec(TrainSpec):
    """An entry of `backbones`: a backbone's name, or any keys of `train` and these."""

    image_size: Side | None = None
    """The side of this backbone's images; by default `data.image_size`."""
    label: Name | None = None
    """What follows the `@` in its arms' labels. By default `dinov2-small-frozen-112` and so on."""
    resources: ArmResources = ArmResources()
    """`cpus_per_run` and `gpus_per_run` for this backbone's arms, over the spec's."""

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, typed: Any) -> Any:
        return {"backbone": typed} if isinstance(typed, str) else typed


class StyleSpec(Section):
    """`style`: the AdaIN model of `fast`, `fagt` and `fagt-ccm`.

    Other methods ignore this section, except for `style.reuse` on a frozen backbone.
    """

    encoder: Annotated[Literal["vgg19", "resnet18", "tiny"], AnyCase] = "vgg19"
    """`vgg19`, `resnet18` (its first stage) or `tiny` (needs no download)."""
    encoder_weights: Name | None = None
    """A file, such as `vgg_normalised.pth`, or a timm tag. By default ImageNet weights are
    downloaded."""
    decoder: Name | None = None
    """A decoder file to start from. One that has seen a held-out domain is refused."""
    trained_on: Annotated[list[Name] | None, OneOrMore] = None
    """The domains of this data that `style.decoder` has seen, where its file does not say."""
    steps: Annotated[Whole, Field(ge=0)] = 20_000
    """Steps of decoder training, on each target's sources. 0 uses `style.decoder` as it is."""
    batch_size: Annotated[Count, Field(le=MAX_BATCH)] = 8
    """The batch size of decoder training."""
    lr: Annotated[Positive | None, Auto] = None
    """The learning rate of decoder training. `auto` is 1e-4 for `vgg19`, 2e-3 for `resnet18` and
    1e-2 for `tiny`."""
    size: Side | None = None
    """The side at which images are stylised; by default `data.image_size`."""
    reuse: Annotated[Whole, Field(ge=0, le=MAX_REUSE)] = 0
    """Render this many views per training image and source once, and share them between runs. An
    approximation; 0 renders fresh views at every step. On a frozen backbone it sizes the bank,
    Fourier views included."""
    alphas: Annotated[tuple[Share, ...], OneOrMore] = (0.25, 0.5, 0.75, 1.0)
    """The values of α at which a frozen backbone's bank keeps AdaIN views."""


class Settings(Section):
    """What a method's long form, or one of its targets, may override."""

    train: TrainSpec = TrainSpec()
    """Keys of `train`, for this method alone."""
    style: StyleSpec = StyleSpec()
    """Keys of `style`, for this method alone."""
    space: dict[str, Any] | None = None
    """What to search: for each parameter a range, a list of choices or one fixed value."""


class MethodSpec(Settings):
    """An entry of `methods`, in its long form.

    A layer that changes `train.backbone` drops the `train.weights` of the layers before it.
    """

    name: Name
    """The method's name, or in Python its class. With `file`, the default is the file's name."""
    label: Name | None = None
    """The `method` column of the results; by default `name`. To list a method twice, give one of
    them a label."""
    file: Name | None = None
    """The Python file of your own method. Loading the spec runs this file."""
    image_size: Side | None = None
    """The side of this method's images; by default `data.image_size`."""
    recipe: Name | None = None
    """A recipe for this method alone. It takes the place of the spec's `train` and `style`."""
    resources: ArmResources = ArmResources()
    """`cpus_per_run` and `gpus_per_run` for this method, over its backbone's and the spec's."""
    per_target: dict[str, Settings] = Field(default_factory=dict)
    """For each target named, its own `train`, `style` and `space`. The entry `none` is for
    `targets: none`."""

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, typed: Any) -> Any:
        if isinstance(typed, str):
            typed = {"name": typed}
        if isinstance(typed, dict):
            if str(typed.get("name")).endswith(".py") and not typed.get("file"):
                typed = typed | {"file": typed["name"], "name": None}
            if isinstance(typed.get("file"), str) and not typed.get("name"):
                typed = typed | {"name": Path(typed["file"]).stem}
        return typed


class SearchSpec(Section):
    """`search`: the budget, and how trials are proposed and judged."""

    trials: Annotated[Count, Field(le=MAX_TRIALS)] = 20
    """Configurations per method and target; fewer if the space has fewer."""
    seeds: Annotated[Count, Field(le=MAX_SEEDS)] = 10
    """Runs per trial, on seeds 0, 1, …. A trial's score is their mean."""
    sampler: Annotated[Literal["tpe", "gp", "random", "grid"], AnyCase] = "tpe"
    """`tpe`, `gp`, `random` or `grid`. A grid is visited in a seeded order, for at most `trials`
    points."""
    seed: Annotated[Whole, Field(ge=0)] = 0
    """Seeds the sampler."""
    objective: Annotated[Objective, AnyCase] = "val_acc"
    """On the sources' validation split: `val_acc`, `val_loss`, `val_shifted` (accuracy under fixed
    corruptions), `val_worst` (the worst source's accuracy) or `val_balanced` (the mean over
    classes). `lodo` or `lodo_balanced`: accuracy or balanced accuracy on each source when it too is
    left out; then only the winner is trained on all sources and scored on the target."""
    lodo: bool = False
    """Give every trial both kinds of run, on all sources and with each left out, so that tables can
    select by any rule."""
    racing: bool = False
    """Stop a losing trial before all its seeds have run."""
    early_stopping: bool = False
    """Stop a trial in the middle of its first run, if its validation accuracy there is hopeless."""
    across: bool = False
    """The arms of a target compete: backbones are weeded out on a sample, trials race, and arms
    that trail get fewer. The table gains the row `best`, whose model is always saved."""
    cautious: bool = False
    """A trial replaces trial 0 only if it leads by more than the standard error of its score's
    images. Ties go to the lower validation loss."""
    confirm_seeds: Annotated[Whole, Field(ge=0, le=MAX_SEEDS)] = 0
    """Rerun each winner on this many fresh seeds, from 1,000,000 up."""
    combine: Annotated[tuple[Annotated[Way, AnyCase], ...], NoneOrMore] = ()
    """`ensemble`, `soup` or both, of each winner's confirmation runs."""
    save_models: bool = False
    """Train each winner's seed 0 again and keep the model, for `raydg predict`."""
    refit: bool = False
    """Those models train on the validation images too. It needs `train.checkpoint: last`."""
    max_hours: Positive | None = None
    """The time of the whole command, of which enough is kept for open trials, confirmation seeds
    and models. However short it is, each study gets one trial, or with `across` each target does.
    The same command carries on for as long again."""

    @property
    def runs_folds(self) -> bool:
        return self.lodo or self.objective.startswith("lodo")

    @property
    def may_skip_runs(self) -> bool:
        """Whether the budget is only an upper bound on the runs."""
        return bool(self.racing or self.early_stopping or self.across or self.max_hours)

    @property
    def runs_only_folds(self) -> bool:
        """A trial is judged by its folds alone, and only the winner trains on all sources."""
        return self.objective.startswith("lodo") and not self.lodo


class ResourceSpec(Section):
    """`resources`: what a run gets, and how many run at a time."""

    # None stands for `auto`, except in the keys of minutes, where it means never.
    max_concurrent: Annotated[Count | None, Auto] = None
    """The most runs at a time. `auto` is as many as fit."""
    cpus_per_run: Cores = None
    """Cores, and so threads, of a run. `auto` is up to 8 beside a GPU; otherwise 1, or what
    `max_concurrent` leaves room for, unless the network is small."""
    gpus_per_run: Gpus = None
    """From 0 to 1. `auto` is a whole GPU, but up to four runs share one where the arm uses
    `convnet` or is frozen, and has no `vgg19` encoder. They then share its memory, with no limit on
    each. 0 trains on the CPUs of all nodes."""
    retries: Annotated[Whole, Field(ge=0, le=MAX_RETRIES)] = 3
    """How often a run is tried again after its worker or node is lost, counted from its latest
    saved state."""
    view_cache_gb: Positive = 50.0
    """The disk space that reused views may take on each node."""
    max_run_minutes: Positive | None = None
    """A search ends a run that takes longer, as a failed row. Fetching its inputs and training a
    decoder do not count."""
    checkpoint_minutes: Positive | None = 10.0
    """How often a run saves its whole state, from which it resumes if it is interrupted. `null`
    saves none."""
    recompute: Annotated[bool | None, Auto] = None
    """Trade time for memory, with the same gradients: `true`, `false`, or `auto` for runs that do
    not fit their GPU otherwise."""


class Spec(Settings):
    """One search, as its user describes it."""

    name: Name | None = None
    """A name for the search."""
    data: DataSpec
    recipe: Name | None = None
    """A named protocol. With `train.frozen` the default is `general-frozen`, and otherwise with
    `train.backbone: convnet` it is `general-convnet`."""
    methods: Annotated[list[MethodSpec], OneOrMore, Field(min_length=1)]
    """One method or a list: each a built-in name, a `.py` file of your own, or the long form. In
    Python, a class can stand wherever a method's name can."""
    backbones: Annotated[Annotated[list[BackboneSpec], Field(min_length=1)] | None, OneOrMore] = (
        None
    )
    """Each method on each of these is an arm, labelled `METHOD@BACKBONE`. An entry is a name, or
    keys of `train` with any of `image_size`, `resources` and a `label` for BACKBONE. A method that
    names a backbone of its own stays on that."""
    sources: Annotated[Names | None, OneOrMore] = None
    """Train on these domains alone."""
    targets: Annotated[Names | None, AllOrSome] = None
    """The domains to hold out: `all`, one name, a list, or `none`."""
    search: SearchSpec = SearchSpec()
    resources: ResourceSpec = ResourceSpec()

    def resources_of(self, arm: str) -> ResourceSpec:
        """`resources` with what the method of this label sets for itself."""
        own = next(method.resources for method in self.methods if method.label == arm)
        return self.resources.model_copy(update=own.explicit_values())
