"""What a simulated target reports of its scene: objects' poses, and the wrench at its wrist."""

from collections import deque
from typing import NamedTuple

import numpy as np
import pinocchio

from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.robot.description.bodies import mass_properties
from nextstate.robot.robot import Robot
from nextstate.robot.rotations import frame_of_pose, pose_of_frame
from nextstate.sim.engine import Engine
from nextstate.sim.gaps.conditions import LONGEST_DELAY, Conditions, SensorErrors


class Stage(NamedTuple):
    """The truth on one tick, as far as cameras can see it."""

    tick: int  # 0 starts a run
    seed: int  # of the run
    position: Array  # of the joints
    objects: Array  # (N, 7)


class _Sensor:
    """Keeps the true values of the last ticks, newest last, and draws the errors."""

    def __init__(self, robot: Robot, seed: list[int]) -> None:
        self._robot, self._rng = robot, np.random.default_rng(seed)
        self._past: deque[Array] = deque(maxlen=round(LONGEST_DELAY / robot.period) + 1)

    def _delayed(self, errors: SensorErrors) -> tuple[Array, Array, float]:
        """The true value that arrives now, its error, and its age in s."""
        late = min(round(errors.delay / self._robot.period), len(self._past) - 1)
        error = errors.offset + errors.noise * self._rng.standard_normal(6)
        return self._past[-1 - late], error, late * self._robot.period


class PoseTracker(_Sensor):
    """Sees the objects that have a topic, apart from those that a camera has to find."""

    def __init__(self, robot: Robot, seed: int) -> None:
        super().__init__(robot, [seed, 0x0B1])
        objects = enumerate(robot.solid_objects)
        self._seen = [index for index, each in objects if each.topic and not each.found_by]

    def sense(self, engine: Engine, now: Conditions) -> Array | None:
        """Once a tick. Returns ``Measurement.objects``."""
        if not self._seen:
            return None
        self._past.append(engine.read_objects())
        rows = np.pad(self._robot.object_poses, [(0, 0), (0, 1)])
        for index in self._seen:
            poses, error, rows[index, 7] = self._delayed(now.pose_errors[index])
            frame = frame_of_pose(poses[index])
            frame[:3, 3] += error[:3]
            frame[:3, :3] = pinocchio.exp3(error[3:]) @ frame[:3, :3]
            rows[index, :7] = pose_of_frame(frame)
        return rows


class WristSensor(_Sensor):
    """Bears what touches or pushes the tool's body, the scene's tool, and loads. Not tared."""

    def __init__(self, robot: Robot, seed: int) -> None:
        super().__init__(robot, [seed, 0xF75])
        self._link = robot.spec.wrench_sensor.link if robot.spec.wrench_sensor else None
        self._masses: list[tuple[float, Array]] = []  # kg, and where in the tool's body
        if self._link is not None:
            robot.check_link(self._link, f"{robot.path}: wrench_sensor.link")
            if tool := robot.surroundings.tool:
                own = mass_properties(tool, robot.scene_folder)
                self._masses = [(own.mass, (robot.tool_frame[1] @ np.r_[own.centre, 1])[:3])]

    def sense(self, engine: Engine, now: Conditions, state: State, before: State) -> Array | None:
        """Once a tick, with the state one tick ago. Returns ``Measurement.sensor_wrench``."""
        if self._link is None:
            return None
        robot, body = self._robot, self._robot.tool_frame[0]
        pose, _ = robot.dynamics.link_pose(state.position, self._link)
        force, torque = np.split(engine.tool_wrench(), 2)
        torque = torque + np.cross(robot.tool_position(state.position) - pose.translation, force)
        pulls = self._pushes(now)
        for mass, point in self._masses + self._loads(now):
            new, old = (
                robot.dynamics.point_jacobian(each.position, body, point) @ each.velocity
                for each in (state, before)
            )
            pulls.append((mass * (now.settled_gravity - (new - old) / robot.period), point))
        for pull, point in pulls:
            lever = robot.dynamics.point_position(state.position, body, point) - pose.translation
            force, torque = force + pull, torque + np.cross(lever, pull)
        self._past.append(np.r_[force @ pose.rotation, torque @ pose.rotation])
        wrench, error, _ = self._delayed(now.wrench_errors)
        return np.asarray(wrench + error)

    def _pushes(self, now: Conditions) -> list[tuple[Array, Array]]:
        places = ((push, *self._robot.locate_link(push.link, "link")) for push in now.arm_pushes)
        return [
            (np.array(push.force), frame[:3, 3])
            for push, body, frame in places
            if body == self._robot.tool_frame[0]
        ]

    def _loads(self, now: Conditions) -> list[tuple[float, Array]]:
        places = ((load, *self._robot.locate_link(load.link, "link")) for load in now.loads)
        return [
            (load.mass, (frame @ np.r_[load.offset, 1])[:3])
            for load, body, frame in places
            if body == self._robot.tool_frame[0]
        ]
