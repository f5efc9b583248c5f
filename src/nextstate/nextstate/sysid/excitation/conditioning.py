"""How well a motion tells a robot's parameters apart."""

import numpy as np
from scipy import linalg

from nextstate.core.arrays import Array
from nextstate.policy.tracking.task import Trajectory
from nextstate.robot.robot import Robot
from nextstate.sysid.offline.rigid_body import RigidBody

_RANDOM_STATES = 200
_TURNING = 0.05  # of the velocity limit, over which dry friction changes sign


def sample(path: Trajectory, times: Array) -> Array:
    """Positions, velocities and accelerations, shape (3, N, J)."""
    points = [path.at(time) for time in times]
    return np.array([[p.position, p.velocity, p.acceleration] for p in points]).swapaxes(0, 1)


class BaseRegressor:
    """Torque by the independent inertial, rotor and friction parameters. Motions are (3, N, J).

    Rows are shares of each joint's effort limit. Columns have unit size on random states, so that
    neither units nor the motion being judged set the scale.
    """

    def __init__(self, robot: Robot) -> None:
        self._robot, self._rigid = robot, RigidBody(robot)
        dynamics = robot.dynamics
        joint_terms = robot.rotor_inertia, dynamics.damping, dynamics.dry_friction
        self._described = np.concatenate([dynamics.body_parameters.ravel(), *joint_terms])
        motion = np.random.default_rng(0).uniform(-1, 1, (3, _RANDOM_STATES, len(robot.joints)))
        motion[0] = robot.home + motion[0] * np.minimum((robot.upper - robot.lower) / 2, np.pi)
        motion[1:] *= robot.max_velocity / 2
        rows = self._full(motion).reshape(-1, len(self._described))
        sizes = np.sqrt(np.mean(rows**2, axis=0))
        # Descriptions round their right angles, which must not make a parameter seem felt.
        felt = np.flatnonzero(sizes > 1e-5 * sizes.max())
        triangle, order = linalg.qr(rows[:, felt] / sizes[felt], mode="r", pivoting=True)
        pivots = np.abs(np.diag(triangle))
        self._columns = felt[order[pivots > 1e-2 * pivots[0]]]
        self._sizes = sizes[self._columns]

    def __len__(self) -> int:
        return len(self._columns)

    def rows(self, motion: Array) -> tuple[Array, Array]:
        """The regressor (N, J, P), and the described robot's share of its effort limit (N, J)."""
        full = self._full(motion)
        return full[..., self._columns] / self._sizes, full @ self._described

    def condition(self, motion: Array) -> float:
        """The largest singular value over the smallest, at most 1e16."""
        values = linalg.svdvals(self.rows(motion)[0].reshape(-1, len(self)))
        return float(values[0] / max(values[-1], 1e-16 * values[0]))

    def _full(self, motion: Array) -> Array:
        robot, (_, velocity, acceleration) = self._robot, motion
        own = acceleration, velocity, np.tanh(velocity / (_TURNING * robot.max_velocity))
        diagonals = [term[..., None] * np.eye(len(robot.joints)) for term in own]
        full = np.concatenate([self._rigid.regressor(*motion), *diagonals], axis=2)
        return np.asarray(full / robot.max_effort[:, None])
