"""The methods as they are usually written: the baseline for speed, and for exactness in tests."""

import random
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import Dataset
from torchvision import transforms

from raydg.methods.parts.causal_head import MLP, CausalHead, contrastive_loss
from raydg.models.network import Network
from raydg.style.adain import AdaIN


class ImageFiles(Dataset):
    """An augmented image, and the style images that it needs, each read through PIL."""

    def __init__(self, paths: Sequence[Path], size: int, augment: str, styles: int) -> None:
        self.paths, self.styles = paths, styles
        resize = transforms.Resize((size, size))
        moved = [transforms.Resize((round(size * 1.125),) * 2), transforms.RandomCrop(size)]
        steps = [resize, transforms.RandomApply(moved)] if augment != "none" else [resize]
        if augment == "standard":
            jitter = transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8)
            steps += [transforms.RandomHorizontalFlip(), jitter, transforms.RandomGrayscale(0.2)]
        self.augmented = transforms.Compose([*steps, transforms.ToTensor()])
        self.unchanged = transforms.Compose([resize, transforms.ToTensor()])

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Tensor, list[Tensor]]:
        paths = [self.paths[index], *random.choices(self.paths, k=self.styles)]
        image, *styles = (Image.open(path).convert("RGB") for path in paths)
        return self.augmented(image), [self.unchanged(style) for style in styles]


def fourier_view(content: Tensor, style: Tensor, lam: Tensor) -> Tensor:
    own, other, lam = torch.fft.fft2(content), torch.fft.fft2(style), lam.view(-1, 1, 1, 1)
    return torch.fft.ifft2(torch.polar((1 - lam) * own.abs() + lam * other.abs(), own.angle())).real


def adain_view(model: AdaIN, content: Tensor, style: Tensor, alpha: float) -> Tensor:
    def resized(images: Tensor, size: int) -> Tensor:
        return F.interpolate(images, size, mode="bilinear", antialias=size < images.shape[-1])

    def moments(features: Tensor) -> tuple[Tensor, Tensor]:
        variance, mean = torch.var_mean(features, dim=(2, 3), keepdim=True)
        return mean, (variance + 1e-5).sqrt()

    side = content.shape[-1]
    z, z_style = (model.encoder(resized(x, model.size or side)) for x in (content, style))
    (mean, std), (style_mean, style_std) = moments(z), moments(z_style)
    restyled = (z - mean) / std * style_std + style_mean
    return resized(model.decoder(alpha * restyled + (1 - alpha) * z), side)


def front_door(network: Network, images: Tensor, views: Sequence[Tensor], beta: float) -> Tensor:
    """Log-probabilities, with one pass per view."""

    def probabilities(x: Tensor) -> Tensor:
        features = network.backbone((x - network.normalise.mean) / network.normalise.std)
        return network.classifier(features).softmax(dim=1)

    of_image, of_views = probabilities(images), [probabilities(view) for view in views]
    return (beta * of_image + (1 - beta) * torch.stack(of_views).mean(dim=0)).log()


def ccm_losses(
    head: CausalHead, features: Tensor, labels: Tensor, classifier: nn.Linear
) -> dict[str, Tensor]:
    """As `CausalHead.losses`, with the queue × batch × width tensors built in full."""

    def mlp(layers: MLP, x: Tensor) -> Tensor:
        hidden = F.batch_norm(layers.first(x), None, None, layers.gain, layers.shift, training=True)
        return layers.second(hidden.relu())

    z, x = mlp(head.h, head.queue), mlp(head.h, features)
    pairs = torch.cat(torch.broadcast_tensors(z[:, None], x[None]), dim=2)
    p_y = classifier(mlp(head.g, pairs.flatten(0, 1))).softmax(dim=1).unflatten(0, pairs.shape[:2])
    to_queue = head.similarity(features, head.queue)
    p_x = head.similarity(features, F.normalize(features)).sum(dim=1).softmax(dim=0)
    do_x = torch.einsum("nz,x,zxc->nc", to_queue.softmax(dim=1), p_x, p_y)
    return {
        "l_learn": F.nll_loss(do_x.log(), labels),
        "l_cs": contrastive_loss(to_queue, labels, head.queue_labels),
    }
