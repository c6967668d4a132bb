"""The same exposure and colour balance for every image."""

from torch import Tensor

from raydg.models.network import IMAGENET
from raydg.style.views import ViewKind

_LEAST_DEVIATION = 0.01  # A blank channel would otherwise become magnified noise.


class Levels(ViewKind):
    """Each channel is moved to ImageNet's mean and deviation."""

    is_random = False

    def redraw(self, images: Tensor, draws: Tensor) -> Tensor:
        mean, deviation = images.new_tensor(IMAGENET)[:, :, None, None]
        centred = images - images.mean(dim=(2, 3), keepdim=True)
        own = centred.square().mean(dim=(2, 3), keepdim=True).sqrt().clamp_min(_LEAST_DEVIATION)
        return (mean + deviation * centred / own).clamp(0, 1)
