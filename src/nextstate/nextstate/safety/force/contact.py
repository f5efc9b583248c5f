"""Telling the contact that a task intends from a collision."""

import math
from collections import deque
from functools import lru_cache

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import ExternalForce, Touch
from nextstate.robot.collision.shapes import Skeleton
from nextstate.robot.robot import Robot
from nextstate.safety.force.estimator import ForceEstimator
from nextstate.safety.force.momentum import Residual

_SIGMAS = 3.0
_MARGIN = 1.5  # on the source's wrench and on ``max_contact_force``
_FRICTION = 2.0  # times the scene's
_PATCH = 0.01  # m from a surface, within which the tool may bear on it
_STRAY = 0.5  # of ``max_contact_force``, beside an intended contact
_PERSISTENCE = 0.05  # s; an impact is over sooner
_RELEASE = 0.15  # s for which a contact that has ended may still be felt
_TOOL_SIZE, _SHORTEST_LEVER = 0.1, 0.2  # of the arm's reach
_PLUMB = 0.9  # the cosine within which a force that points down may be a weight


class ContactCheck:
    """For one spell in control. It judges only in a scene that has surfaces to touch.

    Elsewhere nothing says what is intended, and a force is a matter for the change detector.
    """

    def __init__(self, robot: Robot) -> None:
        self._robot, self._bound = robot, robot.spec.safety.max_contact_force
        scene = robot.surroundings
        frictions = [each.friction for each in scene.objects if each.is_touched]
        self._is_active = bool(frictions)
        self._friction = _FRICTION * max(frictions, default=0.0)
        self._points = _tool_points(robot) if frictions else None
        length = math.hypot(*scene.tool.position) if scene.tool else 0.0
        self._tool_size = max(length, _TOOL_SIZE * robot.reach)
        self._touches: deque[Touch | None] = deque(maxlen=math.ceil(_RELEASE / robot.period) + 1)
        self._wrong_for = 0.0  # s
        self.pressing: Array | None = None  # the commands' part that presses, and lifts no weight
        self.allowed = 0.0  # N with which the tool may be held back
        self.is_pressing = False  # whether it is held back, as intended
        self.problem: str | None = None

    def update(self, touch: Touch | None, estimator: ForceEstimator) -> None:
        """Take a tick, after the estimator has."""
        self._is_active |= touch is not None
        if not self._is_active:
            return
        self._touches.append(touch)
        touches = [each for each in self._touches if each]
        asked = max((_size(each.wrench[:3]) for each in touches), default=0.0)
        self.allowed = _MARGIN * (asked + self._bound) if touches else 0.0
        external, residual = estimator.external, estimator.residual
        self.is_pressing = bool(touches) and (asked > 0 or estimator.is_felt)
        problem, self.pressing = None, None
        if external:
            intended = weight = _weight(external.wrench)
            if touches and not weight.any():  # else it has picked something up
                intended = self._intended(external.wrench, touches[-1], estimator.pose[:3, :3])
            if touches:
                problem = self._excess(external) or self._misfit(external, intended, touches[-1])
        if external and residual:
            problem = problem or self._stray(residual, intended, estimator.jacobian, bool(touches))
            if problem or (touches and estimator.is_felt):
                self.pressing = residual.scale * weight.dot(estimator.jacobian) - residual.effort
        self._wrong_for = self._wrong_for + self._robot.period if problem else 0.0
        if self._wrong_for > _PERSISTENCE:
            self.problem = self.problem or problem

    def _excess(self, external: ExternalForce) -> str | None:
        force = external.wrench[:3]
        surely = np.maximum(np.abs(force) - _SIGMAS * external.deviation[:3], 0.0)
        if _size(surely) <= self.allowed:
            return None
        return (
            f"the tool presses with {_size(force):.0f} N, where {self.allowed:.0f} N are allowed. "
            "Land more slowly or more softly, or raise safety.max_contact_force"
        )

    def _intended(self, wrench: Array, touch: Touch, turn: Array) -> Array:
        """As much of a wrench as the surfaces could exert on the tool, whose axes are ``turn``."""
        force, torque, free = wrench[:3], wrench[3:], touch.free[:3, :3]
        along = free.dot(force)
        normal = force - along
        if self._points is not None and _is_one_surface(touch):
            depths = self._points.dot(normal.dot(turn))
            nearest = self._points[depths <= depths.min() + _PATCH * _size(normal)]
            force = normal + _within(along, self._friction * _size(normal))
            most = math.sqrt(np.square(nearest).sum(axis=1).max()) * _size(force)
        else:  # edges wedge it
            force = normal + _within(along, max(self._friction, 1.0) * _size(normal))
            most = _MARGIN * _size(touch.wrench[3:]) + self._tool_size * _size(force)
        return np.concatenate([force, _within(torque, most)])

    def _misfit(self, external: ExternalForce, intended: Array, touch: Touch) -> str | None:
        """What one surface cannot exert. A push on the elbow feels like one on the tool, but along
        a line that misses it."""
        if self._points is None or not _is_one_surface(touch):
            return None
        stray = external.wrench - intended
        if _size(stray[:3]) - _SIGMAS * _size(external.deviation[:3]) > _STRAY * self._bound:
            return f"a collision beside the tool's contact, {_size(stray[:3]):.0f} N over friction"
        beyond = _size(stray[3:]) - _SIGMAS * _size(external.deviation[3:])
        is_far_off = beyond > _STRAY * self._bound * _TOOL_SIZE * self._robot.reach
        return "a collision beside the tool's contact, felt above the tool" if is_far_off else None

    def _stray(
        self, residual: Residual, intended: Array, jacobian: Array, is_at_surface: bool
    ) -> str | None:
        """By the least force on the arm that would account for the rest of a joint's effort."""
        robot, scale = self._robot, residual.scale
        effort = intended.dot(jacobian)
        left = np.abs(residual.effort - scale * effort)
        variance = residual.covariance.diagonal() + residual.scale_covariance.diagonal() * effort**2
        bound = self._bound * (_STRAY if is_at_surface else 1.0)
        excess = (left - _SIGMAS * np.sqrt(variance)) / levers(robot, jacobian) - bound * scale
        if excess.item(joint := int(excess.argmax())) <= 0:
            return None
        where = "beside the tool's contact" if is_at_surface else "away from the surfaces to touch"
        return f"a collision {where}, felt on {robot.joints[joint]}"


def levers(robot: Robot, jacobian: Array) -> Array:
    """The most effort that 1 N at or near the tool puts on each joint, given its Jacobian."""
    return np.asarray(
        np.maximum(np.linalg.norm(jacobian[:3], axis=0), _SHORTEST_LEVER * robot.reach)
    )


@lru_cache(maxsize=4)  # arming must not wait for meshes
def _tool_points(robot: Robot) -> Array | None:
    """The corners of the body that carries the tool, in the tool's frame, shape (N, 3)."""
    body, frame = robot.tool_frame
    points = [shape.points for shape in Skeleton(robot).shapes if shape.body == body]
    return (np.concatenate(points) - frame[:3, 3]) @ frame[:3, :3] if points else None


def _is_one_surface(touch: Touch) -> bool:
    return round(float(touch.free[:3, :3].trace())) == 2


def _size(vector: Array) -> float:
    return math.hypot(*vector.tolist())


def _within(vector: Array, most: float) -> Array:
    return vector * min(most / (_size(vector) + 1e-12), 1.0)


def _weight(wrench: Array) -> Array:
    """The wrench, if it may be that of something that the tool holds, and else none."""
    return wrench * (-wrench.item(2) > _PLUMB * _size(wrench[:3]))
