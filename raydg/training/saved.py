"""A trained model in one safetensors file, with all that its prediction needs."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from raydg.cache import add_entry, entry_name
from raydg.data.cache.decode import RgbImage, decode_image
from raydg.data.feed.images import CHUNK, Query, shuffled_batches, to_float
from raydg.data.feed.splits import Splits
from raydg.errors import InputError, machine_fault
from raydg.hashing import fingerprint_of
from raydg.methods import Method
from raydg.methods.parts.front_door import mixtures_in, without_mixture
from raydg.models.stored_names import stored_state
from raydg.models.weights import cached_blueprint, serialise
from raydg.spec.methods import built_in_class
from raydg.spec.paths import transformers_source
from raydg.spec.plugin import familiar_code, load_method_class, named_code
from raydg.spec.run import RunConfig
from raydg.style.adain import AdaIN
from raydg.training.build import build_splits, method_class
from raydg.training.device import CPU, autocast, convolutions_in, device_of, place
from raydg.training.ensemble import Ensemble
from raydg.training.evaluate import evaluate
from raydg.training.frozen.extractor import Extractor, cached_extractor
from raydg.training.frozen.parts import extraction_of
from raydg.training.frozen.saved import query_of, restored_pools, style_pools
from raydg.training.global_state import fresh_globals, seed_on_cpu
from raydg.training.model_file import (
    ModelCard,
    below,
    blank_adain,
    blank_method,
    read_model,
    restore,
    shareable,
    shareable_blueprint,
)

log = logging.getLogger(__name__)
Key = TypeVar("Key")

_SCORES = ("val_acc", "val_shifted")
NOT_WHOLE = (
    "This model does not predict as it did when it was scored: its method reads something that is "
    "not saved, or predicts at random. Keep what `predict` reads in parameters or buffers."
)
FROM_BATCH = (
    "This model's answer for an image depends on the other images. Give it many of one domain at "
    "once, of all classes."
)


def cache_model(method: Method, measured: Mapping[str, Any], *, member: bool = False) -> str:
    """Save a trained method in the node's cache, and return its fingerprint."""
    return add_entry("models", model_bytes(method, measured, member=member))


@torch.no_grad()
def model_bytes(method: Method, measured: Mapping[str, Any], *, member: bool = False) -> bytes:
    """The file holds no code, path or image, and nothing of a target.

    A `member` is to be combined, for which it needs no frozen part.
    """
    config, device = method.config, device_of(method)
    splits, modules = build_splits(config, device), list(method.eval().modules())
    tensors = {f"method/{name}": tensor for name, tensor in stored_state(method).items()}
    if not member and config.train.frozen:
        extractor = cached_extractor(extraction_of(config), device)
        tensors |= {f"frozen/{name}": tensor for name, tensor in stored_state(extractor).items()}
        tensors |= {f"styles/{name}": pool for name, pool in style_pools(config, extractor).items()}
        modules += extractor.modules()
    card = ModelCard(
        config=shareable(config),
        classes=splits.dataset.classes,
        adain=next((m.provenance for m in modules if isinstance(m, AdaIN)), None),
        scores={name: measured[name] for name in _SCORES if measured.get(name) is not None},
        blueprint=shareable_blueprint(cached_blueprint(config.fingerprints.weights)),
        decoding=splits.dataset.decoding,
        ensemble_seeds=[m.config.seed for m in method] if isinstance(method, Ensemble) else [],
    )
    if transformers_source(config.train.backbone):
        card.transformers_version = version("transformers")
    if not member and mixtures_in(method):
        with without_mixture(method):
            card.plain_val_acc = evaluate(method, splits.val()).acc
    if not member and config.fingerprints.code and not _reads_back(method, card, splits):
        card.whole = False
        log.warning(NOT_WHOLE)
    return serialise(tensors, card.model_dump_json())


def _reads_back(method: Method, card: ModelCard, splits: Splits) -> bool:
    """Whether the state dict is all that the method predicts from."""
    query, frozen = next(splits.val().chunks()), card.config.train.frozen
    width = query.images.shape[1] if frozen else None
    with fresh_globals(), autocast(splits.device, card.config.train.precision):
        expected = method.predict(query).exp()
        try:
            again = blank_method(card, method_class(card.config), blank_adain(card), width)
            again.load_state_dict(method.state_dict())
            place(again.eval(), splits.device)
            found = again.predict(query if frozen else Query(query.images)).exp()
        except Exception as error:  # The user's code can raise anything.
            if machine_fault(error):
                raise
            return False
    return found.cpu().allclose(expected.cpu(), atol=0.01)


class SavedModel:
    """A model file, opened for prediction. It computes in float32, so all machines agree.

    Opening it and predicting leave the process's switches and random generators as they were.
    """

    @torch.random.fork_rng(devices=[])
    @fresh_globals()
    def __init__(
        self, path: Path, method_file: Path | None = None, device: torch.device = CPU
    ) -> None:
        self.card, tensors = read_model(path)
        config, adain = self.card.config, blank_adain(self.card)
        code = _code_of(config, Path(path), method_file)
        if not self.card.whole:
            log.warning(NOT_WHOLE)
        self.device = device
        self.extractor, self.pools = None, {}
        if config.train.frozen:
            if not (backbone := below("frozen/", tensors)):
                raise InputError(f"{path} lacks its frozen backbone: it is only for combining.")
            self.extractor = Extractor(extraction_of(config), self.card.blueprint, adain)
            restore(self.extractor, backbone, self.card)
            place(self.extractor.eval(), self.device)
            self.pools = restored_pools(config, self.extractor, below("styles/", tensors))
        width = self.extractor.width if self.extractor else None
        seed_on_cpu(0)  # As in training, for what the file draws as it loads.
        kind = load_method_class(code, afresh=True) if code else built_in_class(config.algorithm)
        self.method = blank_method(self.card, kind, adain, width)
        restore(self.method, below("method/", tensors), self.card)
        if self.method.predicts_from_batch:
            log.warning(FROM_BATCH)
        place(self.method.eval(), self.device)

    def decode(self, source: Path | bytes) -> RgbImage:
        """As its training images were."""
        return decode_image(source, self.card.config.data.image_size, self.card.decoding)

    def probabilities(self, paths: Iterable[Path]) -> Iterator[Tensor]:
        """For each image file, the probability of each class."""
        return (row for _, row in self.classified((path, self.decode(path)) for path in paths))

    def classified(
        self, images: Iterator[tuple[Key, RgbImage]], domain: Callable[[Key], str] = lambda _: ""
    ) -> Iterator[tuple[Key, Tensor]]:
        """Each key with its image's probabilities. It holds a few images at a time."""
        if self.method.predicts_from_batch:
            yield from self._classified_in_context(images, domain)
            return
        while chunk := list(islice(images, CHUNK)):
            keys, pixels = zip(*chunk, strict=True)
            rows = self.of_images(to_float(torch.from_numpy(np.stack(pixels))))
            yield from zip(keys, rows, strict=True)

    def _classified_in_context(
        self, images: Iterator[tuple[Key, RgbImage]], domain: Callable[[Key], str]
    ) -> Iterator[tuple[Key, Tensor]]:
        """In shuffled batches of one domain, as its run was scored. The pixels wait on disk."""
        keys: list[Key] = []
        places: dict[str, list[int]] = {}
        with TemporaryFile() as spool:
            for key, image in images:
                places.setdefault(domain(key), []).append(len(keys))
                keys.append(key)
                spool.write(image.tobytes())
            if not keys:
                return
            spool.flush()
            size = self.card.config.data.image_size
            rows = torch.empty(len(keys), len(self.card.classes))
            pixels = np.memmap(spool, np.uint8, "r", shape=(len(keys), size, size, 3))
            for own in map(torch.tensor, places.values()):
                for batch in shuffled_batches([len(own)], self.card.config.seed):
                    taken = torch.from_numpy(np.array(pixels[own[batch].numpy()]))
                    rows[own[batch]] = self.of_images(to_float(taken))
        yield from zip(keys, rows, strict=True)

    @torch.no_grad()
    def of_images(self, images: Tensor) -> Tensor:
        """[n, classes] probabilities, for [n, 3, size, size] in [0, 1]."""
        query = Query(images.to(self.device))
        with convolutions_in(self.device, "float32"), autocast(self.device, "float32"):
            if self.extractor:
                query = query_of(query.images, self.card.config, self.extractor, self.pools)
            return self.method.predict(query).exp().cpu()


def _code_of(config: RunConfig, model: Path, given: Path | None) -> Path | None:
    """A model file holds no code, so that opening one is safe. Outside its search folder the cache
    is not asked, or a model would work here and fail for a colleague."""
    if not (code := config.fingerprints.code):
        return None
    copy = entry_name("methods", code)
    searches = [above.parent for above in model.absolute().parents[2:4] if above.name == "models"]
    kept = next((search / copy for search in searches if (search / copy).is_file()), None)
    if given:
        return named_code(code, Path(given), kept.read_bytes() if kept else None)
    if not kept:
        raise InputError(
            f"This model needs the code of {config.algorithm!r}. Pass --method-file; the search "
            f"folder keeps a copy as {copy}."
        )
    if fingerprint_of(kept.read_bytes()) != code:
        raise InputError(
            f"{kept} is not the file that this model was trained with. Pass --method-file."
        )
    return familiar_code(code, str(kept))
