"""An ONNX file as a file: its metadata, and the weights that may lie beside it."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx

from nextstate.core.errors import InputError
from nextstate.robot.robot import FILE_IN_FOLDER

COPY = "policy.onnx"
_SCALING = {"Sub", "Div", "Mul", "Add", "BatchNormalization", "LayerNormalization"}
_RESHAPING = {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Clip", "Concat"}


class OnnxFile:
    """Read without running it, and without loading external weights."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise InputError(f"{path}: is not a file. Accepted: a policy exported as ONNX")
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
        for name in self._weights:
            if Path(name).is_absolute() or ".." in Path(name).parts:
                raise InputError(f"{self.path}: its weights are in '{name}'. Accepted: beside it")
            if Path(name) in (Path(COPY), Path(FILE_IN_FOLDER)):
                raise InputError(f"{self.path}: its weights' file cannot be called '{name}'")
            if not (weights := self.path.parent / name).is_file():
                raise InputError(
                    f"{self.path}: its weights are in a second file, {weights}, which is missing"
                )
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(weights, folder / name)
        return Path(shutil.copyfile(self.path, folder / COPY))

    def normalises(self) -> bool:
        """Whether an input is shifted or scaled before it meets the first layer."""
        constants = {tensor.name for tensor in self._graph.initializer}
        raw = {port.name for port in self._graph.input} - constants
        for node in self._graph.node:
            if raw.intersection(node.input):
                if node.op_type in _SCALING:
                    return True
                if node.op_type in _RESHAPING:
                    raw.update(node.output)
        return False

    def _likely_cause(self) -> str:
        with self.path.open("rb") as stream:
            start = stream.read(64)
        if start.startswith(b"version https://git-lfs"):
            return "It is a Git LFS pointer: run git lfs pull"
        if start.startswith((b"PK", b"\x80")):
            return "It looks like a checkpoint or TorchScript: export it with torch.onnx.export"
        return "It may be cut short, or of another kind"


def _tensors(graph: Any) -> Iterator[Any]:
    yield from graph.initializer
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        yield from (attribute.t, *attribute.tensors)
        for inner in (attribute.g, *attribute.graphs):
            yield from _tensors(inner)
