"""Training the AdaIN decoder on one run's sources."""

import torch

from raydg.cache import cached
from raydg.data.cache.usable import usable_data
from raydg.data.feed.images import ImageSet, generator_for
from raydg.data.feed.splits import Splits
from raydg.spec.run import DecoderConfig, DecoderKey
from raydg.spec.schema import StyleSpec
from raydg.style.adain import AdaIN, Provenance
from raydg.style.files import adain_bytes, cached_adain
from raydg.training.loop import Diverged
from raydg.training.runtime.device import claim_device, device_name, place


def trained_decoder(config: DecoderConfig, device: torch.device | None = None) -> str:
    """Train the decoder unless this node's cache has it, and return its fingerprint."""
    start = str(config.fingerprints.decoder)
    if not config.style.steps:
        return start
    device = claim_device(config.threads, device)

    def trained() -> list[bytes]:
        model = cached_adain(start, config.style.size)
        place(model, device)
        splits = Splits(usable_data(config.reading), config.reading.data, config.sources, 0, device)
        fit_decoder(model, splits.train(), config.style)
        seen = sorted({*model.provenance.trained_on, *config.sources})
        model.provenance = Provenance(encoder=model.provenance.encoder, trained_on=seen)
        return [adain_bytes(model)]

    arithmetic = f"{torch.__version__} {device_name(device)} {config.threads}"
    return cached(DecoderKey(config, arithmetic), trained)


def fit_decoder(model: AdaIN, train: ImageSet, style: StyleSpec) -> None:
    generator = generator_for("decoder")
    optimizer = torch.optim.Adam(model.decoder.parameters(), style.lr or model.architecture.lr)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, style.steps)
    for _ in range(style.steps):
        content, styles = torch.randint(len(train), (2, style.batch_size), generator=generator)
        optimizer.zero_grad()
        loss = model.loss(train.take(content), train.take(styles))
        loss.backward()
        optimizer.step()
        schedule.step()
    if not all(parameter.isfinite().all() for parameter in model.decoder.parameters()):
        raise Diverged("the decoder's weights are not finite; lower style.lr")
