"""A bounded residual (Johannink et al. 2018) on the robot's own policy, which stays frozen."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import onnx
from gymnasium import spaces
from onnx import compose, helper, numpy_helper, version_converter
from pydantic import PositiveFloat

from nextstate.core.arrays import Array
from nextstate.policy.learned.interface import Actions
from nextstate.policy.learned.onnx_policy import OnnxPolicy
from nextstate.rl.methods.frozen_policy import FrozenPolicy, own_policy_file
from nextstate.rl.part import Method, Part
from nextstate.rl.world import World

if TYPE_CHECKING:
    from nextstate.rl.job import Job
    from nextstate.rl.learner import LearnerDesign

_FROZEN = "frozen_"  # before each name in the frozen network


class Residual(Method):
    """The export holds both networks."""

    kind: Literal["residual"] = "residual"
    bound: PositiveFloat = 0.3  # the most that it adds to an action
    roles = ("what training starts from",)

    def part(self, job: "Job") -> Part[Any]:
        return _ResidualPart(self, job)


class _ResidualPart(Part[Residual]):
    def check(self) -> None:
        self._file = own_policy_file(self)
        self._frozen = OnnxPolicy(self._file)
        self._model = onnx.load(self._file)
        takes = {port.name: port.type.tensor_type.elem_type for port in self._model.graph.input}
        if [takes[name] for name in self._frozen.inputs] != [onnx.TensorProto.FLOAT]:
            raise self.refusal(f"{self._file}: accepted is one observation, in single precision")

    def design(self, design: "LearnerDesign") -> None:
        design.action_space = spaces.Box(-1.0, 1.0, (Actions(self.job.robot).size,), np.float32)

    def equip(self, world: World) -> None:
        frozen = FrozenPolicy(self._file, world)

        def add(residual: Array) -> Array:
            return frozen() + self.method.bound * np.clip(residual, -1.0, 1.0)

        world.transform = add

    def complete(self, model: onnx.ModelProto) -> onnx.ModelProto:
        """action = clip(frozen) + bound * clip(residual), with the state of both."""
        ours, theirs = (_opset(each) for each in (model, self._model))
        frozen = version_converter.convert_version(self._model, ours) if theirs < ours else None
        other = compose.add_prefix(frozen or self._model, _FROZEN).graph
        model = version_converter.convert_version(model, theirs) if theirs > ours else model
        model.ir_version = max(model.ir_version, self._model.ir_version)
        graph, (seen,) = model.graph, self._frozen.inputs
        observation, action = graph.input[0].name, graph.output[0].name
        for node in graph.node:
            for names in (node.input, node.output):
                names[:] = ["residual" if name == action else name for name in names]
        taken = next(port for port in other.input if port.name == _FROZEN + seen)
        low, high = self.job.robot.spec.policy.action.clip or (-np.inf, np.inf)
        numbers = {"low": low, "high": high, "less": -1, "more": 1, "bound": self.method.bound}
        shape = [size.dim_value or 1 for size in taken.type.tensor_type.shape.dim]
        constants = {name: np.array(value, np.float32) for name, value in numbers.items()}
        constants |= {"given_shape": np.array(shape), "row_shape": np.array([1, -1])}
        graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in constants.items())
        graph.initializer.extend(other.initializer)
        graph.node.append(helper.make_node("Reshape", [observation, "given_shape"], [taken.name]))
        graph.node.extend(other.node)
        for operation, inputs, output in (
            ("Reshape", [_FROZEN + self._frozen.action, "row_shape"], "base"),
            ("Clip", ["base", "low", "high"], "clipped_base"),
            ("Clip", ["residual", "less", "more"], "clipped_residual"),
            ("Mul", ["clipped_residual", "bound"], "bounded"),
            ("Add", ["clipped_base", "bounded"], action),
        ):
            graph.node.append(helper.make_node(operation, inputs, [output]))
        for state, output in self._frozen.feeds.items():
            graph.input.extend(port for port in other.input if port.name == _FROZEN + state)
            graph.output.extend(port for port in other.output if port.name == _FROZEN + output)
        return model


def _opset(model: onnx.ModelProto) -> int:
    return int(next(each.version for each in model.opset_import if each.domain in ("", "ai.onnx")))
