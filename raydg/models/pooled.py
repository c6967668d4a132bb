"""One feature vector for each image, from a transformers vision model."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from raydg.errors import InputError


class Pooled(nn.Module):
    """Returns the model's own pooled output, or else its class token or its mean feature."""

    def __init__(self, model: Any, inner: Sequence[Any] = ()) -> None:
        """`model` hands its keyword arguments on to the `inner` models."""
        super().__init__()
        self.model = model
        self._accepted = {name for taker in (model, *inner) for name in _arguments(taker)}
        self._has_class_token = any("cls_token" in name for name in model.state_dict())

    def forward(self, images: Tensor) -> Tensor:
        output = self.model(**self._inputs(images), return_dict=True)
        if output.get("pooler_output") is not None:
            return output.pooler_output.flatten(1)
        hidden = output.get("last_hidden_state", output[0])
        if hidden.dim() == 2:  # A classifier without its last layer has pooled in its own way.
            return hidden
        if hidden.dim() == 4:
            return hidden.mean(dim=(2, 3))
        return hidden[:, 0] if self._has_class_token else hidden.mean(dim=1)

    def _inputs(self, images: Tensor) -> dict[str, Any]:
        if "spatial_shapes" in self._accepted:
            config = getattr(self.model.config, "vision_config", self.model.config)
            return _as_patches(images, config.patch_size)
        if "interpolate_pos_encoding" in self._accepted:
            return {"pixel_values": images, "interpolate_pos_encoding": True}
        return {"pixel_values": images}


def from_bare_model(model: Any) -> Pooled:
    model = getattr(model, "vision_model", model)  # Models like CLIP have a text half too.
    if "pixel_values" not in _arguments(model):
        raise InputError(f"A {model.config.model_type} model does not take images.")
    if hasattr(getattr(model, "pooler", None), "dense"):
        # The classifiers of models like ViT read the class token, so this layer is rarely trained.
        model.pooler = None
    return Pooled(model)


def from_classifier(model: Any) -> Pooled:
    """Without the layers that give its logits, a classifier returns what those layers read."""
    inner = [child for child in model.children() if hasattr(child, "from_pretrained")]
    of_inner = {module for part in inner for module in part.modules()}
    for name, module in list(model.named_modules()):
        is_own_linear = isinstance(module, nn.Linear) and module not in of_inner
        if is_own_linear and module.out_features == model.config.num_labels:
            model.set_submodule(name, nn.Identity())
    return Pooled(model, inner)


def _arguments(model: Any) -> list[str]:
    return list(inspect.signature(model.forward).parameters)


def _as_patches(images: Tensor, side: int) -> dict[str, Tensor]:
    """SigLIP 2's NaFlex takes each image as a row of patches, with the shape of their grid."""
    n, channels, height, width = images.shape
    rows, columns = height // side, width // side
    whole = images[:, :, : rows * side, : columns * side]
    grid = whole.reshape(n, channels, rows, side, columns, side).permute(0, 2, 4, 3, 5, 1)
    shape = torch.tensor([[rows, columns]], device=images.device)
    return {
        "pixel_values": grid.reshape(n, rows * columns, -1),
        "pixel_attention_mask": images.new_ones(n, rows * columns),
        "spatial_shapes": shape.expand(n, 2),
    }
