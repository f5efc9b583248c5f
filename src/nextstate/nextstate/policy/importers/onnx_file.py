"""An ONNX file as a file: its metadata, and the weights that may lie beside it."""

import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.robot.robot import FILE_IN_FOLDER

COPY = "policy.onnx"
_SCALING = {"Sub", "Div", "Mul", "Add", "BatchNormalization", "LayerNormalization"}
_RESHAPING = {
    *("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Clip", "Concat", "Slice")
}


def is_torchscript(path: Path) -> bool:
    """Told from the names in the archive, so that nothing runs."""
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.endswith("/constants.pkl") for name in archive.namelist())
    except (OSError, zipfile.BadZipFile):
        return False


class OnnxFile:
    """Read without running it, and without loading external weights."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise InputError(f"{path}: is not a file. Accepted: a policy as ONNX or TorchScript")
        try:
            model = onnx.load_model_from_string(path.read_bytes())
        except OSError:
            raise
        except Exception as error:  # protobuf's errors differ among its backends
            raise InputError(f"{path}: not an ONNX file. {self._likely_cause()}") from error
        if not model.graph.input or not model.graph.output:
            raise InputError(f"{path}: not an ONNX network. {self._likely_cause()}")
        self._graph = model.graph
        self.metadata = {entry.key: entry.value for entry in model.metadata_props}
        places = (entry for tensor in _tensors(model.graph) for entry in tensor.external_data)
        self._weights = sorted({entry.value for entry in places if entry.key == "location"})

    def copy_into(self, folder: Path) -> Path:
        """Copy it with its weights, which keep their names because the graph holds those."""
        self._check_weights()
        for name in self._weights:
            if Path(name) in (Path(COPY), Path(FILE_IN_FOLDER)):
                raise InputError(f"{self.path}: its weights' file cannot be called '{name}'")
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.path.parent / name, folder / name)
        return Path(shutil.copyfile(self.path, folder / COPY))

    def whole(self) -> onnx.ModelProto:
        """The model with its weights."""
        self._check_weights()
        return onnx.load(self.path, format="protobuf")

    def input_mean(self) -> Array | None:
        """The mean observation of its training, if it begins by subtracting that."""
        constants = {tensor.name: tensor for tensor in self._graph.initializer}
        for node in self._graph.node:
            is_shift = node.op_type == "Sub" and node.input[0] == self._graph.input[0].name
            if is_shift and node.input[1] in constants and not self._weights:
                return np.ravel(numpy_helper.to_array(constants[node.input[1]])).astype(float)
        return None

    def normalises(self) -> bool:
        """Whether an input is shifted or scaled before it meets the first layer."""
        constants = {tensor.name for tensor in self._graph.initializer}
        raw = {port.name for port in self._graph.input if not port.name.endswith("_in")} - constants
        for node in self._graph.node:
            if raw.intersection(node.input):
                if node.op_type in _SCALING:
                    return True
                if node.op_type in _RESHAPING:
                    raw.update(node.output)
        return False

    def _check_weights(self) -> None:
        for name in self._weights:
            if Path(name).is_absolute() or ".." in Path(name).parts:
                raise InputError(f"{self.path}: its weights are in '{name}'. Accepted: beside it")
            if not (weights := self.path.parent / name).is_file():
                raise InputError(
                    f"{self.path}: its weights are in a second file, {weights}, which is missing"
                )

    def _likely_cause(self) -> str:
        with self.path.open("rb") as stream:
            start = stream.read(64)
        if start.startswith(b"version https://git-lfs"):
            return "It is a Git LFS pointer: run git lfs pull"
        if start.startswith((b"PK", b"\x80")):
            return (
                "It looks like a checkpoint, which lacks the network's code. Export the policy "
                "with its trainer's play script, or torch.onnx.export, keeping any recurrent state"
            )
        return "It may be cut short, or of another kind"


def _tensors(graph: Any) -> Iterator[Any]:
    yield from graph.initializer
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        yield from (attribute.t, *attribute.tensors)
        for inner in (attribute.g, *attribute.graphs):
            yield from _tensors(inner)
