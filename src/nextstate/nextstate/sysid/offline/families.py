"""A prior under which a legged robot's like parts are alike, but for a few."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nextstate.core.arrays import Array
from nextstate.robot.robot import Robot
from nextstate.sysid.offline.rigid_body import RigidBody

# Standard deviations of logarithms: of the whole family, and of each member beyond that.
_GAIN, _ROTOR = (0.3, 0.03), (1.0, 0.1)
_TAIL = 0.15  # of a member's coordinate cubed, which leaves room for one motor at half strength


@dataclass(frozen=True)
class Family:
    """Entries of the parameter vector. Their coordinates' mean moves them all."""

    entries: NDArray[np.intp]
    shared: float
    own: float

    def changes(self, coordinates: Array) -> Array:
        """Of the entries' logarithms, from all the coordinates."""
        ours = coordinates[self.entries]
        apart, together = ours - ours.mean(), ours.sum() / np.sqrt(len(ours))
        return np.asarray(self.shared * together + self.own * (apart + _TAIL * apart**3))

    def slopes(self, coordinates: Array) -> Array:
        """The derivative of ``changes`` by the entries' coordinates."""
        ours, count = coordinates[self.entries], len(self.entries)
        steep = self.own * (1 + 3 * _TAIL * (ours - ours.mean()) ** 2)
        return np.asarray(
            self.shared / np.sqrt(count) + steep[:, None] * (np.eye(count) - 1 / count)
        )


def families(robot: Robot, places: dict[str, slice]) -> list[Family]:
    """All the motors' gains, and the rotors of joints with the same place in a limb and limit."""
    parents = RigidBody(robot).kinematics()[:, 0].astype(int) - 1

    def depth(joint: int) -> int:
        return 0 if joint < 0 else 1 + depth(parents[joint])

    kinds = [(depth(joint), effort) for joint, effort in enumerate(robot.max_effort)]
    like = [np.flatnonzero([each == kind for each in kinds]) for kind in dict.fromkeys(kinds)]
    return [
        Family(places["gain"].start + np.arange(len(kinds)), *_GAIN),
        *(Family(places["rotor_inertia"].start + joints, *_ROTOR) for joints in like),
    ]
