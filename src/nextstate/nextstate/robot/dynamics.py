"""Rigid-body terms of a fixed-base robot, in the robot file's joint order."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np
import pinocchio

from nextstate.core.arrays import Array
from nextstate.robot.chain import Chain

SLIP_SPEED = 0.01  # rad/s over which models let dry friction change sign
BODY_PARAMETERS = ("m", "mx", "my", "mz", "Ixx", "Ixy", "Iyy", "Ixz", "Iyz", "Izz")


class Dynamics:
    """The description's dynamics with rotor inertia and viscous damping. Not thread-safe.

    A *body* is everything that moves rigidly with one joint. Its parameters are in the order
    of ``BODY_PARAMETERS``, about the joint's frame. The base frame is level: a robot on a wall
    is turned within it.
    """

    def __init__(self, urdf: str, joints: Sequence[str], rotor_inertia: Array) -> None:
        self._model = pinocchio.buildModelFromXML(urdf)
        self._data = self._model.createData()
        self._ids = [int(self._model.getJointId(name)) for name in joints]
        self._ours = np.array([self._model.joints[i].idx_v for i in self._ids])
        self._theirs = np.argsort(self._ours)
        columns = np.concatenate([10 * (i - 1) + np.arange(10) for i in self._ids])
        self._regressor_cells = self._ours[:, None] + len(joints) * columns  # in Fortran order
        ours = self._ours[:, None]  # Pinocchio fills only the upper triangle of the mass matrix
        self._upper_cells = len(joints) * np.minimum(ours, ours.T) + np.maximum(ours, ours.T)
        self._chains: dict[str, Chain] = {}
        self._points: dict[tuple[int, bytes], int] = {}  # the frame of each, by body and place
        self.rotor_inertia = rotor_inertia
        self.damping: Array = np.array(self._model.damping)[self._ours]  # N m s/rad
        self.dry_friction: Array = np.array(self._model.friction)[self._ours]  # N m
        self.body_parameters: Array = np.array(  # (J, 10)
            [self._model.inertias[i].toDynamicParameters() for i in self._ids]
        )

    def copy(self) -> "Dynamics":
        """One whose bodies and rotors may be changed."""
        other = copy.copy(self)
        other._model = self._model.copy()
        other._data = other._model.createData()
        return other

    def set_bodies(self, bodies: Array) -> None:
        """Replace the bodies' parameters, shape (J, 10). Masses must be positive."""
        self.body_parameters = bodies
        for index, body in zip(self._ids, bodies, strict=True):
            self._model.inertias[index] = pinocchio.Inertia.FromDynamicParameters(body)

    def inverse(self, position: Array, velocity: Array, acceleration: Array) -> Array:
        """The torque that gives an acceleration, dry friction apart."""
        order = self._theirs
        rigid = pinocchio.rnea(
            self._model, self._data, position[order], velocity[order], acceleration[order]
        )
        return np.asarray(
            rigid[self._ours] + self.rotor_inertia * acceleration + self.damping * velocity
        )

    def gravity(self, position: Array) -> Array:
        """The torque that holds a pose."""
        torque = pinocchio.computeGeneralizedGravity(
            self._model, self._data, position[self._theirs]
        )
        return np.asarray(torque[self._ours])

    def mass_matrix(self, position: Array) -> Array:
        """Shape (J, J), rotor inertia included."""
        upper = pinocchio.crba(self._model, self._data, position[self._theirs])
        mass: Array = upper.take(self._upper_cells)
        mass.ravel()[:: len(mass) + 1] += self.rotor_inertia
        return mass

    def free_inertia(self, position: Array) -> Array:
        """What each joint feels while the others are free to give way, in kg m^2."""
        return np.asarray(1.0 / np.linalg.inv(self.mass_matrix(position)).diagonal())

    def regressor(self, position: Array, velocity: Array, acceleration: Array) -> Array:
        """Shape (J, 10 J): times the flattened body parameters, it is the rigid-body torque."""
        order = self._theirs
        regressor = pinocchio.computeJointTorqueRegressor(
            self._model, self._data, position[order], velocity[order], acceleration[order]
        )
        ours: Array = regressor.ravel("F").take(self._regressor_cells)
        return ours

    def joint_frames(self, position: Array) -> Array:
        """Each joint's frame in the base frame, shape (J, 4, 4)."""
        pinocchio.forwardKinematics(self._model, self._data, position[self._theirs])
        return np.array([self._data.oMi[i].homogeneous for i in self._ids])

    def jacobian(self, position: Array, link: str) -> Array:
        """Shape (3, J): joint velocities to the velocity of a link's origin, in the base frame."""
        frame = self._model.getFrameId(link, pinocchio.FrameType.BODY)
        return self._frame_jacobian(position, frame)

    def point_position(self, position: Array, body: int, point: Array) -> Array:
        """Where a point in a body's frame is in the base frame, shape (3,)."""
        pinocchio.forwardKinematics(self._model, self._data, position[self._theirs])
        place: Array = self._data.oMi[self._ids[body]].act(point)
        return place

    def point_jacobian(self, position: Array, body: int, point: Array) -> Array:
        """Shape (3, J): joint velocities to the velocity of that point."""
        return self._frame_jacobian(position, self._frame_at(body, point))

    def frame_pose(self, position: Array, body: int, frame: Array) -> tuple[Array, Array]:
        """A (4, 4) frame of a body in the base frame, and the Jacobian (6, J) of its twist."""
        pose, jacobian = self._pose(position, self._frame_at(body, frame))
        return pose.homogeneous, jacobian

    def link_position(self, position: Array, link: str) -> Array:
        """A link's origin in the base frame, shape (3,)."""
        pinocchio.forwardKinematics(self._model, self._data, position[self._theirs])
        frame = self._model.getFrameId(link, pinocchio.FrameType.BODY)
        return np.array(pinocchio.updateFramePlacement(self._model, self._data, frame).translation)

    def link_pose(self, position: Array, link: str) -> tuple[pinocchio.SE3, Array]:
        """A link's frame in the base frame, and the Jacobian (6, J) of its velocity and spin."""
        return self._pose(position, self._model.getFrameId(link, pinocchio.FrameType.BODY))

    def chain(self, link: str) -> Chain:
        """A link's origin, for batches of poses."""
        if link not in self._chains:
            zero = np.zeros(len(self._ids))
            frame = self._model.getFrameId(link, pinocchio.FrameType.BODY)
            twists = pinocchio.computeFrameJacobian(
                self._model, self._data, zero, frame, pinocchio.WORLD
            ).reshape(6, -1)[:, self._ours]
            order = [int(joint) for joint in self._theirs[::-1] if twists[:, joint].any()]
            self._chains[link] = Chain(self.link_position(zero, link), twists.T, order)
        return self._chains[link]

    def moving_links(self) -> dict[str, tuple[int, Array]]:
        """For each link that moves: its body's index, and its (4, 4) frame in that body's."""
        links = self._links()
        return {name: (self._ids.index(j), frame) for name, j, frame in links if j in self._ids}

    def fixed_links(self) -> dict[str, Array]:
        """For each link that does not, its (4, 4) frame in the base frame."""
        return {name: frame for name, joint, frame in self._links() if joint == 0}

    def _links(self) -> Iterator[tuple[str, int, Array]]:
        for frame in self._model.frames:
            # Pinocchio 3 renamed ``parent``, and NumPy 1.26 installs get Pinocchio 2.
            joint = frame.parentJoint if hasattr(frame, "parentJoint") else frame.parent
            if frame.type == pinocchio.FrameType.BODY:
                yield frame.name, joint, frame.placement.homogeneous

    def _frame_at(self, body: int, place: Array) -> int:
        """Pinocchio's frame for a point or a (4, 4) frame of a body, added when first needed."""
        if (key := (body, place.tobytes())) not in self._points:
            placement = pinocchio.SE3(np.eye(3), place) if place.ndim == 1 else pinocchio.SE3(place)
            kind = pinocchio.FrameType.OP_FRAME
            frame = pinocchio.Frame(repr(key), self._ids[body], 0, placement, kind)
            self._points = {**self._points, key: int(self._model.addFrame(frame))}
            self._data = self._model.createData()
        return self._points[key]

    def _pose(self, position: Array, frame: int) -> tuple[pinocchio.SE3, Array]:
        jacobian = pinocchio.computeFrameJacobian(
            self._model, self._data, position[self._theirs], frame, pinocchio.LOCAL_WORLD_ALIGNED
        )
        pose = pinocchio.updateFramePlacement(self._model, self._data, frame)
        return pose.copy(), jacobian.reshape(6, -1)[:, self._ours]

    def _frame_jacobian(self, position: Array, frame: int) -> Array:
        jacobian = pinocchio.computeFrameJacobian(
            self._model, self._data, position[self._theirs], frame, pinocchio.LOCAL_WORLD_ALIGNED
        )
        ours: Array = jacobian.reshape(6, -1)[:3].take(self._ours, axis=1)
        return ours
