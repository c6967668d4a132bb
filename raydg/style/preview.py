"""A picture of every kind of view, across α and η as in Nguyen et al., Figures 6 and 9."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from matplotlib.figure import Figure

from raydg.data.feed.images import ImageSet, generator_for, to_bytes
from raydg.style.adain import AdaIN, channel_statistics
from raydg.style.draws import draw_within
from raydg.style.kinds.fourier import fourier_views
from raydg.style.views import Kind, ViewKind, fixed_view

ALPHAS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
ETAS = (0.25, 0.5, 0.75, 1.0)
_MAX_ROWS = 12


@torch.no_grad()
def save_preview(
    model: AdaIN | None,
    kinds: Iterable[Kind],
    train: ImageSet,
    sources: Sequence[str],
    seed: int,
    path: Path,
) -> None:
    """Draw one row for each pair of sources. A Fourier view shows λ = η, the strongest draw."""
    every = range(len(sources))
    pairs = ([(a, b) for a in every for b in every if a != b] or [(0, 0)] * 4)[:_MAX_ROWS]
    index = draw_within(train, torch.tensor(pairs).T, generator_for("preview", seed))
    content, style = train.take(index[0]), train.take(index[1])
    columns = {"content": content, "style": style}
    if model:
        statistics = channel_statistics(model.encode(style))[None]
        for alpha in ALPHAS:
            columns[f"AdaIN\nα = {alpha:g}"] = model.views(content, statistics, alpha)[0]
    for eta in ETAS:
        lam = torch.full((1, len(pairs)), eta, device=content.device)
        columns[f"Fourier\nη = {eta:g}"] = fourier_views(content, style[None], lam)[0]
    for kind in kinds:
        if isinstance(kind, ViewKind):
            columns[kind.name] = fixed_view(kind, 0, content)

    figure = Figure(figsize=(1.1 * len(columns) + 1, 1.1 * len(pairs) + 0.5), layout="constrained")
    axes = figure.subplots(len(pairs), len(columns), squeeze=False)
    for column, (title, images) in zip(axes.T, columns.items(), strict=True):
        column[0].set_title(title, fontsize=9)
        for cell, image in zip(column, to_bytes(images).cpu().numpy(), strict=True):
            cell.imshow(image)
            cell.set(xticks=[], yticks=[])
    for cell, (a, b) in zip(axes[:, 0], pairs, strict=True):
        label = f"{sources[a]}\nas {sources[b]}"
        cell.set_ylabel(label, rotation=0, ha="right", va="center", fontsize=8, parse_math=False)
    figure.savefig(path, dpi=100)
