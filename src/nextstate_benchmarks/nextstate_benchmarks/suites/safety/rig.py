"""Hardware mode in one process: a monitor that has to be armed, before a robot that is miswired."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Measurement, State
from nextstate.robot.robot import Robot
from nextstate.robot.spec.safety import StopAction
from nextstate.runtime.lockstep import LockstepLoop
from nextstate.safety.alarm import Verdict
from nextstate.safety.monitor import Monitor
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target
from nextstate_benchmarks.suites.harm.robots import edited

_STATE_RATE = 200.0  # Hz, at least
_LONGEST_TEST = 15.0  # s


@dataclass
class Driver:
    """The matrices take the robot's true states to the reported, and commands to its motors."""

    states: Array
    commands: Array
    adds_gravity: bool
    frozen: tuple[int, ...] = ()  # joints whose readings stay as they are
    reads_still: bool = False  # whether such a joint's velocity reads zero, as if differenced
    differences: bool = False  # whether it reports no velocities, so that ours are differenced
    pace: float = 1.0  # the share of arriving commands that it gets through; the rest queue up

    @classmethod
    def of(cls, robot: Robot) -> "Driver":
        """One that the robot's file is right about."""
        count = len(robot.joints)
        return cls(np.eye(count), np.eye(count), bool(robot.spec.command.adds_gravity))


class HardwareRig(LockstepLoop):
    """States come faster than ticks. Commands and the brake act one state later."""

    def __init__(self, robot: Robot, gap: Gap, driver: Driver, seed: int, pose: Array) -> None:
        robot = edited(robot, safety={"stop_action": StopAction(kind="trigger", service="brake")})
        self._every = math.ceil(_STATE_RATE * robot.period)
        real = edited(
            robot,
            rate=robot.spec.rate * self._every,
            simulation={"engine": "mujoco", "physics_step": 0.001},
            command={"adds_gravity": driver.adds_gravity},
        )
        self.target, self.driver = Target(make_engine("mujoco", real), gap), driver
        self.target.reset(seed, pose)
        super().__init__(robot, self.target)
        self.monitor = Monitor(robot)
        self.planner.hold()
        self.path: list[Array] = []  # the true positions
        self._reading, self._interval = self.target.measure(), real.period
        self._queue: list[Array] = []
        self._reported: deque[Array] = deque(maxlen=self._every + 1)  # a tick's positions
        self._credit, self._is_braked = 0.0, False

    @property
    def now(self) -> float:
        """Seconds since the start."""
        return len(self.path) * self._interval

    def run(self, seconds: float, until: Callable[[], object] = lambda: False) -> None:
        """Let time pass."""
        end = self.now + seconds
        while self.now < end and not until():
            self._cycle()

    def arm(self) -> Verdict:
        """As a person does, once the graph is up."""
        self.run(0.4)
        self.monitor.test_and_arm(self.now)
        self.run(_LONGEST_TEST, lambda: not self.monitor.is_testing)
        return self.monitor.verdict

    def travel(self, since: int = 0) -> float:
        """The furthest that any joint has been from where it was on an earlier state."""
        return float(np.abs(np.array(self.path[since:]) - self.path[since]).max())

    def _cycle(self) -> None:
        now, monitor, is_tick = self.now, self.monitor, len(self.path) % self._every == 0
        self.path.append(self.target.true_state().position)
        measurement = Measurement(self._ticks, now, self._read())
        if monitor.danger and not self._is_braked:
            self.target.brake()
        self._is_braked = bool(monitor.danger)
        self._credit = min(self._credit + self.driver.pace / self._every, 1.0)
        is_due = self._queue and (self.driver.pace == 1.0 or self._credit >= 1.0)
        acting = self.driver.commands @ self._queue.pop(0) if is_due else None
        self._credit *= not is_due
        monitor.on_measurement(measurement, now)
        if is_tick:
            self._ticks += 1
            if (command := self.answer(measurement).command) is not None:
                self._queue.append(self._robot.to_wire(command, measurement.state))
            monitor.on_timer(now)
        if self._is_braked:
            self._queue.clear()
        self.target.step(None if self._is_braked else acting)

    def _read(self) -> State:
        true, frozen = self.target.measure(), list(self.driver.frozen)
        position, velocity = self.driver.states @ true.position, self.driver.states @ true.velocity
        position[frozen] = self._reading.position[frozen]
        velocity[frozen] = 0.0 if self.driver.reads_still else self._reading.velocity[frozen]
        self._reported.append(position)
        if self.driver.differences:
            velocity = (position - self._reported[0]) / self._robot.period
        self._reading = State(position, velocity)
        return self._reading
