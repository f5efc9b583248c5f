"""The folder that ``vision train`` writes."""

import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from pydantic import Field

from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.vision.camera import Camera
from nextstate.vision.shape import Shape

CARD, NETWORK, SHAPE = "model.json", "network.onnx", "shape.npz"

# From RGB between 0 and 1, (1, 3, height, width), to ``maps``.
Network = Callable[[NDArray[np.float32]], NDArray[np.float32]]


class Card(schema.Schema):
    """What a model was trained for."""

    format_version: Annotated[int, schema.up_to_version(1)] = 1
    mesh: str  # its file's name
    camera: Camera
    centre: tuple[float, float, float]  # m: of the bounding sphere, in the mesh's frame
    diameter: float = Field(gt=0)  # m: of that sphere
    distance: tuple[float, float]  # m: the nearest and farthest
    crop: int = Field(gt=0, multiple_of=16)  # pixels
    smallest: float = Field(gt=0)  # pixels: the least diameter that the network finds
    grey: bool = False  # whether it looks at brightness alone
    usual_quality: float = 0.0  # the median ``Fit.quality`` on renders
    distance_bias: float = Field(1.0, gt=0)  # fitted over true distance, on renders
    found_on_renders: float = Field(1.0, ge=0, le=1)  # the share of fresh close-ups
    threshold: float = Field(0.5, ge=0, le=1)  # of confidence, below which the object is absent


@dataclass(frozen=True)
class Model:
    """All that locating takes."""

    card: Card
    shape: Shape
    templates: NDArray[np.uint8]
    network: Network


def save_model(model: Model, folder: Path) -> None:
    """Write all but the network, which its trainer exports."""
    (folder / CARD).write_text(model.card.model_dump_json(indent=2) + "\n")
    np.savez_compressed(folder / SHAPE, templates=model.templates, **vars(model.shape))


def load_card(folder: Path) -> Card:
    """Of a folder that holds a whole model."""
    for name in (CARD, NETWORK, SHAPE):
        if not (folder / name).is_file():
            raise InputError(f"{folder} has no {name}. Accepted: a folder from `vision train`")
    return schema.validate(Card, schema.read_json(folder / CARD), folder / CARD)


def load_model(folder: Path, threads: int = 1) -> Model:
    """The network runs in ONNX Runtime, on ``threads`` cores."""
    card = load_card(folder)
    try:
        with np.load(folder / SHAPE) as arrays:
            shape = Shape(arrays["vertices"], arrays["faces"], arrays["patches"])
            templates = arrays["templates"]
    except (KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{folder / SHAPE} is damaged: {error}") from error
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        session = onnxruntime.InferenceSession(folder / NETWORK, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower class
        raise InputError(f"{folder / NETWORK} is damaged: {error}") from error
    return Model(card, shape, templates, lambda images: session.run(None, {"image": images})[0])
