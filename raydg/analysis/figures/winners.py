"""What a search folder keeps of its winners beyond their rows: learning curves and features."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import safetensors
from matplotlib.ticker import MaxNLocator

from raydg.analysis.figures import captioned
from raydg.analysis.figures.captioned import CaptionedFigure
from raydg.analysis.grouping import grouped
from raydg.analysis.sources.search import SearchStudy
from raydg.errors import InputError
from raydg.results.files import features_file, model_file
from raydg.results.schema import CURVES
from raydg.results.segments import read_table

MOST_POINTS = 500
_MOST_NAMED_CLASSES = 10
_CURVES = [("val_acc", 100, "Source validation (%)"), ("train_loss", 1, "Training loss")]
_DTYPES = {"F16": "<f2", "F32": "<f4", "F64": "<f8", "I16": "<i2", "I32": "<i4", "I64": "<i8"}


@captioned.styled()
def curves_figure(block: Sequence[SearchStudy]) -> CaptionedFigure | None:
    curves = _read_curves(block)
    if not curves:
        return None
    targets = list(dict.fromkeys(study.place for study in curves))
    methods = list(dict.fromkeys(study.method for study in curves))
    colours = {method: captioned.colour(i) for i, method in enumerate(methods)}
    figure, stacks = captioned.panels(targets, len(_CURVES), height=1.9)
    for study, curve in curves.items():
        colour, stack = colours[study.method], stacks[targets.index(study.place)]
        for (name, scale, label), axes in zip(_CURVES, stack, strict=True):
            by_step = (scale * curve[name]).groupby(curve.step.to_numpy())
            centre, std = by_step.mean(), by_step.std()
            axes.plot(centre, color=colour, lw=1.4, marker="o" if len(centre) < 10 else "", ms=3)
            band = (centre.index, centre - std, centre + std)
            axes.fill_between(*band, color=colour, alpha=0.15, lw=0)
            axes.set(xlabel="step", ylabel=label if axes.get_subplotspec().is_first_col() else "")
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    captioned.legend(figure, {method: {"color": colour} for method, colour in colours.items()})
    return CaptionedFigure(
        f"Learning curves on {block[0].block}",
        "Each winner's mean over the search's seeds, with one standard deviation. Every method "
        "has a loss of its own, so compare the losses' shapes and not their heights.",
        figure,
    )


def _read_curves(studies: Sequence[SearchStudy]) -> dict[SearchStudy, pd.DataFrame]:
    """For each study whose winner has curves, one row per seed and validation."""
    curves, series = {}, ["step", "train_loss", "val_acc"]
    for alike in grouped(studies, lambda study: str(study.folder)).values():
        table = read_table(alike[0].folder, "curves", CURVES)
        for study, trial in [(study, study.winner) for study in alike if study.winner]:
            rows = table.filter(
                (pc.field("method") == study.plan.method)
                & (pc.field("target") == study.plan.target)
                & (pc.field("trial") == trial.number)
                & (pc.field("phase") == "search")
                & (pc.field("seed") < study.search.seeds)
            )
            if len(rows):
                frame = rows.sort_by("seed").select(series).to_pandas()
                curves[study] = frame.explode(series).astype(float)
    return curves


@captioned.styled()
def features_figure(arm: Sequence[SearchStudy]) -> CaptionedFigure | None:
    """A t-SNE of each saved winner's target features, as in Miao et al.'s Figure 3."""
    found = {study.place: _read_features(study) for study in arm}
    saved = {place: tensors for place, tensors in found.items() if tensors}
    if not saved:
        return None
    figure, stacks = captioned.panels(list(saved), height=2.4)
    for (axes,), (features, labels) in zip(stacks, saved.values(), strict=True):
        colours = [captioned.colour(label) for label in labels[:MOST_POINTS]]
        axes.scatter(*embed(features[:MOST_POINTS]).T, s=9, c=colours, lw=0, rasterized=True)
        axes.set_axis_off()
    classes = arm[0].classes
    caption = f"t-SNE of up to {MOST_POINTS} target images under the winner's seed 0, by class."
    if len(classes) <= _MOST_NAMED_CLASSES:
        dots = [captioned.DOT | {"color": captioned.colour(i)} for i in range(len(classes))]
        captioned.legend(figure, dict(zip(classes, dots, strict=True)))
    else:
        caption += f" The {len(classes)} classes share {_MOST_NAMED_CLASSES} colours."
    return CaptionedFigure(captioned.title("Target features", arm), caption, figure)


def _read_features(study: SearchStudy) -> list[np.ndarray]:
    """The target's features and labels, in random order, if the winner's model was saved."""
    if not study.winner or not study.scored:
        return []
    key = (study.plan.method, study.plan.target, study.winner.number)
    # An older folder has the features in the model's file.
    path = next(filter(study.folder.exists, [features_file(*key), model_file(*key)]), None)
    try:
        # The tensors are read as bytes, since NumPy lacks some of the types of a model's weights.
        tensors = dict(safetensors.deserialize(study.folder.read(path))) if path else {}
        if "target/features" not in tensors:
            return []
        return [
            np.frombuffer(raw["data"], _DTYPES[raw["dtype"]]).reshape(raw["shape"])
            for raw in (tensors["target/features"], tensors["target/labels"])
        ]
    except (safetensors.SafetensorError, KeyError, OSError) as error:
        raise InputError(f"{study.folder}/{path} is damaged or not raydg's: {error}") from None


def embed(features: np.ndarray) -> np.ndarray:
    """Map features of shape [images, width] to points of shape [images, 2], by t-SNE."""
    from sklearn.manifold import TSNE

    # t-SNE cannot place features that have collapsed to one point, or are not numbers.
    collapsed = min(features.shape) < 2 or (features == features[0]).all()
    if collapsed or not np.isfinite(features).all():
        return np.zeros((len(features), 2))
    tsne = TSNE(perplexity=min(30, (len(features) - 1) / 3), max_iter=500, random_state=0)
    return np.asarray(tsne.fit_transform(features))
