"""A transformers model's tensors, under the names that its checkpoints have.

The library renames its modules between releases, and goes on reading its checkpoints. So a saved
model holds the names that `save_pretrained` would write, and each release converts them.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from torch import nn

from raydg.models.checkpoint import State
from raydg.models.pooled import Pooled


def stored_state(module: nn.Module) -> State:
    """The state dict of a module with any number of transformers backbones in it."""
    return _converted(module, module.state_dict(), _to_checkpoint)


def todays_state(module: nn.Module, stored: State) -> State:
    """Rename what `stored_state` gave under any release, for `module.load_state_dict`."""
    return _converted(module, stored, _from_checkpoint)


def _converted(module: nn.Module, state: State, convert: Callable[[Any, State], State]) -> State:
    state = dict(state)
    for place, backbone in module.named_modules(remove_duplicate=False):
        if isinstance(backbone, Pooled):
            prefix = f"{place}.model.".lstrip(".")
            keys = [key for key in state if key.startswith(prefix)]
            own = {key.removeprefix(prefix): state.pop(key) for key in keys}
            state |= {prefix + key: one for key, one in convert(backbone.model, own).items()}
    return state


def _to_checkpoint(model: Any, state: State) -> State:
    from transformers.core_model_loading import revert_weight_conversion

    return revert_weight_conversion(model, state)


def _from_checkpoint(model: Any, state: State) -> State:
    """`from_pretrained` converts alike, but would drop what a method has added to the backbone."""
    from transformers import core_model_loading as loading
    from transformers.conversion_mapping import get_model_conversion_mapping

    rules = get_model_conversion_mapping(model, add_legacy=False)
    renamings = [rule for rule in rules if isinstance(rule, loading.WeightRenaming)]
    converters = [rule for rule in rules if isinstance(rule, loading.WeightConverter)]
    converter_of = {pattern: rule for rule in converters for pattern in rule.source_patterns}
    converted: State = {}
    splits_and_joins: dict[str, Any] = {}
    for key in sorted(state, key=loading.dot_natural_key):
        name, pattern = loading.rename_source_key(key, renamings, converters)
        if pattern is None:
            converted[name] = state[key]
        else:
            converter = splits_and_joins.setdefault(name, deepcopy(converter_of[pattern]))
            converter.add_tensor(name, key, pattern, state[key])
    for name, converter in splits_and_joins.items():
        for key, made in converter.convert(name, model=model, config=model.config).items():
            converted[key] = made[0] if isinstance(made, list) else made
    return converted
