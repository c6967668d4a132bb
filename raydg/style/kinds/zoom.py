"""A higher magnification."""

from torch import Tensor

from raydg.data.feed.augment import crop
from raydg.style.views import ViewKind


class Zoom(ViewKind):
    """The central 4/7 of each side."""

    is_random = False

    def redraw(self, images: Tensor, draws: Tensor) -> Tensor:
        return crop(images, images.new_tensor([4 / 7, 4 / 7, 0, 0]).expand(images.shape[0], 4))
