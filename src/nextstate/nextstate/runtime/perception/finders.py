"""The models that find an object in an image: ours, an ONNX file, or a Python function."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from PIL import Image

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.policy.learned.entry_points import load_entry_point
from nextstate.robot.spec.camera import FinderSpec
from nextstate.robot.spec.scene_file import LARGEST, SceneObject
from nextstate.runtime.perception.same_mesh import check_same_mesh
from nextstate.vision.camera import Camera
from nextstate.vision.images import Rgb
from nextstate.vision.locator import Locator
from nextstate.vision.model import load_model

# Takes an image, and the object's last rotation (3, 3) in the optical frame. Gives a position in
# that frame, and maybe a quaternion (xyzw). None if it is absent.
Finder = Callable[[Rgb, Array], Array | None]
_Unchecked = Callable[[Rgb, Array], Any]

_CONFIDENT = 0.5
_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(uint8)": np.uint8}


def load_finder(spec: FinderSpec, body: SceneObject, folder: Path, camera: Camera) -> Finder:
    """It has been tried on a blank image, so it is warm, and known to answer in the right form."""
    path = folder / Path(spec.model).expanduser()
    if path.is_dir():
        model = load_model(path)
        check_same_mesh(model, body, folder)
        find = _trained(Locator(model, camera), spec.min_confidence)
    elif path.suffix.lower() == ".onnx":
        find = _network(path, _CONFIDENT if spec.min_confidence is None else spec.min_confidence)
    elif ":" in spec.model:
        find = _function(spec.model, folder, camera)
    else:
        raise InputError(
            f"there is no folder {path}. Accepted: a folder from `vision train`, an ONNX file, "
            "file.py:function or module:function"
        )

    def checked(image: Rgb, last: Array) -> Array | None:
        try:
            answer = find(image, last)
        except InputError:
            raise
        except Exception as error:  # a user's model can raise anything
            raise InputError(f"{spec.model} failed: {type(error).__name__}: {error}") from error
        return None if answer is None else _pose(answer, spec.model)

    checked(np.full((camera.height, camera.width, 3), 128, np.uint8), np.eye(3))
    return checked


def _pose(answer: Any, model: str) -> Array | None:
    try:
        pose = np.hstack(answer).astype(float).ravel()
    except (TypeError, ValueError):
        pose = np.empty(0)
    if len(pose) not in (3, 7):
        raise InputError(
            f"{model} gave {answer!r:.80}. Accepted: x, y and z, with or without a quaternion "
            "(xyzw) after them, or None"
        )
    if not (np.isfinite(pose).all() and pose[2] > 0):  # NaN and zeros are how a network says None
        return None
    if np.abs(pose[:3]).max() > LARGEST:
        raise InputError(f"{model} gave a position over {LARGEST:g} m away. Accepted: metres")
    if len(pose) == 7:
        if not (size := np.linalg.norm(pose[3:])):
            raise InputError(f"{model} gave a quaternion of zeros")
        pose[3:] /= size
    return pose


def _trained(locator: Locator, least: float | None) -> _Unchecked:
    if least is not None:
        locator.card = locator.card.model_copy(update={"threshold": least})

    def find(image: Rgb, last: Array) -> Any:
        pose, _ = locator.locate(image, last)
        if pose is None and np.ptp(image):  # a blank one only warms it up
            nearest, farthest = locator.card.distance
            raise InputError(
                locator.colour_problem(image)
                or f"its model does not see it. It knows it from {nearest:.2g} to {farthest:.2g} m "
                "away, and in the colours of its renders.png"
            )
        return pose and [*pose.position, *pose.orientation]

    return find


def _function(reference: str, folder: Path, camera: Camera) -> _Unchecked:
    function = load_entry_point(reference, folder)
    return lambda image, _: function(image, camera.resized(image.shape[1], image.shape[0]))


def _network(file: Path, least: float) -> _Unchecked:
    """Its one input says how it wants an image: the layout, the type, and a size if it is fixed."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower class
        raise InputError(f"{file} cannot be loaded: {error}") from error
    inputs, names = session.get_inputs(), [each.name for each in session.get_outputs()]
    shape = inputs[0].shape if len(inputs) == 1 and inputs[0].type in _INPUT_TYPES else []
    if len(shape) != 4 or 3 not in (shape[1], shape[3]):
        found = ", ".join(f"{each.type} {each.shape}" for each in inputs)
        raise InputError(
            f"{file} takes {found}. Accepted: one image of float or uint8, with the shape "
            "(1, 3, height, width) or (1, height, width, 3)"
        )
    has_planes, kind = shape[1] == 3, _INPUT_TYPES[inputs[0].type]
    sides = shape[2:] if has_planes else shape[1:3]

    def find(image: Rgb, _: Array) -> Any:
        height, width = (
            side if isinstance(side, int) else own
            for side, own in zip(sides, image.shape, strict=False)
        )
        batch = np.asarray(Image.fromarray(image).resize((width, height)), kind)[None]
        batch = batch if kind is np.uint8 else batch / np.float32(255)
        feed = {inputs[0].name: batch.transpose(0, 3, 1, 2) if has_planes else batch}
        outputs = dict(zip(names, session.run(None, feed), strict=True))
        is_sure = np.min(outputs.pop("confidence", 1.0)) >= least
        pose = np.concatenate([np.ravel(each) for each in outputs.values()])
        return pose if is_sure else pose * np.nan

    return find
