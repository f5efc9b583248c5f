"""A prior under which a legged robot's like parts are alike, but for a few."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from nextstate.core.arrays import Array
from nextstate.robot.robot import Robot
from nextstate.sysid.offline.rigid_body import RigidBody

# Standard deviations of logarithms: of the whole family, and of each member beyond that.
_GAIN, _ROTOR = (0.3, 0.03), (1.0, 0.1)
_TAIL = 0.15  # of a member's coordinate cubed, which leaves room for one motor at half strength
_WIDER = 1.4  # times its own deviation, which a family's tails allow for as it is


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

    def widened(self, coordinates: Array, covariance: Array) -> tuple["Family", Array]:
        """As far as a fit shows its members to differ, by MacKay's evidence update.

        ``covariance`` is of the entries' coordinates. Also gives those for about the same values.
        """
        ours, changes = coordinates[self.entries], self.changes(coordinates)
        count, apart = len(ours), changes - changes.mean()
        measured = count - 1 - (np.trace(covariance) - covariance.sum() / count)
        own = min(float(np.sqrt(apart @ apart / max(measured, 1.0))), self.shared)
        if own <= _WIDER * self.own:
            return self, ours
        return replace(self, own=own), ours.mean() + apart / own / (1 + _TAIL * (apart / own) ** 2)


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
