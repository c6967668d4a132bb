"""Another camera: framing, colour and focus at once."""

from torch import Tensor

from raydg.style.kinds.blur import Blur
from raydg.style.kinds.colour import Colour
from raydg.style.kinds.crop import Crop
from raydg.style.views import ViewKind


class Camera(ViewKind):
    """`crop`, then `colour`, and then `blur` half of the time."""

    def redraw(self, images: Tensor, draws: Tensor) -> Tensor:
        images = Crop().redraw(images, draws[:, :5])
        images = Colour().redraw(images, draws[:, 5:10])
        return Blur().redraw(images, draws[:, 10:11] * (draws[:, 11:12] < 0.5))
