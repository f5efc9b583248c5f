"""``vision train``, from a mesh to a folder."""

import json
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import numpy as np
import torch
import yaml
from PIL import Image

from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.core.files import write_atomically
from nextstate.vision.crops import Photo
from nextstate.vision.images import Rgb
from nextstate.vision.locator import Locator
from nextstate.vision.model import CARD, Card, load_card
from nextstate.vision_training import sensor
from nextstate.vision_training.alignment.method import Setting
from nextstate.vision_training.alignment.methods import make_methods
from nextstate.vision_training.network import in_grey
from nextstate.vision_training.photos import Photos
from nextstate.vision_training.recipe import Recipe
from nextstate.vision_training.target import Target
from nextstate.vision_training.trainer import WEIGHTS, Trainer
from nextstate.vision_training.visual_gap import FeatureNetwork, VisualGap, compare

_SHEET = (6, 12)  # rows and columns of sample crops
_LEAST_FOUND = 0.5
_COMPARED = 144  # crops of each kind, for the visual gap


class Start(NamedTuple):
    """An earlier model of the same mesh."""

    folder: Path
    trains_on: bool  # on renders, for the recipe's steps


def train_model(
    target: Target,
    recipe: Recipe,
    folder: Path,
    real: Sequence[Photo] = (),
    start: Start | None = None,
    progress: Callable[[str], None] = lambda text: None,
    checkpoints: Path | None = None,
) -> tuple[dict[str, Any], VisualGap | None]:
    """Fill ``folder``. ``checkpoints`` is one that can be a ``Start`` meanwhile.

    Returns a summary, and the gap between crops of the renders and of the ``real`` photographs.
    """
    started, gap = time.monotonic(), None
    if start is not None:
        _check_same_object(start.folder, target.card)
    trainer = Trainer(target, recipe, progress)
    summary: dict[str, Any] = {"diameter": target.card.diameter, "distance": target.card.distance}
    summary["notes"] = list(target.notes)
    if start is not None:
        trainer.restore(start.folder / WEIGHTS)
    if start is None or start.trains_on:
        summary["loss"] = trainer.fit(partial(_write_start, trainer, checkpoints or folder))
    renders = _renders(trainer, _COMPARED)
    _write_sheet(folder / "renders.png", renders)
    if real:
        photos = Photos(real, Locator(trainer.model()), trainer.scenes.rng)
        summary |= {"photographs": len(real), "found_in": len(photos.found), "align": recipe.align}
        progress(f"the object was found in {len(photos.found)} of {len(real)} photographs")
        if not photos.found:
            summary["notes"].append(
                "the object was found for sure in no photograph. Compare renders.png with them, "
                "and check the mesh's unit and colours, and the distance"
            )
        if trainer.network.pretrained:
            gap = _gap(renders, _as_bytes(photos.crops(_COMPARED)), recipe)
            summary["visual_gap"] = gap.summary
        if recipe.align:
            methods = make_methods(recipe.align, Setting(trainer.network, trainer.scenes, photos))
            summary["loss"] = trainer.align(methods, photos)
            now = len(Photos(real, Locator(trainer.model()), trainer.scenes.rng).found)
            summary["found_in_after"] = now
            progress(
                f"it is now found in {now} of them. Check that on pictures that it has not seen"
            )
    progress("writing the model")
    _write_start(trainer, folder)
    trainer.save(folder)
    summary["found_on_renders"] = found = load_card(folder).found_on_renders
    if found < _LEAST_FOUND:
        summary["notes"].append(
            f"the model finds the object in only {found:.0%} of fresh close-up renders, and will "
            "do worse on photographs. Train on, with --start and more --steps"
        )
    summary["seconds"] = time.monotonic() - started
    (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
    return summary, gap


@contextmanager
def unfinished_folder(out: Path, tell: Callable[[str], None]) -> Iterator[Path]:
    """For checkpoints, beside ``out``. It stays if it holds one and the work does not finish."""
    folder = Path(mkdtemp(prefix=f"{out.name}.unfinished-", dir=out.parent))
    try:
        yield folder
    except BaseException:
        if (folder / WEIGHTS).is_file():
            tell(f"what was learned is in {folder}. Give that as --start, with --steps to train on")
        else:
            shutil.rmtree(folder)
        raise
    shutil.rmtree(folder)


def _write_start(trainer: Trainer, folder: Path) -> None:
    recipe = trainer.recipe.model_dump(mode="json")
    write_atomically(folder / "recipe.yaml", yaml.safe_dump(recipe, sort_keys=False))
    write_atomically(folder / CARD, trainer.card.model_dump_json(indent=2))
    trainer.save_weights(folder / WEIGHTS)


def _check_same_object(start: Path, card: Card) -> None:
    earlier = schema.validate(Card, schema.read_json(start / CARD), start / CARD)
    sizes = [(each.diameter, *each.centre, each.crop) for each in (earlier, card)]
    if not np.allclose(sizes[0], sizes[1], atol=1e-6):
        raise InputError(
            f"--start: {start} was trained for another mesh ({earlier.mesh}), unit or crop"
        )
    if earlier.grey != card.grey:
        raise InputError(f"--start: {start} is for {'grey' if earlier.grey else 'colour'} images")


def _as_bytes(crops: Any) -> list[Rgb]:
    return list(np.moveaxis(np.round(255 * crops).astype(np.uint8), 1, -1))


def _renders(trainer: Trainer, count: int) -> list[Rgb]:
    images = torch.from_numpy(np.array([trainer.scenes.example().image for _ in range(count)]))
    images = sensor.degrade(images, trainer.recipe.randomise.camera)
    return _as_bytes((in_grey(images) if trainer.recipe.grey else images).numpy())


def _write_sheet(path: Path, crops: list[Rgb]) -> None:
    rows, cols = _SHEET
    Image.fromarray(np.vstack([np.hstack(crops[i * cols :][:cols]) for i in range(rows)])).save(
        path
    )


def _gap(renders: list[Rgb], real: list[Rgb], recipe: Recipe) -> VisualGap:
    network = FeatureNetwork(recipe.backbone)
    first, second = (
        network.describe(title, (("", crop) for crop in crops), recipe.crop)
        for title, crops in (("crops of renders", renders), ("crops of photographs", real))
    )
    return compare(first, second, network.name)
