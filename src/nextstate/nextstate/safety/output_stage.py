"""The last stretch before the motors, which the monitor and the watchdog each have one of."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from nextstate.control.model import Model
from nextstate.core.arrays import Array, Mask
from nextstate.core.ticks import Gains, JointCommand, Measurement, Proposal
from nextstate.robot.drives import file_gains, joint_command
from nextstate.robot.robot import Robot
from nextstate.safety.fallback.brake import gravity_share
from nextstate.safety.fallback.laws import Fallback, LoadGauge, OpenLoop, modelled_load
from nextstate.safety.fallback.runaway import Runaway
from nextstate.safety.inputs.feed import StateFeed
from nextstate.safety.legged import Damping, PassiveDrives
from nextstate.safety.limits import Limits
from nextstate.safety.postures import PostureLaw

_EARLIEST = 0.7  # of a period between two commands on a timer, which may fire more often
_PARKING_TIME = 1.0  # s for which a position robot gets the fallback's command
_HELD = "the fallback keeps the robot until it is armed"
_LOOSE = "no feedback holds the robot until it is armed, so support it before its release"


class FallbackLaw(Protocol):
    """What commands the robot while the stack does not."""

    def command(self, measurement: Measurement) -> Array:
        """The command in a fresh state."""

    def blind_command(self) -> Array:
        """The best constant command, for want of joint states."""


class Passed(NamedTuple):
    """A command that has gone out, and is still to be reviewed."""

    proposal: Proposal
    wanted: Array  # before limits
    command: Array
    saturated: Mask
    is_judged: bool


class OutputStage:
    """Limits each command against the last, and can continue from there with the fallback.

    Once ``danger`` is set, nothing here can be trusted to hold the robot: the stop action must.
    """

    def __init__(self, robot: Robot, limits: Limits) -> None:
        self._robot = robot
        self._limits = limits
        self._gauge = LoadGauge(robot)
        self._law: FallbackLaw | None = None
        self._runaway: Runaway | None = None
        self._sent, self._falling_back = -math.inf, 0.0  # s: when; for how long
        # Such servos keep their last command. Repeated, it would fetch back an arm that has been
        # jogged meanwhile, as soon as its controller listened again.
        is_position_arm = robot.spec.command.kind == "position" and not robot.has_free_base
        self.parks = is_position_arm and not robot.spec.safety.driver_timeout
        self._blended = 1.0  # the stack's share of the command
        self.feed = StateFeed(robot, limits)
        self.last: Array | None = None  # the command that the robot is holding
        self.expected_load: Array = np.zeros(len(robot.joints))  # N m, until one is measured
        self.unmodelled = 0.0  # share of gravity's torque that arming found beyond the model's
        self.contact: Array | None = None  # N m of the commands that press on an obstacle
        self.danger: str | None = None
        self.feedback_harms = False
        self.is_load_known = True  # whether ``expected_load`` has been seen to hold the robot
        self.has_parted = False  # whether a command has gone out since the danger began

    @property
    def is_silent(self) -> bool:
        """Whether nothing is to be sent, which is also how a driver's timeout is set off."""
        return self.last is None or (self._times_out and self.has_parted)

    @property
    def _times_out(self) -> bool:
        safety = self._robot.spec.safety
        return bool(self.danger and safety.driver_timeout and not safety.stop_action)

    def is_due(self, now: float) -> bool:
        """Whether a tick has passed since the last command."""
        return not abs(now - self._sent) < _EARLIEST * self._robot.period

    def see(self, measurement: Measurement, now: float) -> str | None:
        """Take a state, and say what is wrong with it."""
        problem = self.feed.add(measurement, now)
        if self._runaway and self.feed.latest is measurement and not self.danger:
            self.give_up(self._runaway.problem(measurement), feedback_harms=True)
        return problem

    def give_up(self, reason: str | None, feedback_harms: bool = False) -> None:
        """Ask for the stop action, if there is a reason and the robot has had our commands."""
        if reason and (self.last is not None or self._runaway):
            self.danger = self.danger or reason
            self.feedback_harms |= feedback_harms

    def fail_arming(self, held_load: Array | None) -> None:
        """A joint that runs away cannot be held by the feedback that drives it."""
        self.is_load_known = held_load is not None
        if held_load is not None:
            self.expected_load = held_load
        self.give_up("the arming test failed", feedback_harms=True)

    def note(self, command: Array) -> None:
        """Learn of a command that went to the robot, whoever sent it."""
        self._keep(self._limits.within_reach(command, None, 0.0))

    def send(self, command: Array, now: float) -> Array:
        """The command within range and rate, one tick after the last."""
        # The last command before a silence stays in force, so it must get all the way.
        previous, self.has_parted = None if self._times_out else self.last, bool(self.danger)
        command = self._limits.within_reach(command, previous, self._robot.period)
        self._sent = now
        self._falling_back += self._robot.period
        self._keep(command)
        return command

    def pass_on(self, proposal: Proposal, now: float, is_judged: bool) -> Passed:
        """Send the stack's command, blended and within limits."""
        wanted = self.blend(proposal.command, now)
        allowed, saturated = self._limits.within_effort(wanted, proposal.measurement.state)
        return Passed(proposal, wanted, self.send(allowed, now), saturated, is_judged)

    def load(self) -> Array:
        """The torque beyond the description's that it takes to carry the robot."""
        if not isinstance(self._law, OpenLoop) and (load := self._gauge.load()) is not None:
            self.expected_load = load if self.contact is None else load - self.contact
        return self.expected_load

    def expect_load(self, model: Model | None) -> None:
        """Work the load out for the present pose, for want of commands that show it."""
        if (latest := self.feed.latest) is not None and not self._robot.has_contacts:
            position = latest.state.position
            unmodelled = self.unmodelled * self._robot.dynamics.gravity(position)
            self.expected_load = modelled_load(self._robot, model, position) + unmodelled

    def note_load(self, load: Array, model: Model | None) -> None:
        """Keep a load that has held the robot in a form that is of use in other poses."""
        if (latest := self.feed.latest) is not None:
            position = latest.state.position
            excess = load - modelled_load(self._robot, model, position)
            self.unmodelled = gravity_share(excess, self._robot.dynamics.gravity(position))
            self.is_load_known = True

    def take_over(self, measurement: Measurement, law: str | None = None) -> None:
        """Start the fallback, or another of its laws, carrying on with the present load."""
        robot = self._robot
        if robot.has_free_base:
            self.run((PassiveDrives if robot.takes_gains else Damping)(robot, measurement.state))
            return
        self.run(Fallback(robot, measurement.state, self.load(), law))
        self._runaway = Runaway(robot, measurement, (law or robot.fallback) == "hold")
        if self.contact is not None:
            self.contact = None
            self.distrust_commands()

    def run(self, law: FallbackLaw | None) -> None:
        """Use a law that is not watched from here, or with None end the fallback."""
        self._law, self._runaway, self._falling_back = law, None, 0.0

    def start_blend(self, measurement: Measurement) -> None:
        """The stack is in control, and the fallback only lends its command to ``blend``."""
        if not isinstance(self._law, PostureLaw):
            self.take_over(measurement, "hold")
        self._runaway, self._blended = None, 0.0

    def blend(self, command: Array, now: float) -> Array:
        """Fade from holding the pose at arming to the stack's command."""
        if self._blended >= 1 or (held := self.fallback_command(now)) is None:
            return command
        period = self._robot.period
        self._blended += period / max(self._limits.blend_time, period)
        return command if self._blended >= 1 else held + self._share * (command - held)

    def gains(self, proposal: Proposal | None) -> Gains | None:
        """For the command that answers a proposal, or else the fallback's. None is the file's."""
        if not self._robot.takes_gains:
            return None
        held = self._law.gains if isinstance(self._law, PassiveDrives | PostureLaw) else None
        if proposal is None:
            return held
        if held is None or self._blended >= 1:
            return proposal.gains
        wanted, share = proposal.gains or file_gains(self._robot), self._share
        stiffness = held.stiffness + share * (wanted.stiffness - held.stiffness)
        return Gains(stiffness, held.damping + share * (wanted.damping - held.damping))

    def drive(self, command: Array | None, proposal: Proposal | None) -> JointCommand | None:
        """The command that has just been sent, with its gains, if the robot takes those."""
        measurement = proposal.measurement if proposal else self.feed.latest
        if command is None or measurement is None or not self._robot.takes_gains:
            return None
        action = proposal.action if proposal and self._blended >= 1 else None
        return joint_command(self._robot, command, measurement.state, self.gains(proposal), action)

    @property
    def _share(self) -> float:
        return self._blended**2 * (3 - 2 * self._blended)

    def distrust_commands(self) -> None:
        """The latest commands may not have reached the motors, so they say nothing of the load."""
        self._gauge = LoadGauge(self._robot)

    def describe_reset(self) -> str:
        """What a reset would leave the robot with, for people."""
        answer = _LOOSE if self.feedback_harms else _HELD
        if self.danger and self._robot.spec.safety.stop_action:
            answer += ". The stop action was called: undo it before you arm"
        return answer

    def reset(self, measurement: Measurement) -> None:
        """Go on from where the robot now stands, since something else may have held or moved it.

        Feedback that has done harm stays off until the arming test has passed. A torque robot is
        watched meanwhile, so that it is stopped again if it falls when it is released.
        """
        robot, feedback_harms = self._robot, self.feedback_harms
        self.clear_danger()
        if not feedback_harms:
            self.take_over(measurement)
            return
        is_torque_arm = robot.servo.is_identity and not robot.has_contacts
        if is_torque_arm and self.is_load_known:
            self.run(OpenLoop(robot, measurement.state, self.expected_load))
        else:  # a driver may keep its brakes on until the next command
            self.run(None)
            self.last = None
        self._runaway = Runaway(robot, measurement, holds=True) if is_torque_arm else None

    def clear_danger(self) -> None:
        """The commands since it began say nothing of the load."""
        if self.danger:
            self.distrust_commands()
        self.danger, self.feedback_harms, self.has_parted = None, False, False

    def fallback_command(self, now: float) -> Array | None:
        """What the fallback asks for, before limits; None unless it has taken over."""
        if self.parks and self._runaway and self._falling_back > _PARKING_TIME:
            self.run(None)
            self.distrust_commands()  # they belong to this pose
            self.last = None
        if self._law is None or self.feed.latest is None:
            return None
        if self.danger and self.is_silent:
            return None
        is_given_up = self._times_out or (
            self.feedback_harms and self._robot.spec.safety.stop_action
        )
        if self.feed.is_blind(now) or is_given_up:
            return self._law.blind_command()
        command = self._law.command(self.feed.latest)
        return command if np.isfinite(command).all() else self.last

    def _keep(self, command: Array) -> None:
        self.last = command
        if self.feed.latest is not None and not self._robot.has_contacts:
            self._gauge.add(self.feed.latest, command)
