"""Keeping a torque robot's adaptation from fighting an obstacle.

At rest a load and an obstacle are the same force. But an obstacle's force is at right angles to
any motion that it allows, so a force counts as a load only once the tool has travelled along it.
"""

import math
from collections import deque

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.kernels import OwnVector, Vector, kernel
from nextstate.robot.robot import Robot

# As shares of the arm's reach:
_STRIDE = 0.005  # the least travel that counts, beyond encoder steps and a table's give
_FLAT = 0.0007  # the rms travel along a direction that is blocked, beside the encoders' noise
_PROOF = 0.03  # the travel over which a force along it comes to count as a load
_PATH_TIME = 1.0  # s of the tool's path that tell which directions are free
_STIFFNESS_SHARE = 0.5  # of the arm's own; an obstacle that is softer passes for a load
_FIRM = 0.35  # of the bound, from which a contact is reported
_FRICTION = 0.5  # of the bound
_YIELDING = 0.03  # s in which an excess is taken back
_SINGULAR = 0.004  # of the tool's compliance; it cannot press in a direction that has less


def flatness(robot: Robot, jacobian: Array, noise: Array) -> float:
    """The rms travel in m below which a direction is blocked, given the positions' noise."""
    return math.hypot(_FLAT * robot.reach, 2 * math.sqrt(np.square(jacobian * noise).sum()))


def regularised(matrix: Array) -> Array:
    """A (3, 3) matrix of the tool, made invertible in singular poses."""
    return np.asarray(matrix + (_SINGULAR * matrix.trace() + 1e-12) * np.eye(3))


class ContactLimit:
    """Efforts have shape (J,), and leave out what the trained model adds. Forces have (3,)."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._reach = robot.reach
        self._path: deque[Array] = deque(maxlen=round(_PATH_TIME / robot.period) + 1)
        self.bound = robot.spec.safety.max_contact_force
        self.restart()

    def restart(self, carried: Array | None = None) -> None:
        """``carried`` is an effort that is known to hold a load, as the arming test shows."""
        self._load = np.zeros(3) if carried is None else self._to_force.dot(carried)
        self._anchor: Array | None = None
        self._path.clear()
        self._has_force, self._blocked = False, np.eye(3)
        self._pressing, self._pressed = np.zeros(3), 0.0  # N; s

    def linearise(self, position: Array, compliance: Array, noise: Array) -> None:
        """Every few ticks, with the joints' compliance under direct's feedback, in rad/(N m).

        ``noise`` is that of the positions.
        """
        self._jacobian = jacobian = self._robot.tool_jacobian(position)
        # The force that an effort puts on whatever blocks the tool, while the rest gives way.
        response = jacobian @ compliance
        self._compliance = regularised(response @ jacobian.T)
        self._flat = flatness(self._robot, jacobian, noise)
        self._to_force = np.linalg.solve(self._compliance, response)
        self._find_blocked()

    def follow(self, position: Array, needed: Array) -> None:
        """Take a tick's pose, and the effort that the robot takes there beyond the model's."""
        place = self._robot.tool_position(position)
        if self._has_force:
            self._path.append(place)
        anchor = self._anchor = place if self._anchor is None else self._anchor
        if (distance := math.dist(place.tolist(), anchor.tolist())) > _STRIDE * self._reach:
            way = (place - anchor) / distance
            unshown = float(way.dot(self._to_force.dot(needed) - self._load))
            share = min(distance / (_PROOF * self._reach), 1.0)
            most = _STIFFNESS_SHARE * distance / float(way.dot(self._compliance).dot(way))
            self._load = self._load + min(max(share * unshown, -most), most) * way
            self._anchor = place

    def limit(self, disturbance: Array, change: Array, rest: Array) -> Array:
        """The observer's next value, beside which adaptation adds ``rest`` to a robot at rest."""
        force = _unshown(self._to_force.dot(rest + disturbance + change), self._load, self.bound)
        self._press(force)
        if self._has_force:
            self._find_blocked()
        self._pressing = blocked = self._blocked.dot(force)
        size = math.hypot(*blocked.tolist())
        self._pressed = (self._pressed + self._robot.period) * (size > _FIRM * self.bound)
        if size <= self.bound:
            return disturbance + change
        if self._pressed > _PATH_TIME and blocked.dot(self._to_force.dot(change)) > 0:
            # Stopping all of the change also bounds a contact elsewhere on the arm.
            blocked, change = blocked - self._blocked.dot(self._to_force.dot(change)), 0 * change
            size = max(math.hypot(*blocked.tolist()), self.bound)
        self._pressing = blocked * self.bound / size
        excess = min(self._robot.period / _YIELDING, 1.0) * (blocked - self._pressing)
        return np.asarray(disturbance + change - excess.dot(self._jacobian))

    def contact(self) -> Array | None:
        """The added effort along directions in which the tool has not moved, if that is firm."""
        is_firm = math.hypot(*self._pressing.tolist()) > _FIRM * self.bound
        return self._pressing.dot(self._jacobian) if is_firm else None

    def _press(self, force: Array) -> None:
        """The path counts from where a force began, so that the approach is no part of it."""
        self._has_force = math.hypot(*force.tolist()) > _FIRM * self.bound
        if not self._has_force and self._path:
            self._path.clear()
            self._blocked = np.eye(3)

    def _find_blocked(self) -> None:
        """A projection onto the directions in which the tool has hardly moved."""
        if self._path:
            path = np.array(self._path)
            travel = (path - path.mean(axis=0)) / self._flat
            self._blocked = np.linalg.inv(np.eye(3) + travel.T @ travel / len(travel))


@kernel
def _unshown(force: OwnVector, load: Vector, bound: float) -> Array:
    """Letting go of a load is never a fight, so anything from none to all of it is shown."""
    # What lifts no weight may have been the friction of the approach.
    lift, down = max(load[2], 0.0), min(load[2], 0.0)
    sideways = math.sqrt(load[0] ** 2 + load[1] ** 2 + down**2)
    kept = 1 - min(_FRICTION * bound / (sideways + 1e-12), 1.0)
    shown = kept * load[0], kept * load[1], lift + kept * down
    along = force[0] * shown[0] + force[1] * shown[1] + force[2] * shown[2]
    share = min(max(along / (shown[0] ** 2 + shown[1] ** 2 + shown[2] ** 2 + 1e-12), 0.0), 1.0)
    for axis in range(3):
        force[axis] -= share * shown[axis]
    return force
