"""What a method declares, and how the built-in methods in `raydg/methods/` are found."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from types import ModuleType
from typing import Any, NamedTuple, get_args

from raydg.errors import InputError
from raydg.spec.limits import MAX_BATCH
from raydg.spec.recipes import RECIPES
from raydg.spec.schema import TrainSpec
from raydg.spec.space import Param, Params, Value


class Protocol(NamedTuple):
    """What a method's defaults may depend on."""

    train: TrainSpec
    image_size: int
    sources: int


@dataclass(frozen=True)
class Declaration:
    """A method's hyperparameters, and what it needs from a run."""

    params: dict[str, Param] = field(default_factory=dict)
    """The method's hyperparameters: a `Param` for each name."""
    adain: bool = False
    """The method needs an AdaIN model trained on the sources, and finds it in `setup.adain`."""
    averages: bool = False
    """The method predicts with a moving average, `self.average`, whatever `train.average` says."""
    single_domain_batches: bool = False
    """Each training batch holds images of one source only."""
    by_recipe: Mapping[str, Params] = field(default_factory=dict)
    """For a built-in method, the parameters' defaults that differ under a recipe, by its name. A
    logarithmic `search` range moves by the same factor as its default."""
    derived: Callable[[Protocol], Params] | None = None
    """For a built-in method, a function that computes defaults from the `train` section, the image
    size and the number of sources."""
    front_door: bool = False
    """On a frozen backbone the method needs the cached features of restyled views: AdaIN views if
    it declares `alpha`, and Fourier views if it declares `eta`."""
    cannot_freeze: str = ""
    """If the method cannot run on a frozen backbone, the reason that the error gives."""
    min_sources: int = 1
    """The fewest source domains that the method works with. A study with fewer is refused."""
    balanced_batches: bool = False
    """Each batch holds equally many images of each source, in their order, so `.chunk` splits it.
    Under `train.batching: pooled` each gives `batch_size // sources`, which must be at least 2."""
    predicts_from_batch: bool = False
    """A prediction depends on the other images of its batch, which are of one domain."""
    family: str = ""
    """The heading under which the reference lists a built-in method."""
    reference: str = ""
    """The authors, year and title of a built-in method's paper."""
    checked: str = ""
    """The code or equations that a built-in method was checked against."""

    def all_params(self, average: bool) -> dict[str, Param]:
        """The declared parameters and those that every method has. `average` is `train.average`."""
        common = ({"ema_momentum": EMA_MOMENTUM} if average or self.averages else {}) | TRAIN_PARAMS
        return self.params | {name: common[name] for name in common if name not in self.params}

    def under(self, recipe: str, began_with: Params) -> dict[str, Param]:
        """The parameters that `recipe` changes. `began_with` holds the defaults of a stored search,
        which take the place of the recipe's."""
        return {
            name: self.params[name].moved_to(began_with.get(name, default))
            for name, default in self.by_recipe.get(recipe, {}).items()
        }


def under_general(**defaults: Value) -> dict[str, Params]:
    """A value for `by_recipe` that sets these defaults under the general recipes alone."""
    return {name: dict(defaults) for name in RECIPES if name.startswith("general")}


# Every method can search these keys of `train`.
TRAIN_PARAMS = {
    "lr": Param(0.001, low=0, open_low=True),
    "weight_decay": Param(0.0, low=0),
    "batch_size": Param(32, low=2, high=MAX_BATCH, costly=True),
}
# These keys of `train` become parameters only where a `space` names them.
OPTIONAL_TRAIN_PARAMS = {
    "augment": Param("standard", choices=get_args(TrainSpec.model_fields["augment"].annotation)),
    "optimizer": Param("sgd", choices=get_args(TrainSpec.model_fields["optimizer"].annotation)),
    "epochs": Param(1, low=1),
    "dropout": Param(0.0, low=0, high=1, open_high=True),
    "head_lr": Param(0.001, low=0, open_low=True),
}
EMA_MOMENTUM = Param(0.999, low=0, high=1, open_high=True, meaning="The moving average's momentum")


METHOD_VARIABLE = "__method__"
"""A file that raydg wrote from a class may hold its base classes too. This names the method."""


def method_in(module: ModuleType) -> Any:
    """The one method that a file defines, or else `multiview` with the file's kinds of view."""
    if METHOD_VARIABLE in vars(module):
        return vars(module)[METHOD_VARIABLE]
    classes = [
        defined
        for defined in vars(module).values()
        if isinstance(defined, type) and defined.__module__ == module.__name__
    ]
    methods = [one for one in classes if isinstance(vars(one).get("declares"), Declaration)]
    kinds = [one for one in classes if hasattr(one, "redraw")]
    if kinds and not methods:
        return built_in_class("multiview").with_kinds(kinds)
    if len(methods) != 1:
        raise InputError(
            f"{module.__file__} must define one Method subclass with "
            f"`declares = Declaration(...)`; it defines {len(methods)}. A file of `ViewKind` "
            "subclasses needs none."
        )
    return methods[0]


def built_in_name(method: type) -> str | None:
    """The name of a built-in method's class in a spec, or None for any other class."""
    name = method.__module__.removeprefix("raydg.methods.").replace("_", "-")
    return name if name in BUILT_IN and built_in_class(name) is method else None


def built_in_class(name: str) -> Any:
    """Import a built-in method. That happens only on demand, since its file imports torch."""
    return method_in(import_module(f"raydg.methods.{name.replace('-', '_')}"))


class _BuiltIn(Mapping[str, Declaration]):
    """The built-in methods' declarations by name. Listing the names imports nothing."""

    def __init__(self) -> None:
        files = iter_modules([str(Path(__file__).parents[1] / "methods")])
        self._names = sorted(file.name.replace("_", "-") for file in files if not file.ispkg)

    def __getitem__(self, name: str) -> Declaration:
        if name not in self._names:
            raise KeyError(name)
        return built_in_class(name).declares

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


BUILT_IN: Mapping[str, Declaration] = _BuiltIn()
PUBLISHED_ONLY = ("mmd-aae", "l2a-ot", "cicf")
"""The methods in the papers' tables that raydg does not implement."""
