"""Every built-in method, from its own file."""

import inspect
import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

from raydg.analysis.grouping import grouped
from raydg.spec.methods import BUILT_IN, TRAIN_PARAMS, built_in_class
from raydg.spec.space import Dimension, Param, Range

COSTS = Path(__file__).parents[2] / "benchmarks" / "method_costs.json"
INTRO = """\
Every method can also search `lr`, `weight_decay` and `batch_size`, whose defaults are those of
`train`, and under `train.average` also `ema_momentum`. [Methods](methods.md) has the equations of
the front-door methods and CCM.

Cost is the arithmetic of training steps as a multiple of ERM's, with default parameters, ResNet-18
at 224 px and three sources. `python -m benchmarks.method_costs` counts it. It leaves out validation
and what is prepared once, such as a decoder. "Frozen" says whether a method runs on a
[frozen backbone](search.md#write-a-spec), and † marks one that predicts from a batch of the
target's images.

| Method | Family | Reference | Cost | Frozen | How it was checked |
|---|---|---|--:|---|---|"""


def page() -> str:
    sections = (line for name in BUILT_IN for line in _section(name))
    return "\n".join([INTRO, *_overview(), "", *sections])


def _overview() -> Iterator[str]:
    costs = json.loads(COSTS.read_text(encoding="utf-8"))
    for name in sorted(BUILT_IN, key=lambda name: (name != "erm", BUILT_IN[name].family)):
        declared = BUILT_IN[name]
        link = f"[`{name}`](#{name}){' †' if declared.predicts_from_batch else ''}"
        cost, frozen = str(costs.get(name, "")), "no" if declared.cannot_freeze else "yes"
        cells = [link, declared.family, declared.reference, cost, frozen, declared.checked]
        yield f"| {' | '.join(cells)} |"


def _section(name: str) -> Iterator[str]:
    declared = BUILT_IN[name]

    def changes(recipe: str) -> str:
        return _and(
            f"`{key}` is `{str(param.default).lower()}`"
            + ("" if param.search == params[key].search else f" (searched: {_range(param.search)})")
            for key, param in declared.under(recipe, {}).items()
        )

    yield f"## {name}\n\n{inspect.getdoc(inspect.getmodule(built_in_class(name)))}\n"
    params = {
        key: p for key, p in declared.all_params(average=False).items() if key not in TRAIN_PARAMS
    }
    if params:
        yield "| Parameter | Default | Legal | Searched by default | Meaning |"
        yield "|---|---|---|---|---|"
        for key, param in params.items():
            default = str(param.default).lower()
            cells = [f"`{key}`", f"`{default}`", _legal(param), _range(param.search), param.meaning]
            yield f"| {' | '.join(cells)} |"
        yield ""
    for changed, recipes in grouped(declared.by_recipe, changes).items():
        yield f"Under {_and(f'`{recipe}`' for recipe in recipes)}, {changed}.\n"
    if declared.derived:
        yield f"{inspect.getdoc(declared.derived)}\n"


def _and(parts: Iterable[str]) -> str:
    *first, last = parts
    return f"{', '.join(first)} and {last}" if first else last


def _legal(param: Param) -> str:
    if isinstance(param.default, bool | str):
        return " ".join(f"`{choice}`" for choice in param.choices or ["true", "false"])
    right = ")" if param.open_high or math.isinf(param.high) else "]"
    return f"{'(' if param.open_low else '['}{param.low:,}, {param.high:,}{right}".replace(
        "inf", "∞"
    )


def _range(search: Dimension | None) -> str:
    if not isinstance(search, Range):
        return f"`{search}`" if search else ""
    keys = search.model_dump(exclude_defaults=True).items()
    return "`{" + ", ".join(f"{key}: {str(value).lower()}" for key, value in keys) + "}`"
