"""A stiffness for each direction of the tool: impedance on torque, and admittance on servos.

Both belong to the policy, and know only the description. Twists and wrenches have shape (6,).
"""

import numpy as np

from nextstate.core.arrays import Array, clip
from nextstate.core.kernels import OwnMatrix, OwnVector, kernel
from nextstate.robot.robot import Robot

_FASTEST = 0.35  # rad in a tick; a spring that rings faster is unstable with a tick of delay
_SINGULAR = 1e-4  # of the mean mobility; the tool is taken not to move in a direction with less
_ADMITTANCE_DELAY = 0.1  # s from a force to the servos' giving way, beside their own response
_SERVOS_SHARE = 0.2  # the most of the giving way that is left to them, whose gains may be a guess
_LIGHT = 0.05  # of max_contact_force: so much may be noise, and is left to the damper
_FASTEST_YIELD = np.repeat([0.1, 0.5], 3)  # m/s and rad/s


class ComplianceAxes:
    """The six directions of the robot file's ``compliance``."""

    def __init__(self, robot: Robot) -> None:
        spec = robot.spec.compliance
        given = np.array([*spec.stiffness, *spec.angular_stiffness], dtype=float)
        self.chosen: Array = 1.0 * ~np.isnan(given)
        self.stiffness: Array = np.nan_to_num(given)
        self._follows_tool, self._identity = spec.frame == "tool", np.eye(6)

    def turn(self, pose: Array) -> Array:
        """Shape (6, 6): from the base's axes to these."""
        if not self._follows_tool:
            return self._identity
        turn = np.zeros((6, 6))
        turn[:3, :3] = turn[3:, 3:] = pose[:3, :3].T
        return turn

    def yielding(self, pose: Array) -> Array:
        """Shape (6, 6): the projection onto the directions that have a stiffness of their own."""
        turn = self.turn(pose)
        return np.asarray(turn.T * self.chosen @ turn)


def servo_stiffness(robot: Robot) -> Array:
    """In N m/rad. Around a velocity servo it is that of the tracker's position loop."""
    is_position = robot.spec.command.kind == "position"
    return robot.servo.gain * (1.0 if is_position else robot.spec.policy.bandwidth / 2)


class Impedance:
    """Directions without a stiffness of their own get the tracker's bandwidth."""

    def __init__(self, robot: Robot) -> None:
        self._robot, self._axes = robot, ComplianceAxes(robot)
        self._rates = robot.spec.policy.bandwidth, _FASTEST / robot.period

    def acceleration(
        self,
        position: Array,
        tool: tuple[Array, Array],
        errors: tuple[Array, Array],
        posture: Array,
        wrench: Array,
    ) -> Array:
        """Of the joints in free space, for the ``errors`` of the tool's pose and twist.

        ``tool`` is from ``Robot.tool_pose``. Of the acceleration ``posture`` only what leaves the
        tool alone is kept. ``wrench`` is for the tool to exert.
        """
        axes, mass = self._axes, self._robot.dynamics.mass_matrix(position)
        turn = axes.turn(tool[0])
        wanted = np.array([*errors, wrench]) @ turn.T
        settings = axes.chosen, axes.stiffness, *self._rates
        return _impedance(mass, turn @ tool[1], wanted, posture, *settings)


@kernel
def _modes(root: OwnMatrix, springs: OwnMatrix, fastest: float) -> tuple[Array, Array]:
    """Their wrenches as columns, and their rates in rad/s. ``root`` is the mobility's."""
    squares, modes = np.linalg.eigh(root.T @ springs @ root)
    return np.linalg.inv(root).T @ modes, np.minimum(np.sqrt(np.abs(squares)), fastest)


@kernel
def _impedance(
    mass: OwnMatrix,
    jacobian: OwnMatrix,
    wanted: OwnMatrix,
    posture: OwnVector,
    chosen: OwnVector,
    stiffness: OwnVector,
    bandwidth: float,
    fastest: float,
) -> Array:
    response = np.linalg.inv(mass) @ jacobian.T
    mobility = jacobian @ response
    for first in (0, 3):
        mean = np.diag(mobility)[first : first + 3].mean()
        for axis in range(first, first + 3):
            mobility[axis, axis] += _SINGULAR * mean + 1e-9
    # The other directions feel the inertia that they have while the chosen ones give way.
    others = np.outer(1 - chosen, 1 - chosen)
    springs = bandwidth**2 * others * np.linalg.inv(mobility * others + np.diag(chosen))
    # A long tool couples the directions, so each mode of vibration is bounded and damped.
    root = np.ascontiguousarray(np.linalg.cholesky(mobility))
    shapes, rates = _modes(root, springs + np.diag(stiffness), fastest)
    force = shapes @ (rates**2 * (wanted[0] @ shapes))
    # A soft direction is damped as the tracker's spring would be, which bounds its speed.
    firm = np.maximum(stiffness, chosen / np.diag(mobility) * bandwidth**2)
    shapes, rates = _modes(root, springs + np.diag(firm), fastest)
    force += shapes @ (2 * rates * (wanted[1] @ shapes))
    force += wanted[2] - np.linalg.solve(mobility, jacobian @ posture)
    acceleration: Array = posture + response @ force
    return acceleration


class Admittance:
    """Moves the tool's set-point as a spring and a damper would move under the force on it.

    The loop through a rigid obstacle has the servos' own stiffness for its gain. The damper is as
    light as keeps that stable, so a stiff arm gives way slowly.
    """

    def __init__(self, robot: Robot) -> None:
        self._robot, self._axes = robot, ComplianceAxes(robot)
        self._servos = servo_stiffness(robot)
        self._delay = _ADMITTANCE_DELAY + float(np.median(robot.servo.damping / self._servos))
        self._light_force = _LIGHT * robot.spec.safety.max_contact_force
        self.reset()

    def reset(self) -> None:
        """Go back to the set-point."""
        self._offset: Array = np.zeros(6)

    def offset(self, tool: tuple[Array, Array], wrench: Array, travel: Array) -> Array:
        """Advance a tick under a wrench on the tool, and give the displacement.

        ``travel`` is how far the set-point moves on this tick, in m, shape (3,).
        """
        axes, period = self._axes, self._robot.period
        turn = axes.turn(tool[0])
        give = np.square(turn @ tool[1]) @ (1 / self._servos) + 1e-12
        damping = self._delay / give
        # The servos are a spring in series, and have done a share of the giving way.
        share = 1 - np.minimum(axes.stiffness * give, _SERVOS_SHARE)
        unbalanced = share * axes.chosen * (turn @ wrench) - axes.stiffness * self._offset
        speed = unbalanced / (damping + period * axes.stiffness)
        self._offset = self._offset + period * clip(speed, -_FASTEST_YIELD, _FASTEST_YIELD)
        self._absorb(turn[:3, :3] @ travel, unbalanced[:3])
        return np.asarray(self._offset @ turn)

    def _absorb(self, travel: Array, unbalanced: Array) -> None:
        """Let travel against a force load the spring, and not push the tool on into a surface.

        Through the damper alone that would take its speed times the damping, which on a stiff arm
        is hundreds of newtons. The spring is loaded no further than the force would load it.
        """
        against = np.maximum(-np.sign(travel) * unbalanced, 0.0)
        most = np.minimum(np.abs(travel), against / (self._axes.stiffness[:3] + 1e-9))
        share = clip(against / self._light_force - 1, 0.0, 1.0)
        self._offset[:3] -= np.sign(travel) * share * most
