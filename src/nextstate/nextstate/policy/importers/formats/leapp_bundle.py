"""A LEAPP bundle: models wired into a pipeline that takes raw state and gives joint targets."""

import graphlib
import hashlib
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import AliasChoices, AliasPath, Field, PositiveFloat, PositiveInt

from nextstate.core import schema
from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.policy.importers.assembly import Assembly
from nextstate.policy.importers.configs import Config, Foreign
from nextstate.policy.importers.onnx_file import COPY, OnnxFile
from nextstate.policy.learned.onnx_policy import OnnxPolicy

_SAFETENSORS = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "I64": "<i8", "I32": "<i4", "BOOL": "?"}
_PROBES = 12  # ticks


class Port(Foreign):
    """An input or an output of a model."""

    name: str
    shape: list[PositiveInt]
    kind: str = ""
    element_names: list[list[str] | None] = []  # for each dimension
    isaaclab_connection: str = ""

    @property
    def size(self) -> int:
        """How many values it has."""
        return math.prod(self.shape)

    @property
    def elements(self) -> list[str]:
        """Their names, if it gives them."""
        return next((names for names in reversed(self.element_names) if names), [])


class _Parameters(Foreign):
    model_path: str
    backend: str
    sha256sum: str = ""


class _Model(Foreign):
    inputs: list[Port] = []
    outputs: list[Port]
    parameters: _Parameters


class _Pipeline(Foreign):
    """A flow leads from ``model/output`` to each ``model/input``."""

    data_flow: dict[str, list[str]] = {}
    feedback_flow: dict[str, list[str]] = {}
    initial_values: str = ""
    frequency: PositiveFloat | None = Field(
        None, validation_alias=AliasChoices(AliasPath("configs", "frequency"), "frequency")
    )


class _File(Foreign):
    models: dict[str, _Model] = Field(min_length=1)
    pipeline: _Pipeline


class Bundle:
    """Ports are keyed as ``model/name``. The observation is the open inputs one after another."""

    def __init__(self, config: Config, scratch: Path) -> None:
        self.path, self._scratch = config.path, scratch
        file = schema.validate(_File, config.data, config.path)
        self._models, self._pipeline = file.models, file.pipeline
        self.rate = file.pipeline.frequency
        models = file.models.items()
        self._inputs = {f"{name}/{p.name}": p for name, model in models for p in model.inputs}
        self._outputs = {f"{name}/{p.name}": p for name, model in models for p in model.outputs}
        self._sources = dict(self._wires(file.pipeline.data_flow))  # by input
        self._feedback = dict(self._wires(file.pipeline.feedback_flow))
        wired = self._sources | self._feedback
        self.inputs = {key: port for key, port in self._inputs.items() if key not in wired}
        passed_on = set(self._sources.values())
        self.outputs = {key: port for key, port in self._outputs.items() if key not in passed_on}
        self.targets = [
            key for key, port in self.outputs.items() if port.kind.startswith("target/")
        ]
        self.remembered = {key: self._outputs[key] for key in self._feedback.values()}
        if not self.targets:
            raise InputError(
                f"{self.path}: no output has a kind like target/joint/position, so nothing says "
                f"what {', '.join(self.outputs)} mean. Export it with TensorSemantics"
            )
        self._assemble()

    def write(self, folder: Path) -> OnnxPolicy:
        """Put the pipeline into a folder, as one network whose action is the targets."""
        self._whole.save(folder / COPY, *(self._values[key] for key in self.targets))
        return OnnxPolicy(folder / COPY)

    def probe(self, changed: slice = slice(0)) -> dict[str, Array]:
        """The outputs over some ticks of random input, of which ``changed`` is drawn anew."""
        ports = self.outputs | self.remembered
        if not (path := self._scratch / "probe.onnx").exists():
            self._whole.save(path, *(self._values[key] for key in ports))
        network, rng = OnnxPolicy(path), np.random.default_rng(0)
        inputs = rng.normal(0, 0.2, (_PROBES, self._whole.size))
        inputs[:, changed] += 1.0
        rows = np.array([network(row) for row in inputs])
        ends = np.cumsum([port.size for port in ports.values()])
        if rows.shape[1] != ends[-1]:
            raise InputError(
                f"{self.path}: its models' outputs are not of the shapes that it gives"
            )
        return dict(zip(ports, np.split(rows, ends[:-1], axis=1), strict=True))

    def _assemble(self) -> None:
        self._whole = whole = Assembly({name: self._model_file(name) for name in self._models})
        given = {key: whole.sense(port.size) for key, port in self.inputs.items()}
        starts = self._initial_values()
        for key in self._feedback:
            given[key] = whole.state(starts.get(key, np.zeros(self._inputs[key].size)))
        self._values: dict[str, str] = {}
        for name in self._in_order():
            model, sizes = self._models[name], whole.ports(name)
            stated = {port.name: port.size for port in model.inputs}
            if any(stated.get(port) != size for port, size in sizes.items()):
                raise InputError(
                    f"{self.path}: models.{name}: has the inputs {stated}, and its file {sizes}"
                )
            keys = {port: f"{name}/{port}" for port in sizes}
            inputs = {
                port: given.get(key) or self._values[self._sources[key]]
                for port, key in keys.items()
            }
            outputs = whole.run(name, inputs)
            if lacking := [port.name for port in model.outputs if port.name not in outputs]:
                raise InputError(
                    f"{self.path}: models.{name}: its file has no output '{lacking[0]}'"
                )
            self._values |= {f"{name}/{port}": value for port, value in outputs.items()}
        for key, source in self._feedback.items():
            whole.remember(given[key], self._values[source])

    def _wires(self, flow: dict[str, list[str]]) -> Iterator[tuple[str, str]]:
        for source, targets in flow.items():
            for target in targets:
                if source not in self._outputs or target not in self._inputs:
                    raise InputError(
                        f"{self.path}: pipeline: no model has both ends of {source} to {target}"
                    )
                yield target, source

    def _in_order(self) -> list[str]:
        sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter(
            dict.fromkeys(self._models, ())
        )
        for target, source in self._sources.items():
            sorter.add(target.rpartition("/")[0], source.rpartition("/")[0])
        try:
            return list(sorter.static_order())
        except graphlib.CycleError as error:
            raise InputError(f"{self.path}: pipeline.data_flow: has a loop") from error

    def _model_file(self, name: str) -> OnnxFile:
        parameters = self._models[name].parameters
        if "onnx" not in parameters.backend:
            raise InputError(
                f"{self.path}: models.{name}: has the backend '{parameters.backend}'. "
                "Accepted: onnx, as from --export_method onnx-dynamo"
            )
        file = OnnxFile(self.path.parent / Path(parameters.model_path).name)
        if parameters.sha256sum not in ("", hashlib.sha256(file.path.read_bytes()).hexdigest()):
            raise InputError(f"{file.path}: is not the model whose sha256sum {self.path} gives")
        return file

    def _initial_values(self) -> dict[str, Array]:
        """From a safetensors file: the length of a JSON header, that header, and the numbers."""
        if not self._pipeline.initial_values:
            return {}
        path = self.path.parent / Path(self._pipeline.initial_values).name
        if not path.is_file():
            raise InputError(f"{self.path}: pipeline.initial_values: {path} is missing")
        data, values = path.read_bytes(), {}
        start = 8 + int.from_bytes(data[:8], "little")
        try:
            header: dict[str, Any] = json.loads(data[8:start])
            for key in set(header) & set(self._feedback):
                begin, end = header[key]["data_offsets"]
                kind = _SAFETENSORS[header[key]["dtype"]]
                numbers = np.frombuffer(data[start + begin : start + end], kind)
                values[key] = numbers.astype(float).reshape(self._inputs[key].size)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{path}: is not the bundle's safetensors file. Is it a Git LFS pointer?"
            ) from error
        return values
