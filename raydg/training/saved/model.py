"""A saved model, opened for prediction."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from raydg.data.cache.decode import RgbImage, decode_image
from raydg.data.feed.images import CHUNK, shuffled_batches, to_float
from raydg.training.runtime.device import CPU, autocast, convolutions_in, place
from raydg.training.runtime.global_state import fresh_globals
from raydg.training.saved.card import NOT_WHOLE
from raydg.training.saved.file import read_model
from raydg.training.saved.loading import load_members
from raydg.training.saved.members import Answers, WeightedMean

log = logging.getLogger(__name__)
Key = TypeVar("Key")
# This is one image, decoded once for each of a model's inputs.
Pixels = list[RgbImage]

FROM_BATCH = (
    "This model's answer for an image depends on the other images. Give it many of one domain at "
    "once, of all classes."
)
NOT_ADAPTED = (
    "This model was trained with train.centre: domain and has not been adapted, so it subtracts "
    "its sources' mean and may do worse than it scored. Give it the site's own: "
    "raydg adapt MODEL PATH… --out FILE"
)


class SavedModel:
    """A model file, opened for prediction. It computes in float32, so all machines agree.

    Opening it and predicting leave the process's switches and random generators as they were.
    """

    @torch.random.fork_rng(devices=[])
    @fresh_globals()
    def __init__(self, path: Path, *method_files: Path, device: torch.device = CPU) -> None:
        file = read_model(path)
        self.card, self.device = file.card, device
        self.members = load_members(file, method_files)
        self.network = WeightedMean(self.members).eval()
        place(self.network, device)
        self._owes_warning = self.card.awaits_adapting
        if not self.card.whole:
            log.warning(NOT_WHOLE)
        if self.predicts_from_batch:
            log.warning(FROM_BATCH)

    @property
    def predicts_from_batch(self) -> bool:
        return any(member.method.predicts_from_batch for member in self.members)

    def decode(self, source: Path | bytes, keep_truncated: bool | None = None) -> Pixels:
        """Decode an image as each member's training images were."""
        changed = {} if keep_truncated is None else {"keep_truncated": keep_truncated}
        return [
            decode_image(source, size, decoding.model_copy(update=changed))
            for size, decoding in self.card.inputs
        ]

    def probabilities(self, paths: Iterable[Path]) -> Iterator[Tensor]:
        """Yield the probability of each class for each image file."""
        answers = self.classified((path, self.decode(path)) for path in paths)
        return (answer.probabilities for _, answer in answers)

    def classified(
        self, images: Iterator[tuple[Key, Pixels]], domain: Callable[[Key], str] = lambda _: ""
    ) -> Iterator[tuple[Key, Answers]]:
        """Yield each key with its image's answer. Few images are in memory at a time."""
        if self.predicts_from_batch:
            yield from self._classified_in_context(images, domain)
            return
        while chunk := list(islice(images, CHUNK)):
            keys, pixels = zip(*chunk, strict=True)
            rows = self._of_pixels([np.stack(batch) for batch in zip(*pixels, strict=True)])
            yield from zip(keys, rows, strict=True)

    def _classified_in_context(
        self, images: Iterator[tuple[Key, Pixels]], domain: Callable[[Key], str]
    ) -> Iterator[tuple[Key, Answers]]:
        """Classify shuffled batches of one domain, as a run is scored. The pixels wait on disk."""
        keys: list[Key] = []
        places_by_domain: dict[str, list[int]] = {}
        seed = next(m.card.config.seed for m in self.members if m.method.predicts_from_batch)
        # A record on disk is one image, with a field for each of the model's inputs.
        record = np.dtype([("", np.uint8, (size, size, 3)) for size, _ in self.card.inputs])
        with TemporaryFile() as spool:
            for key, pixels in images:
                places_by_domain.setdefault(domain(key), []).append(len(keys))
                keys.append(key)
                spool.writelines(image.tobytes() for image in pixels)
            if not keys:
                return
            spool.flush()
            records = np.memmap(spool, record, "r")
            rows: dict[int, Answers] = {}
            for places in map(torch.tensor, places_by_domain.values()):
                for batch in shuffled_batches([len(places)], seed):
                    taken = records[places[batch].numpy()]
                    fields = [np.array(taken[name]) for name in record.names or ()]
                    rows.update(zip(places[batch].tolist(), self._of_pixels(fields), strict=True))
        yield from ((key, rows[place]) for place, key in enumerate(keys))

    def _of_pixels(self, batches: Sequence[RgbImage]) -> list[Answers]:
        answers = self.answers(*(to_float(torch.from_numpy(batch)) for batch in batches))
        return [Answers(*row) for row in zip(*answers, strict=True)]

    def of_images(self, *batches: Tensor) -> Tensor:
        """Take a batch of [n, 3, size, size] in [0, 1] per input, and return [n, classes]."""
        return self.answers(*batches).probabilities

    @torch.no_grad()
    def answers(self, *batches: Tensor) -> Answers:
        if self._owes_warning:  # Opening does not warn, since a model is also opened to adapt it.
            self._owes_warning = False
            log.warning(NOT_ADAPTED)
        with convolutions_in(self.device, "float32"), autocast(self.device, "float32"):
            found = self.network.answers(*(batch.to(self.device) for batch in batches))
        return Answers(*(tensor.cpu() for tensor in found))

    @torch.no_grad()
    def frozen_features(self, *batches: Tensor) -> dict[int, Tensor]:
        """Take what `of_images` does, and return each frozen member's uncentred features."""
        with convolutions_in(self.device, "float32"), autocast(self.device, "float32"):
            found = self.network.frozen_features(*(batch.to(self.device) for batch in batches))
        return {place: features.cpu() for place, features in found.items()}
