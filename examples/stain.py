"""A kind of view of your own. `methods: [erm, stain.py]` runs `multiview` with it."""

from raydg.methods import ViewKind


class Stain(ViewKind):
    """More or less of each dye: each channel's optical density is scaled by 0.6 to 1.4."""

    def redraw(self, images, draws):
        strength = 0.6 + 0.8 * draws[:, :3, None, None]
        return images.clamp_min(1 / 255) ** strength
