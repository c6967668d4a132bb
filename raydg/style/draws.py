"""Drawing the style images that a content image gets."""

import torch
from torch import Generator, Tensor, nn

from raydg.data.feed.augment import Policy, draw_augmentation
from raydg.data.feed.images import ImageSet, to_bytes
from raydg.spec.limits import MAX_K

HASHES = 1021  # A prime spreads the images' hashes evenly.


def draw_sources(sizes: Tensor, n: int, k: int, sampling: str, generator: Generator) -> Tensor:
    """Draw the source domain of each style image, as [n, k]."""
    if sampling.endswith("random"):
        return torch.multinomial(sizes.float(), n * k, True, generator=generator).view(n, k)
    order = torch.rand(n, len(sizes), generator=generator).argsort(dim=1)
    return order[:, torch.arange(k) % len(sizes)]


def draw_within(train: ImageSet, sources: Tensor, generator: Generator) -> Tensor:
    """Draw a training image from each of `sources`."""
    draws = torch.randint(2**62, sources.shape, generator=generator)
    return train.starts[sources] + draws % train.sizes[sources]


def draw_styles(train: ImageSet, n: int, k: int, sampling: str, generator: Generator) -> Tensor:
    """Draw k style images for each of n images, as [k, n] places in the training set."""
    return draw_within(train, draw_sources(train.sizes, n, k, sampling, generator).T, generator)


def draw_style_batches(
    train: ImageSet, n: int, k: int, sampling: str, policy: Policy, generator: Generator
) -> Tensor:
    """Draw augmented style images, [k, n, 3, h, w], as the released code of Nguyen et al. does.

    Under domain-balanced sampling each of the k batches is of one source, in the sources' order.
    """
    if sampling.endswith("random"):
        index = draw_styles(train, n, k, sampling, generator)
    else:
        sources = draw_sources(train.sizes, 1, k, sampling, generator).sort().values
        index = draw_within(train, sources.T.expand(k, n), generator)
    styles = train.take(index.flatten())
    augment = draw_augmentation(policy, k * n, styles.shape[-1], generator, styles.device)
    return augment(styles).unflatten(0, (k, n))


def draw_slots(
    sizes: Tensor, n: int, k: int, sampling: str, per_source: int, generator: Generator
) -> Tensor:
    """Draw [k, n] places among an image's fixed views, of which each source has `per_source`."""
    sources = draw_sources(sizes, n, k, sampling, generator).T
    # The slots are successive, so that a source that is drawn again gives another view.
    slots = torch.randint(per_source, (n,), generator=generator)
    return sources * per_source + (slots + torch.arange(k)[:, None] // len(sizes)) % per_source


def pixel_hashes(images: Tensor) -> Tensor:
    """Return for each image a number below HASHES that depends on its pixels alone."""
    pixels = to_bytes(images).flatten(1).long()
    positions = torch.arange(1, pixels.shape[1] + 1, device=images.device)
    return (pixels * (positions * positions % 65_521)).sum(1) % HASHES


class InferenceDraws(nn.Module):
    """Prediction draws its styles from a pool of `per_source` training images of each source.

    A hash of an image's pixels picks a row of seeded draws, so that a prediction depends on nothing
    but the image, and a saved model needs only the pool. A larger K only adds to the draws.
    """

    styles: Tensor
    uniforms: Tensor

    def __init__(self, per_source: int, k: int) -> None:
        super().__init__()
        self.per_source = per_source
        self.register_buffer("styles", torch.zeros(HASHES, k, dtype=torch.long))
        self.register_buffer("uniforms", torch.zeros(HASHES, k))

    def draw(self, train: ImageSet, sampling: str, generator: Generator) -> Tensor:
        """Fill the table, and return the pool's places in the training set."""
        shape, k = (HASHES, MAX_K), self.styles.shape[1]
        sources = draw_sources(train.sizes, *shape, sampling, generator)
        within = torch.randint(self.per_source, shape, generator=generator)
        self.styles.copy_((sources * self.per_source + within)[:, :k])
        self.uniforms.copy_(torch.rand(shape, generator=generator)[:, :k])
        slots = torch.arange(self.per_source)
        pool = [
            start + torch.randperm(size, generator=generator)[slots % size]
            for start, size in zip(train.starts.tolist(), train.sizes.tolist(), strict=True)
        ]
        return torch.cat(pool)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return [k, n] places in the pool, and as many draws from U(0, 1)."""
        return self.of_hashes(pixel_hashes(images))

    def of_hashes(self, hashes: Tensor) -> tuple[Tensor, Tensor]:
        return self.styles[hashes].T, self.uniforms[hashes].T
