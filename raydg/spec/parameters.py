"""Each method's hyperparameters, and the values that a spec gives them.

With no `space` at all, each method searches its default ranges. If any has such ranges, all also
search `lr`, from a fifth of `train.lr` to three times it. Once a `space` applies to a study, only
what is written is searched, and layers merge by parameter. A study searches only the keys that its
method uses. Of `train`, those can be `lr`, `weight_decay`, `batch_size`, `augment`, `epochs`,
`optimizer`, `dropout` and `head_lr`. The `grid` sampler needs a list or a `step` for each parameter
that is not a whole number.
"""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from raydg.errors import suggest
from raydg.spec.document import KeyPath, SpecError, blaming
from raydg.spec.methods import (
    BUILT_IN,
    EMA_MOMENTUM,
    OPTIONAL_TRAIN_PARAMS,
    TRAIN_PARAMS,
    Declaration,
)
from raydg.spec.plugin import method_class
from raydg.spec.schema import MethodSpec, Settings, Spec
from raydg.spec.space import Param, Range, Space

log = logging.getLogger(__name__)


def declaration_of(algorithm: str, file: str | Path | None) -> Declaration:
    return method_class(algorithm, file).declares


def optional_train_params(spec: Spec) -> dict[str, Param]:
    """The optional keys of `train`, without those whose name a listed method declares itself."""
    taken = {name for m in spec.methods for name in declaration_of(m.name, m.file).params}
    return {name: param for name, param in OPTIONAL_TRAIN_PARAMS.items() if name not in taken}


def _spaces(spec: Spec) -> Iterator[tuple[KeyPath, Settings, list[MethodSpec]]]:
    """Each place that can hold a `space`, with the methods that it applies to."""
    yield ("space",), spec, spec.methods
    for i, method in enumerate(spec.methods):
        yield ("methods", i, "space"), method, [method]
        for target, settings in method.per_target.items():
            yield ("methods", i, "per_target", target, "space"), settings, [method]


def check_spaces(spec: Spec) -> None:
    """Check every `space`, and replace its text by typed values."""
    known = {"ema_momentum": EMA_MOMENTUM} | TRAIN_PARAMS
    for i, method in enumerate(spec.methods):
        with blaming("methods", i):
            known = declaration_of(method.name, method.file).params | known
    optional = optional_train_params(spec)
    known |= optional
    for key, settings, methods in _spaces(spec):
        used = [optional | _params_of(spec, method) for method in methods]
        space = settings.space or {}
        for name, typed in space.items():
            if name not in known:  # The parameter may belong to a method that is not listed.
                known = {k: p for one in BUILT_IN.values() for k, p in one.params.items()} | known
            if name not in known:
                raise SpecError((*key, name), f"unknown hyperparameter. {suggest(name, known)}")
            users = [params[name] for params in used if name in params]
            if not users:
                log.warning("%s.%s: no listed method uses it.", ".".join(map(str, key)), name)
            with blaming(*key, name):
                dimensions = [param.dimension(typed) for param in users or [known[name]]]
            space[name] = _plain(dimensions[0])


def _params_of(spec: Spec, method: MethodSpec) -> dict[str, Param]:
    averages = any(layer.train.average for layer in [spec, method, *method.per_target.values()])
    return declaration_of(method.name, method.file).all_params(averages)


def _plain(dimension: Any) -> Any:
    """A range or a list of choices, as a spec writes it."""
    if isinstance(dimension, Range):
        return dimension.model_dump(exclude_defaults=True)
    return dimension if len(dimension) > 1 else dimension[0]


def layered_space(params: dict[str, Param], layers: Sequence[Settings]) -> Space:
    """Merge the layers' spaces, later over earlier. If none has one, use the default ranges."""
    if all(layer.space is None for layer in layers):
        typed = {name: _plain(param.search) for name, param in params.items() if param.search}
    else:
        typed = {name: value for layer in layers for name, value in (layer.space or {}).items()}
    return {name: param.dimension(typed[name]) for name, param in params.items() if name in typed}
