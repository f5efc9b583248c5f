"""From a pose of the tool to joint positions, by damped least squares."""

from xml.etree import ElementTree

import numpy as np
import pinocchio

from nextstate.core.arrays import Array, clip
from nextstate.core.errors import InputError
from nextstate.robot.description import urdf
from nextstate.robot.description.urdf_repair import WORLD
from nextstate.robot.robot import Robot
from nextstate.robot.rotations import rotation_matrix
from nextstate.robot.spec.scene_file import TOOL

_TURN = 0.1  # of the reach, that a radian of turn counts for: position comes first
_LEAST_DAMPING = 0.02  # of the reach
_POSTURE = 0.05  # 1/rad^2
_LONGEST_STEP = 0.2  # rad
_STEPS, _ARRIVED = 12, 1e-5  # rad


class PoseSolver:
    """Starts from the last answer, so that it stays on one branch and spare joints move least.

    The damping grows with the error (Sugihara 2011). So a pose that is singular, out of reach or
    beyond a limit gives the nearest one, with no large swing.
    """

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        link = robot.spec.task.tip or (TOOL if robot.surroundings.tool else robot.payload_link)
        self.link = robot.check_link(link, f"{robot.path}: task.tip")
        self._frames = {WORLD: np.eye(4)} | robot.dynamics.fixed_links()
        self._root = urdf.Tree(ElementTree.fromstring(robot.description.urdf)).root
        self._weights = np.repeat([1.0, _TURN * robot.reach], 3)

    def target(self, position: Array, orientation: Array, frame: str) -> pinocchio.SE3:
        """From m and a quaternion, xyzw, in a fixed link's frame. Empty means the root's."""
        size = float(np.linalg.norm(orientation))
        if not (np.abs(position).max() < 1e3 and 0.5 < size < 2):
            raise InputError("it is not finite, or its quaternion is not of length 1")
        if (base := self._frames.get(frame.lstrip("/") or self._root)) is None:
            accepted = ", ".join(self._frames)
            raise InputError(f"its frame '{frame}' is no fixed link. Accepted: {accepted}, or none")
        return pinocchio.SE3(base) * pinocchio.SE3(rotation_matrix(orientation / size), position)

    def solve(self, target: pinocchio.SE3, start: Array, posture: Array) -> tuple[Array, bool]:
        """Some steps toward a target, and whether more would change nothing.

        An error pulls toward ``posture``. So an elbow never quite straightens for a target that is
        out of reach, and does not come back bent the other way.
        """
        robot, position = self._robot, start
        for _ in range(_STEPS):
            pose, jacobian = robot.dynamics.link_pose(position, self.link)
            turn = pinocchio.log3(target.rotation @ pose.rotation.T)
            error = self._weights * np.concatenate([target.translation - pose.translation, turn])
            jacobian = self._weights[:, None] * jacobian * robot.radian
            # A joint on its limit takes no part, so that the others make up for it.
            pull = error @ jacobian
            jacobian *= ~np.where(pull > 0, position >= robot.upper, position <= robot.lower)
            damping = error @ error / 2 + (_LEAST_DAMPING * robot.reach) ** 2
            normal = jacobian.T @ jacobian + damping * np.eye(len(position))
            back = _POSTURE * (error @ error) * (posture - position) / robot.radian
            step = np.linalg.solve(normal, error @ jacobian + back)
            size = float(np.abs(step).max())
            step *= robot.radian * min(_LONGEST_STEP / (size + 1e-12), 1.0)
            position = clip(position + step, robot.lower, robot.upper)
            if size < _ARRIVED:
                return position, True
        return position, False
