"""Standing up and lying down: slow, stiff motions through key poses, which need no policy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Gains, Measurement, State
from nextstate.robot.drives import equivalent_command, file_gains
from nextstate.robot.robot import Robot

# These two give a Go2 a stiffness of about 70 and a damping of about 3, as its maker's code has.
_SAG = 0.15  # rad that a joint gives under a foot's load, on a lever of the robot's height
_DAMPING_TIME = 0.04  # s: damping over stiffness
_BOW = 0.15  # rad by which a rising quadruped pitches, which shows how its IMU is turned
_SETTLING, _SETTLING_SPEED = 0.4, 0.6  # the least s from a gait to the home pose; the most rad/s
_MOST_MISS = 0.6  # rad; soft servos sag by half of that
_RELAXING = 0.5  # s in which a lying robot's stiffness fades


class Keyframe(NamedTuple):
    """One point of a motion."""

    pose: Array
    seconds: float  # from the one before
    stiffness: float = 1.0  # share of the standing stiffness


def standing_gains(robot: Robot) -> Gains:
    """Those of a posture. A biped hangs meanwhile, and keeps its policy's if that has any."""
    own, given, legs = file_gains(robot), robot.spec.postures, robot.legs
    if not robot.takes_gains:
        return own
    if given.stiffness:
        stiffness = np.full(len(robot.joints), given.stiffness)
    elif legs.is_stable or not own.stiffness.any():
        needed = 9.81 * robot.scene.mass / max(legs.count, 1) * legs.height / _SAG
        stiffness = np.maximum(own.stiffness, np.minimum(needed, robot.max_effort / (2 * _SAG)))
    else:
        stiffness = own.stiffness
    damping = np.where(stiffness > own.stiffness, _DAMPING_TIME * stiffness, 0.0)
    damping = np.maximum(damping, own.damping)
    return Gains(stiffness, np.full_like(damping, given.damping) if given.damping else damping)


def passive_gains(robot: Robot) -> Gains:
    """No stiffness, so the drives need no state from here."""
    damping = standing_gains(robot).damping
    return Gains(np.zeros_like(damping), damping)


def crouch(robot: Robot) -> Array:
    """The pose in which a quadruped lies."""
    given = robot.spec.postures.crouch
    return robot.legs.crouch if given is None else np.array(given)


def way_up(robot: Robot) -> list[Keyframe]:
    """A quadruped gathers its feet first, however it lies, and rises rear first."""
    time = robot.spec.postures.time
    if not robot.legs.is_stable:
        return [Keyframe(robot.home, time)]
    return [Keyframe(pose, time / 2) for pose in (crouch(robot), robot.legs.bow(_BOW), robot.home)]


def way_out_of_gait(robot: Robot, position: Array) -> list[Keyframe]:
    """Every foot comes down."""
    seconds = float(np.abs(position - robot.home).max()) / _SETTLING_SPEED
    return [Keyframe(robot.home, max(seconds, _SETTLING))]


def way_down(robot: Robot) -> list[Keyframe]:
    """From any pose on its feet."""
    lying = Keyframe(crouch(robot), robot.spec.postures.time)
    return [lying, Keyframe(lying.pose, _RELAXING, 0.0)] if robot.takes_gains else [lying]


class PostureLaw:
    """Eases through keyframes from the motors' present torque, and holds the last."""

    def __init__(
        self, robot: Robot, state: State, torque: Array, keyframes: Sequence[Keyframe]
    ) -> None:
        self._robot = robot
        self.gains = self._standing = standing_gains(robot)
        start = state.position + torque / self.gains.stiffness
        self._keyframes = [Keyframe(start, 0.0), *keyframes]
        self._times = np.cumsum([each.seconds for each in self._keyframes])
        self._elapsed, self._stamp, self._miss = 0.0, np.inf, np.zeros_like(start)
        self._command = equivalent_command(robot, start, self.gains, state)

    @property
    def progress(self) -> float:
        """How many keyframes have been passed, with the share of the next."""
        return float(np.interp(self._elapsed, self._times, np.arange(len(self._times))))

    @property
    def is_over(self) -> bool:
        """Whether it holds the last pose."""
        return bool(self._elapsed >= self._times[-1])

    @property
    def problem(self) -> str | None:
        """Drives that have let the robot sink would make it leap once they listened again."""
        if self._miss.max() <= _MOST_MISS:
            return None
        return (
            f"the robot does not follow: {self._robot.joints[int(self._miss.argmax())]} is "
            f"{self._miss.max():.2f} from its posture. Are its drives on, and stiff enough?"
        )

    def command(self, measurement: Measurement) -> Array:
        """The command in a fresh state. After a stall the motion goes on, and does not catch up."""
        self._elapsed += min(max(measurement.stamp - self._stamp, 0.0), 2 * self._robot.period)
        self._stamp = measurement.stamp
        index = min(int(self.progress), len(self._keyframes) - 2)
        x, (start, end) = self.progress - index, self._keyframes[index : index + 2]
        x = x * x * (3 - 2 * x)
        share = start.stiffness + x * (end.stiffness - start.stiffness)
        self.gains = Gains(share * self._standing.stiffness, self._standing.damping)
        target = start.pose + x * (end.pose - start.pose)
        self._miss = share * np.abs(target - measurement.state.position)
        self._command = equivalent_command(self._robot, target, self.gains, measurement.state)
        return self._command

    def blind_command(self) -> Array:
        """The last one."""
        return self._command
