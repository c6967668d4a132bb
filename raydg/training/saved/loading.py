"""Building a model's members from its file."""

from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from torch import nn

from raydg.cache import entry_name
from raydg.errors import InputError
from raydg.hashing import fingerprint_of
from raydg.methods import Method, Setup
from raydg.models.backbones import build_network
from raydg.models.checkpoint import State
from raydg.models.find_network import compare
from raydg.models.neck import frozen_network
from raydg.models.stored_names import todays_state
from raydg.spec.methods import built_in_class
from raydg.spec.paths import transformers_source
from raydg.spec.plugin import familiar_code, load_method_class, named_code
from raydg.spec.run import RunConfig
from raydg.style.adain import AdaIN
from raydg.training.frozen.centring import Centring
from raydg.training.frozen.extractor import Extractor
from raydg.training.frozen.parts import extraction_of, views_of
from raydg.training.runtime.global_state import seed_on_cpu
from raydg.training.saved.card import MemberCard
from raydg.training.saved.file import ModelFile, below
from raydg.training.saved.likeness import Likeness
from raydg.training.saved.members import Member, Styles, kinds_of, style_pools
from raydg.wording import one_line


def load_members(file: ModelFile, method_files: Sequence[Path]) -> list[Member]:
    """Build the members on the CPU. Members that have the same frozen part share its module."""
    codes = [_code_of(card.config, file.path, method_files) for card in file.card.members]
    parts, members = _FrozenParts(file), []
    for number, (card, code) in enumerate(zip(file.card.members, codes, strict=True)):
        extractor = parts.extractor(card) if card.config.train.frozen else None
        adain = parts.adain(card)
        seed_on_cpu(0)  # A user's file may draw as it loads, and must draw as it did in training.
        if code:
            kind = load_method_class(code, afresh=True)
        else:
            kind = built_in_class(card.config.algorithm)
        styles = parts.styles(card, adain, kind) if views_of(card.config)[1:] else None
        width = extractor.width if extractor else None
        method = blank_method(card, len(file.card.classes), kind, adain, width)
        restore(method, file.member(number), card)
        centring = _centring(file, number, width) if card.config.train.centre == "domain" else None
        members.append(Member(card, method, extractor, styles, centring, _likeness(file, number)))
    return members


def _likeness(file: ModelFile, number: int) -> Likeness | None:
    tensors = below(f"likeness.{number}.", file.tensors)
    if tensors and tensors.keys() != Likeness.PARTS:
        raise InputError(f"{file.path} is damaged: it lacks some tensors of `likeness`.")
    return Likeness(**tensors) if tensors else None


def _centring(file: ModelFile, number: int, width: int | None) -> Centring:
    tensors = below(f"centring.{number}.", file.tensors)
    shape = (len(views_of(file.card.members[number].config)), width)
    if tensors.keys() != set(Centring._fields) or tensors["means"].shape != shape:
        raise InputError(f"{file.path} lacks the means that train.centre: domain subtracts.")
    return Centring(**tensors)


class _FrozenParts:
    """Builds each module that members can share when the first of them asks for it."""

    def __init__(self, file: ModelFile) -> None:
        self._file = file
        self._extractors: dict[object, Extractor] = {}
        self._backbones: dict[str | None, State] = {}
        self._styles: dict[object, Styles] = {}
        self._adains: dict[object, AdaIN | None] = {}

    def extractor(self, card: MemberCard) -> Extractor:
        """Members share an extractor only if it gives them the same features."""
        train = card.config.train
        key = (card.backbone, card.input, train.backbone, train.weights, repr(card.blueprint))
        if key not in self._extractors:
            extractor = Extractor(extraction_of(card.config), card.blueprint)
            if card.backbone in self._backbones:
                # One backbone at two image sizes is two modules, with the same parameters.
                extractor.backbone.load_state_dict(self._backbones[card.backbone], assign=True)
            else:
                restore(extractor.backbone, self._file.frozen_part(card.backbone), card)
                self._backbones[card.backbone] = extractor.backbone.state_dict(keep_vars=True)
            self._extractors[key] = extractor
        return self._extractors[key]

    def adain(self, card: MemberCard) -> AdaIN | None:
        """The AdaIN model is blank until a member's tensors or styles fill it."""
        config = card.config
        if config.fingerprints.code or not config.style:  # A user's method may have trained it.
            return blank_adain(card)
        key = (config.fingerprints.decoder, config.style.size)
        if not self._adains.get(key):
            self._adains[key] = blank_adain(card)
        return self._adains[key]

    def styles(self, card: MemberCard, adain: AdaIN | None, method: type[Method]) -> Styles:
        config, per_source = card.config, extraction_of(card.config).per_source
        key = (card.styles, per_source, adain and adain.size, config.fingerprints.code)
        if key not in self._styles:
            tensors = self._file.frozen_part(card.styles) if card.styles else {}
            if adain:
                restore(adain, below("adain.", tensors), card)
            pools = stored = below("pools.", tensors)
            if "0" in stored:  # An older file holds each source's style images, by its number.
                pools = style_pools(
                    views_of(card.config)[1:],
                    lambda source: stored[str(card.config.sources.index(source))],
                    self.extractor(card),
                    adain,
                )
            self._styles[key] = Styles(pools, per_source, adain, kinds_of(method))
        return self._styles[key]


def blank_adain(card: MemberCard) -> AdaIN | None:
    style = card.config.style
    return AdaIN(card.adain, style.size) if card.adain and style else None


def blank_method(
    card: MemberCard,
    class_count: int,
    kind: type[Method],
    adain: AdaIN | None,
    frozen_width: int | None,
) -> Method:
    """Build a method to load tensors into. `frozen_width` is a frozen backbone's feature count."""
    config, train = card.config, card.config.train
    # A method may draw random values as it is built, and not keep them in its state dict.
    seed_on_cpu(0 if train.shares_start else config.seed)
    if frozen_width:
        network = frozen_network(frozen_width, train.neck, class_count)
    else:
        network = build_network(train, config.data.image_size, class_count, card.blueprint)
    return kind(Setup(config, network, adain))


def restore(module: nn.Module, tensors: State, card: MemberCard) -> None:
    """Fill a blank method or frozen part with its tensors."""
    if card.transformers_version or tensors.keys() != module.state_dict().keys():
        tensors = todays_state(module, tensors)
    try:
        module.load_state_dict(tensors)
    except RuntimeError as error:
        fault = compare(tensors, module.state_dict()).fault or str(error).split("\n\t")[-1][:200]
        advice = ""
        if transformers_source(card.config.train.backbone):
            saved_with = card.transformers_version or "5.27"
            advice = (
                f" It was saved with transformers {saved_with}, and this is "
                f"{version('transformers')}. Open it with the raydg that pins that release."
            )
        raise InputError(
            f"This model's tensors do not fit its network: {one_line(fault).rstrip('. ')}.{advice}"
        ) from None


def _code_of(config: RunConfig, model: Path, named: Sequence[Path]) -> Path | None:
    """Find the file of a user's own method. A model holds no code, so that opening one is safe.

    Outside its search folder the cache is not asked, or a model would work here and fail for a
    colleague.
    """
    code = config.fingerprints.code
    if not code:
        return None
    copy = entry_name("methods", code)
    searches = [above.parent for above in model.absolute().parents[2:4] if above.name == "models"]
    kept = next((search / copy for search in searches if (search / copy).is_file()), None)
    stored = kept.read_bytes() if kept else None
    for path in named[:-1]:
        with suppress(InputError):  # The file may be another member's.
            return named_code(code, path, stored)
    if named:
        return named_code(code, named[-1], stored)
    if stored is None:
        raise InputError(
            f"This model needs the code of {config.algorithm!r}. Pass --method-file, or in "
            "Python give load_model the method's file or class. The search "
            f"folder keeps a copy as {copy}."
        )
    if fingerprint_of(stored) != code:
        raise InputError(
            f"{kept} is not the file that this model was trained with. Pass --method-file."
        )
    return familiar_code(code, str(kept))
