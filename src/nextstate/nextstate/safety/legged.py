"""What differs for a robot that balances: it can fall, and nothing but its policy can hold it."""

import math
from dataclasses import replace

import numpy as np

from nextstate.core.arrays import Array, Mask
from nextstate.core.ticks import Base, Gains, Imu, Measurement, State
from nextstate.robot.drives import equivalent_command
from nextstate.robot.robot import Robot
from nextstate.safety.limits import Limits
from nextstate.safety.postures import passive_gains

_IMPACT = 2.0  # times its limit is the speed to which a footfall may drive a joint
_STANCE = 0.6  # rad or m from home, within which a policy can be expected to take over
_DELAY = 0.035  # s from a state to the torque that answers it, as assumed
_PHASE = 0.8  # rad that the delay costs the fastest mode; at pi / 2 a damper starts to drive
_LONGEST_BLEND = 0.1  # s; while the policy has only part of its say, the robot is falling


class LeggedLimits(Limits):
    """Walking policies lean on joint stops, aim beyond them, and reverse torque in one tick.

    A position or velocity command is therefore cut only where the servo would give its full effort
    in every state within the limits, which changes no torque. The drive limits the effort itself.
    """

    def __init__(self, robot: Robot) -> None:
        super().__init__(robot)
        servo = robot.servo
        slack = (robot.max_effort + servo.damping * robot.max_velocity) / servo.gain
        low, high = (robot.lower, robot.upper) if servo.stiffness.any() else (0.0, 0.0)
        self.lowest, self.highest = low - slack, high + slack
        self.max_rate = np.array([joint.max_rate or math.inf for joint in robot.spec.joints])
        self.blend_time = min(self.blend_time, _LONGEST_BLEND)
        self._limits_rate = bool(np.isfinite(self.max_rate).any())
        self._takes_effort = robot.spec.command.kind == "effort"
        self._fastest = _IMPACT * robot.max_velocity
        self._surely_slow = float(self._fastest.min())
        self._upright = 0.99 * math.sin(min(robot.spec.base.max_tilt, math.pi) / 2)

    def violation(self, state: State) -> str | None:
        """A fall, or a joint that is faster than a footfall explains."""
        if state.base is not None and (fall := self.fall(state.base)):
            return fall
        if math.hypot(*state.velocity.tolist()) <= self._surely_slow:
            return None
        return self._too_fast(state.velocity, self._fastest)

    def refusal(self, state: State) -> str | None:
        """A policy is trained to start from its stance, not to get up."""
        if problem := self.violation(state):
            return problem
        distance = np.abs(state.position - self._robot.home)
        if distance.max() <= _STANCE:
            return None
        return (
            f"the robot is not standing: {self._robot.joints[int(distance.argmax())]} is "
            f"{distance.max():.2f} from home, and a policy takes over within {_STANCE}"
        )

    def is_overdue(self, age: float, velocity: Array) -> bool:
        """Never sooner at speed, since the fallback ends in a fall."""
        return not age <= self.max_age

    def within_effort(self, command: Array, state: State) -> tuple[Array, Mask]:
        """The command as it is, which ``within_reach`` bounds, and the motors it asks all of."""
        effort = command if self._takes_effort else self._robot.servo.effort(command, state)
        return command, np.abs(effort) > self._robot.max_effort

    def within_reach(self, command: Array, previous: Array | None, seconds: float) -> Array:
        return super().within_reach(command, previous if self._limits_rate else None, seconds)

    def tilt(self, orientation: Array) -> str | None:
        """A fall that an orientation alone shows."""
        return self.fall(replace(Base.upright(self._robot.scene.height), orientation=orientation))

    def fall(self, base: Base) -> str | None:
        """In what way a base has fallen."""
        scene, (x, y, _, _) = self._robot.scene, base.orientation.tolist()
        height = float(scene.trunk_height(base))
        # Nearly every tick ends with this, which takes a tenth of the scene's time.
        is_well_up = math.hypot(x, y) < self._upright and height > scene.min_height
        if is_well_up or not scene.has_fallen(base):
            return None
        if not math.isfinite(x + y + height):
            return "the base's pose is not finite"
        if height < scene.min_height:
            return f"the robot has fallen: its trunk is {height:.2f} m high, below base.min_height"
        tilt = 2 * math.asin(min(math.hypot(x, y), 1.0))
        return f"the robot has fallen: its base is tilted by {tilt:.2f} rad, beyond base.max_tilt"


def make_limits(robot: Robot) -> Limits:
    """The limits that suit a robot."""
    return LeggedLimits(robot) if robot.has_free_base else Limits(robot)


class ImuFeed:
    """The IMU as the monitor sees it first hand, so that a fall is seen without the estimator."""

    def __init__(self, robot: Robot) -> None:
        self._limits = LeggedLimits(robot)
        self._topic = robot.spec.base.imu_topic
        self.orientation: Array | None = None  # the latest
        self._stamp = math.nan
        self._heard: float | None = None
        self._fall: str | None = None

    def add(self, imu: Imu, stamp: float, now: float) -> None:
        """Take a reading. A repeated stamp is no sign of life, unless it is zero."""
        if stamp != self._stamp or not stamp:
            self._stamp, self._heard = stamp, now
        self.orientation, self._fall = imu.orientation, self._limits.tilt(imu.orientation)

    def start_over(self, now: float) -> None:
        """A simulation has put the robot back on its feet."""
        self._heard, self._fall = now, None

    def problem(self, now: float) -> str | None:
        """A fall, or why one would not be seen."""
        if self._heard is None:
            return f"nothing usable has arrived on {self._topic}"
        if not (age := abs(now - self._heard)) <= self._limits.max_age:
            return f"the IMU is stale ({age:.2f} s old)"
        return self._fall


class PassiveDrives:
    """The fallback of a floating robot that takes gains: they damp, and so it sinks."""

    def __init__(self, robot: Robot, state: State) -> None:
        self._robot, self._state = robot, state
        self.gains: Gains = passive_gains(robot)
        if robot.fallback == "zero":
            self.gains = Gains(self.gains.stiffness, self.gains.stiffness)

    def command(self, measurement: Measurement) -> Array:
        """The drives take no notice of it. Bags show it, and arming blends in from it."""
        self._state = measurement.state
        return self.blind_command()

    def blind_command(self) -> Array:
        """The same in the last state."""
        return equivalent_command(self._robot, self._state.position, self.gains, self._state)


class Damping:
    """The same for a robot that takes no gains."""

    def __init__(self, robot: Robot, state: State) -> None:
        self._kind = robot.spec.command.kind
        self._pose = state.position
        damps = self._kind == "effort" and robot.fallback == "damp"
        self._gains = _damper_gains(robot) if damps else np.zeros_like(state.position)

    def command(self, measurement: Measurement) -> Array:
        """A servo that is told where it already is, or to be still, is left with its damper."""
        self._pose = measurement.state.position
        return self._pose if self._kind == "position" else -self._gains * measurement.state.velocity

    def blind_command(self) -> Array:
        """The best constant command, for want of joint states."""
        return self._pose if self._kind == "position" else np.zeros_like(self._pose)


def _damper_gains(robot: Robot) -> Array:
    """N m s/rad: as much as the limbs bear in the air, where they are lightest, despite delay."""
    import mujoco  # fixed bases need none

    scene = robot.scene
    data = mujoco.MjData(scene.model)
    data.qpos[:] = scene.coordinates(robot.at_rest())[0]
    mujoco.mj_forward(scene.model, data)
    inverse = np.empty((scene.model.nv, scene.model.nv))
    mujoco.mj_solveM(scene.model, data, inverse, np.eye(scene.model.nv))
    mobility = inverse[np.ix_(scene.dofs, scene.dofs)]
    inertia = 1 / np.diag(mobility)
    fastest = np.linalg.eigvalsh(np.sqrt(np.outer(inertia, inertia)) * mobility).max()
    return np.asarray(inertia / fastest * _PHASE / (_DELAY + robot.period))
