"""The page that ``gap`` writes for two sets of images."""

import base64
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist

from nextstate.report import page

if TYPE_CHECKING:
    from nextstate.vision_training.visual_gap import ImageSet, VisualGap

_PAIRS = 6
_CHANCE = 0.05


def verdict(summary: dict[str, Any]) -> str:
    """As a sentence."""
    if summary["p_value"] > _CHANCE:
        return "These images show no gap: the sets differ no more than chance would make them."
    return f"The sets differ, by more than chance would make them (p = {summary['p_value']:.3g})."


def rows(summary: dict[str, Any]) -> list[list[str]]:
    """Each distance's name, its value, and what it would be with no gap."""
    return [
        [
            "Fréchet distance",
            *(f"{summary[f'frechet_distance{end}']:.4g}" for end in ("", "_without_gap")),
        ],
        [
            "kernel distance",
            f"{summary['kernel_distance']:.3g}",
            f"0 ± {summary['kernel_distance_noise']:.2g}",
        ],
    ]


def write_report(path: Path, gap: "VisualGap") -> None:
    """One file that needs no network."""
    # Each about its own mean, or the blandest image would be the nearest to all.
    first, second = (each.features - each.features.mean(0) for each in (gap.first, gap.second))
    apart = np.nan_to_num(cdist(second, first, "cosine"), nan=1.0)
    order = np.argsort(apart.min(1))
    shown = order[np.linspace(0, len(order) - 1, min(_PAIRS, len(order))).round().astype(int)]
    pairs = [
        (_picture(gap.first, apart[i].argmin()), _picture(gap.second, i), apart[i].min())
        for i in shown
    ]
    page.write_page(
        path,
        "visual_gap.html",
        summary=gap.summary,
        verdict=verdict(gap.summary),
        rows=rows(gap.summary),
        pairs=pairs,
        scatter=_scatter(gap),
    )


def _picture(images: "ImageSet", index: int | np.intp) -> dict[str, str]:
    encoded = io.BytesIO()
    images.thumbnails[index].save(encoded, "JPEG", quality=92)
    source = "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
    return {"name": images.names[index], "source": source}


def _scatter(gap: "VisualGap") -> Figure:
    both = np.vstack([gap.first.features, gap.second.features])
    directions = np.linalg.svd(both - both.mean(0), full_matrices=False)[2][:2]
    figure = page.new_figure(9.0, 3.6)
    axes = figure.subplots()
    for images, colour, marker in ((gap.first, page.BLUE, "o"), (gap.second, page.RED, "^")):
        x, y = directions @ (images.features - both.mean(0)).T
        axes.scatter(x, y, 16, colour, marker=marker, alpha=0.7, label=" " + images.title[-45:])
    axes.set(xlabel="first principal component", ylabel="second")
    return page.with_legend(figure)
