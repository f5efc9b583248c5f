"""The reference motion inside a motion-tracking export of BeyondMimic or mjlab."""

import math
from typing import TypeGuard

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.policy.learned.onnx_policy import OnnxPolicy
from nextstate.robot.rotations import rotation_matrix

OUTPUTS = ["joint_pos", "joint_vel", "body_pos_w", "body_quat_w"]


def holds_motion(network: object) -> TypeGuard[OnnxPolicy]:
    """Whether a network also gives the motion that it tracks."""
    return (
        isinstance(network, OnnxPolicy)
        and network.has_clock
        and set(OUTPUTS) <= set(network.outputs)
    )


class MotionClip:
    """The frame for the network's coming tick. After its end, the export repeats the last."""

    def __init__(self, network: OnnxPolicy) -> None:
        self._network = network
        self.reset()

    def reset(self) -> None:
        """Start again from wherever the robot then is."""
        self._tick = -1
        self._placement: tuple[Array, Array] | None = None

    def joints(self) -> tuple[Array, Array]:
        """Positions and velocities, in the policy's order."""
        position, velocity, _, _ = self._frame()
        return position.ravel(), velocity.ravel()

    def seen_from(self, body: int, position: Array, rotation: Array) -> tuple[Array, Array]:
        """Where the motion has a body, in the frame of the robot's own with the given pose.

        The first call turns and shifts the motion along the floor to start at the robot.
        """
        _, _, positions, quaternions = self._frame()
        if not 0 <= body < positions.size // 3:
            raise InputError(f"params.body: got {body}. Accepted: 0 to {positions.size // 3 - 1}")
        wanted = positions.reshape(-1, 3)[body]
        wxyz = quaternions.reshape(-1, 4)[body]
        attitude = rotation_matrix(np.roll(wxyz, -1))
        if self._placement is None:
            half = (_heading(rotation) - _heading(attitude)) / 2
            turn = rotation_matrix(np.array([0.0, 0.0, math.sin(half), math.cos(half)]))
            self._placement = turn, (position - turn @ wanted) * [1, 1, 0]
        turn, shift = self._placement
        return rotation.T @ (turn @ wanted + shift - position), rotation.T @ turn @ attitude

    def _frame(self) -> list[Array]:
        if self._tick != self._network.ticks:
            self._tick, self._values = self._network.ticks, self._network.look_up(OUTPUTS)
        return self._values


def _heading(rotation: Array) -> float:
    return math.atan2(rotation[1, 0], rotation[0, 0])
