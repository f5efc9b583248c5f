"""Joining networks into one ONNX file, so that a robot runs one kind of file whatever the export.

A value here is the name of a flat float32 tensor.
"""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper, version_converter

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.policy.importers.onnx_file import OnnxFile
from nextstate.policy.learned.onnx_policy import OnnxPolicy

_OLDEST_OPSET = 13
_OLDEST_FORMAT = 7  # that has this opset


class Assembly:
    """A network with one observation, one action, and state that starts from zeros."""

    def __init__(self, files: Mapping[str, OnnxFile]) -> None:
        models = {name: file.whole() for name, file in files.items()}
        self._opset = max(_OLDEST_OPSET, *map(_opset, models.values()))
        self._models = {name: self._upgraded(each, files[name]) for name, each in models.items()}
        self._graph = helper.make_graph([], "policy", [], [])
        self._starts: dict[str, tuple[str, str]] = {}  # by state: its port's name, its first value
        self.size = 0  # of the observation
        self._row = self.op("Reshape", "obs", self.constant([-1], np.int64))

    def sense(self, size: int) -> str:
        """The next values of the observation."""
        start, self.size = self.size, self.size + size
        return self.part(self._row, start, size)

    def part(self, value: str, start: int, size: int) -> str:
        """Some neighbouring values."""
        ends = (self.constant([end], np.int64) for end in (start, start + size))
        return self.op("Slice", value, *ends)

    def constant(self, values: Any, kind: Any = np.float32) -> str:
        """Numbers that are kept in the file."""
        name = f"constant{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.array(values, kind), name))
        return name

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        """The result of one of ONNX's operators."""
        name = f"value{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def state(self, start: Array) -> str:
        """What ``remember`` was given on the last tick, and on the first ``start``."""
        port, first = f"state{len(self._starts)}", self.constant(np.ravel(start))
        self._graph.input.append(_port(f"{port}_in", [start.size]))
        value = self.op("Add", f"{port}_in", first)
        self._starts[value] = port, first
        return value

    def remember(self, state: str, value: str) -> None:
        """Keep a value for the next tick."""
        port, first = self._starts[state]
        self._graph.node.append(helper.make_node("Sub", [value, first], [f"{port}_out"]))

    def ports(self, model: str) -> dict[str, int]:
        """The size of each of a model's inputs."""
        return {port.name: math.prod(_shape(port)) for port in _inputs(self._models[model])}

    def run(self, model: str, inputs: Mapping[str, str]) -> dict[str, str]:
        """A model's outputs by name. Each model can run once."""
        prefix = f"{model}/"
        inner = compose.add_prefix(self._models[model], prefix)
        for port in _inputs(inner):
            shape = self.constant(_shape(port), np.int64)
            value = self.op("Reshape", inputs[port.name.removeprefix(prefix)], shape)
            kind = port.type.tensor_type.elem_type
            self._graph.node.append(helper.make_node("Cast", [value], [port.name], to=kind))
        self._graph.node.extend(inner.graph.node)
        self._graph.initializer.extend(inner.graph.initializer)
        self._models[model], flat = inner, self.constant([-1], np.int64)
        return {
            port.name.removeprefix(prefix): self.op(
                "Reshape", self.op("Cast", port.name, to=TensorProto.FLOAT), flat
            )
            for port in inner.graph.output
        }

    def act(self, model: str, network: OnnxPolicy, observation: str) -> str:
        """A policy's action, with its inputs and its state as it has them when it runs alone."""
        sizes, start = self.ports(model), 0
        inputs = {name: self.state(np.zeros(sizes[name])) for name in network.feeds}
        for name, size in network.inputs.items():
            inputs[name], start = self.part(observation, start, size), start + size
        if network.has_clock:
            raise InputError("a policy that tracks a motion cannot be joined to another network")
        outputs = self.run(model, inputs)
        for name, output in network.feeds.items():
            self.remember(inputs[name], outputs[output])
        return outputs[network.action]

    def save(self, path: Path, *action: str) -> None:
        """Write it, with the given values one after another as its action."""
        graph = onnx.GraphProto()
        graph.CopyFrom(self._graph)
        graph.node.append(helper.make_node("Concat", action, ["actions"], axis=0))
        graph.input.insert(0, _port("obs", [1, self.size]))
        graph.output.append(_port("actions", None))
        graph.output.extend(_port(f"{port}_out", None) for port, _ in self._starts.values())
        models = self._models.values()
        opsets = {each.domain: each.version for model in models for each in model.opset_import}
        whole = helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid(*each) for each in opsets.items()],
            functions=[function for model in models for function in model.functions],
            ir_version=max(_OLDEST_FORMAT, *(model.ir_version for model in models)),
        )
        path.write_bytes(whole.SerializeToString())

    def _upgraded(self, model: onnx.ModelProto, file: OnnxFile) -> onnx.ModelProto:
        if _opset(model) == self._opset:
            return model
        try:
            return version_converter.convert_version(model, self._opset)
        except Exception as error:  # its errors share no base class
            raise InputError(f"{file.path}: export it with opset {self._opset}: {error}") from error


def _opset(model: onnx.ModelProto) -> int:
    return max(
        (each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), default=0
    )


def _inputs(model: onnx.ModelProto) -> list[Any]:
    constants = {tensor.name for tensor in model.graph.initializer}
    return [port for port in model.graph.input if port.name not in constants]


def _shape(port: Any) -> list[int]:
    """A dimension with no size is the batch."""
    return [dimension.dim_value or 1 for dimension in port.type.tensor_type.shape.dim]


def _port(name: str, shape: list[int] | None) -> Any:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
