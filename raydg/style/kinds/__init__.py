"""One file per kind of view, named as the kind is."""

from raydg.style.kinds.adain import Adain
from raydg.style.kinds.blur import Blur
from raydg.style.kinds.camera import Camera
from raydg.style.kinds.colour import Colour
from raydg.style.kinds.crop import Crop
from raydg.style.kinds.fourier import Fourier
from raydg.style.kinds.levels import Levels
from raydg.style.kinds.zoom import Zoom
from raydg.style.views import Kind

_IN_ORDER = [Adain(), Fourier(), Camera(), Crop(), Colour(), Blur(), Zoom(), Levels()]
KINDS: dict[str, Kind] = {kind.name: kind for kind in _IN_ORDER}
