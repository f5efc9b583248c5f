"""Contact in the desired next state: the source's motion along the directions that are free, and
its force along the others.

The source is stepped without the scene, since a pose that is a millimetre off would give it
forces that mean nothing. The contact that the tool feels is put back here.
"""

import math
from dataclasses import replace

import numpy as np

from nextstate.core.arrays import Array, clip
from nextstate.core.ticks import Desired, ExternalForce, Layers, Measurement, State, Touch
from nextstate.policy.contact.compliance import Admittance, ComplianceAxes, servo_stiffness
from nextstate.policy.contact.surfaces import Surface, Surfaces, blocked_directions, free_directions
from nextstate.policy.tracking.task import Waypoint
from nextstate.robot.robot import Robot
from nextstate.robot.tool_space import least_motion

_FELT = (1.0, 2.5)  # standard deviations between which a force comes to count as a contact
# Giving way to a force that is not there is the lesser harm, so a large one counts however unsure.
_MOST_DEVIATION, _LEVER = 0.15, 0.1  # of max_contact_force; of the reach
_FRICTION = 2.0  # standard deviations of the force, up to which it may be that of stuck joints
_SETTLING = 0.15  # s in which a surface is moved to where it is felt
_FORGETTING = 0.5  # s in which it goes back, once the tool has left it
_YIELDING = 0.3  # s for which the reference goes on giving way after a contact


class Touching:
    """Call ``sense`` on each tick, and ``complete`` with what the source did on it."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        most = _MOST_DEVIATION * robot.spec.safety.max_contact_force
        self._most_deviation = np.repeat([most, _LEVER * robot.reach * most], 3)
        self._axes = ComplianceAxes(robot)
        self._surfaces = Surfaces(robot) if robot.surroundings.has_surfaces else None
        admits = robot.spec.compliance.is_set and not robot.servo.is_identity
        self._admittance = Admittance(robot) if admits and robot.spec.policy.has_reference else None
        self.forget()

    @staticmethod
    def is_needed(robot: Robot) -> bool:
        """Whether the robot's files speak of touching anything."""
        is_meant = robot.surroundings.has_surfaces or robot.spec.compliance.is_set
        return is_meant and not robot.has_free_base

    def forget(self) -> None:
        """Start afresh, as after the monitor has had the robot."""
        self._offset: Array = np.zeros(3)  # m from where the scene has a surface to where it is
        self._free: Array | None = None
        self._is_tracking, self._has_moved = True, False
        self._felt, self._yielded = np.zeros(6), 0.0
        self.shift: Array | None = None  # of the joints, by which the task is displaced
        if self._admittance:
            self._admittance.reset()

    def sense(
        self,
        now: Measurement,
        external: ExternalForce | None,
        layers: Layers,
        wanted: Waypoint | None,
    ) -> None:
        """Find what the tool is at, and whether it touches that."""
        robot, position = self._robot, now.state.position
        if wanted and not self._is_tracking:  # a learned policy has ended
            self.forget()
        # A hold begins where the robot is, and must not go looking for a surface.
        self._is_tracking = wanted is not None
        self._has_moved |= wanted is None or bool(wanted.velocity.any())
        self._tool = tool = robot.tool_pose(position)
        near, normal = self._find(now)
        certainty = self._feel(external, normal)
        self._yielded = max(bool(near), certainty, self._yielded - robot.period / _YIELDING)
        adapts = layers.observer and not layers.shadow and self._has_moved
        if not (near and adapts):
            self._offset = self._offset * math.exp(-robot.period / _FORGETTING)
        elif normal is not None and near[0].is_fixed:
            self._move_surface(near[0], certainty)
        displacement = np.concatenate([self._offset, np.zeros(3)])
        if self._admittance:
            travel = robot.period * tool[1][:3] @ (wanted.velocity if wanted else 0 * position)
            displacement += self._admittance.offset(tool, self._felt, travel)
        self.shift = None
        if np.abs(displacement).max() > 1e-7:
            self.shift = least_motion(tool[1], np.diag(robot.radian**2)) @ displacement

    def displaced(self, waypoint: Waypoint) -> Waypoint:
        """A point of the task, as it has to be followed here."""
        if self.shift is None:
            return waypoint
        return replace(waypoint, position=waypoint.position + self.shift)

    def complete(self, desired: Desired) -> Desired:
        """With the contact that is meant, and a motion that does not go through it."""
        if (free := self._free) is None:
            return desired
        robot, start, jacobian = self._robot, desired.start, self._tool[1]
        mobility = np.linalg.inv(robot.dynamics.mass_matrix(start.position))
        to_joints, blocked = least_motion(jacobian, mobility), np.eye(6) - free
        pressing = -blocked @ (self._spare_effort(desired) @ to_joints)
        if not robot.servo.is_identity:
            pressing = self._meant_of_servos(pressing)
        end, reference = desired.next, desired.reference
        if robot.servo.is_identity and (felt := float(np.linalg.norm(self._borne[:3]))):
            # An impact is felt late. No more than the source presses with predicts no rebound.
            share = min(max(float(pressing[:3] @ self._borne[:3]) / felt**2, 0.0), 1.0)
            kick = robot.period * mobility @ (share * self._borne @ jacobian)
            end = State(end.position + robot.period / 2 * kick, end.velocity + kick)
        if desired.goal is not None:  # being held back by a surface is no error of tracking
            held_back = self._yielded * to_joints @ blocked @ jacobian
            state = desired.measurement.state
            reference = State(
                reference.position + held_back @ (state.position - reference.position),
                reference.velocity - held_back @ reference.velocity,
            )
        return replace(desired, next=end, reference=reference, touch=Touch(pressing, free))

    def _find(self, now: Measurement) -> tuple[list[Surface], Array | None]:
        """The surfaces, and their normal if they have one in common."""
        if self._surfaces is None:  # a stiffness is set, and a hand may push anywhere
            self._free = np.eye(6) - self._axes.yielding(self._tool[0])
            return [], None
        beyond = float(np.linalg.norm(self._offset))
        if not (near := self._surfaces.near(now.state.position, now.objects, beyond)):
            self._free = None
            return [], None
        normals = blocked_directions(near)
        self._free = free_directions(normals)
        return near, normals[0] if len(normals) == 1 else None

    def _feel(self, external: ExternalForce | None, normal: Array | None) -> float:
        """How sure the contact is, from 0 to 1. A surface can only push."""
        self._felt = self._borne = np.zeros(6)
        if external is None or self._free is None:
            return 0.0
        wrench = external.wrench - self._free @ external.wrench
        if normal is not None and wrench[:3] @ normal <= 0:
            return 0.0
        deviation = np.minimum(external.deviation, self._most_deviation) + 1e-9
        sigmas = np.linalg.norm((wrench / deviation).reshape(2, 3), axis=1)
        certainty = np.clip((sigmas - _FELT[0]) / (_FELT[1] - _FELT[0]), 0.0, 1.0)
        self._felt = np.repeat(certainty, 3) * wrench
        # A joint's own friction feels like a contact. Borne as one, it would never be overcome.
        self._borne = self._felt - clip(self._felt, -_FRICTION * deviation, _FRICTION * deviation)
        return float(certainty[0] if self._surfaces else certainty.max())

    def _move_surface(self, surface: Surface, certainty: float) -> None:
        """It is where the tool feels it, and no nearer than the tool has come."""
        offset = float(self._offset @ surface.normal)
        error = min(max(surface.gap, -surface.tolerance), surface.tolerance) - offset
        share = -math.expm1(-self._robot.period / _SETTLING) * (certainty if error > 0 else 1.0)
        self._offset = self._offset + share * error * surface.normal

    def _meant_of_servos(self, wrench: Array) -> Array:
        """Where no stiffness is set, a millimetre too deep asks for a force that nobody chose."""
        chosen = self._axes.yielding(self._tool[0]) @ wrench
        rest, bound = wrench - chosen, self._robot.spec.safety.max_contact_force
        return np.asarray(chosen + rest * bound / max(float(np.linalg.norm(rest[:3])), bound))

    def _spare_effort(self, desired: Desired) -> Array:
        """What the action gives beyond keeping up the motion, in N m."""
        robot, state = self._robot, desired.start
        if desired.goal is not None and not robot.servo.is_identity:  # it starts on the reference
            behind = desired.reference.position - desired.measurement.state.position
            return servo_stiffness(robot) * behind
        needed = robot.dynamics.inverse(state.position, state.velocity, 0 * state.velocity)
        return robot.servo.effort(desired.action, state) - needed
