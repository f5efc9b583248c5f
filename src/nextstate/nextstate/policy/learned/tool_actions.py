"""From a policy's actions on the tool to commands, for one robot or a batch along the first axis.

A pose is six numbers here: a position, and the rotation vector from the tool's home orientation.
"""

from collections.abc import Iterable

import numpy as np
import pinocchio

from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.policy.contact.tool_control import ToolControl
from nextstate.policy.learned.senses import Senses, object_index, tool_motion
from nextstate.robot.robot import Robot
from nextstate.robot.spec.policy import AXES, ToolActionSpec

_LEVER = 0.25  # m at which a turn counts against max_lead


class ToolActions:
    """Moves a set-point evenly toward each action's target, and has the tool control follow it."""

    def __init__(self, robot: Robot, spec: ToolActionSpec, ticks: int, count: int = 1) -> None:
        """``ticks`` pass from one action to the next."""
        self._robot, self._spec, self._ticks = robot, spec, ticks
        self._controls = [ToolControl(robot) for _ in range(count)]
        self._moves = [AXES.index(axis) for axis in spec.moves]
        self._pushes = [AXES.index(axis) for axis in spec.pushes]
        self._object = object_index(robot, spec.object) if spec.object else None
        home = robot.tool_pose(robot.home)[0]
        self._upright: Array = home[:3, :3]
        self._home = np.concatenate([home[:3, 3], np.zeros(3)])
        self._fastest = self._strides(spec.max_speed)
        self._lead = np.repeat([spec.max_lead, spec.max_lead / _LEVER], 3)
        self.set_point, self._stride, self._wrench = np.zeros((3, count, 6))

    def restart(self, state: State, indices: Iterable[int] = (0,)) -> None:
        """Put some robots' set-points on their tools."""
        for index in indices:
            self._controls[index].reset()
            position = np.atleast_2d(state.position)[index]
            self.set_point[index] = self._coordinates(self._robot.tool_pose(position)[0])
            self._stride[index] = self._wrench[index] = 0.0

    def aim(self, values: Array, state: State, senses: Senses) -> None:
        """Take a scaled action: what it moves, then what it pushes."""
        frames = tool_motion(self._robot, state)[0].reshape(-1, 4, 4)
        tool, moves = np.array([self._coordinates(frame) for frame in frames]), self._moves
        target = np.tile(self._home, (len(tool), 1))
        target[:, moves] = self._origin(tool, senses)[..., moves] + values[..., : len(moves)]
        # A tool that is pushed aside or sags does not drag its set-point along.
        least = np.minimum(tool - self._lead, self.set_point)
        most = np.maximum(tool + self._lead, self.set_point)
        self._head_for(np.clip(target, least, most), self._fastest)
        self._wrench[:, self._pushes] = values[..., len(moves) :]

    def approach(self, point: Array, speed: float) -> bool:
        """Aim at a point, in the home orientation. Says whether the set-point has arrived."""
        target = np.concatenate([point, np.zeros(3)])
        self._head_for(target, self._strides(speed))
        return bool(np.abs(target - self.set_point).max() < 1e-9)

    def command(self, state: State, felt: Array) -> Array:
        """Advance a tick."""
        self.set_point += self._stride
        rows = np.atleast_2d(state.position, state.velocity, felt)
        commands = [
            control.command(State(position, velocity), self._frame(pose), wrench, on_tool)
            for control, pose, wrench, position, velocity, on_tool in zip(
                self._controls, self.set_point, self._wrench, *rows, strict=True
            )
        ]
        return np.reshape(commands, state.position.shape)

    def _origin(self, tool: Array, senses: Senses) -> Array:
        if self._object is not None:
            position = senses.objects[..., self._object, :3]
            return np.concatenate([position, 0 * position], axis=-1)
        origins = {"home": self._home, "base": np.zeros(6), "tool": tool}
        return origins.get(self._spec.relative_to, self.set_point)

    def _strides(self, speed: float | tuple[float, float, float]) -> Array:
        """The most that the set-point moves in a tick, shape (2, 1), or (6, 1) for each axis."""
        turning = np.full(np.size(speed), self._spec.max_turning)
        return np.asarray(self._robot.period * np.append(speed, turning)[:, None])

    def _head_for(self, target: Array, fastest: Array) -> None:
        stride = (target - self.set_point).reshape(
            len(self.set_point), len(fastest), -1
        ) / self._ticks
        excess = np.linalg.norm(stride, axis=-1, keepdims=True) / fastest
        self._stride = (stride / np.maximum(excess, 1.0)).reshape(-1, 6)

    def _coordinates(self, frame: Array) -> Array:
        return np.concatenate([frame[:3, 3], pinocchio.log3(frame[:3, :3] @ self._upright.T)])

    def _frame(self, pose: Array) -> Array:
        frame = np.eye(4)
        frame[:3, :3], frame[:3, 3] = pinocchio.exp3(pose[3:]) @ self._upright, pose[:3]
        return frame
