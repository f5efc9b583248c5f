"""The second guard, which takes over when the monitor goes silent."""

from nextstate.core.arrays import Array
from nextstate.core.ticks import JointCommand, Measurement, Mode
from nextstate.robot.robot import Robot
from nextstate.safety.legged import make_limits
from nextstate.safety.output_stage import OutputStage


class Watchdog:
    """Sends nothing until a monitor that has been commanding the robot stops doing so.

    ``now`` is in s on a steady clock. Commands are in the robot's kind, gravity included.
    """

    def __init__(self, robot: Robot) -> None:
        self._limits = make_limits(robot)
        self._output = OutputStage(robot, self._limits)
        self._period = robot.period
        self._heard: float | None = None
        self._acknowledged = False
        self.active = False
        self._monitor_gave_up = False

    @property
    def danger(self) -> str | None:
        """Why the stop action is needed."""
        return self._output.danger

    @property
    def measurement(self) -> Measurement | None:
        """The state that the commands are computed for."""
        return self._output.feed.latest

    def on_measurement(self, measurement: Measurement, now: float) -> None:
        """Take the robot's state."""
        problem = self._output.see(measurement, now)
        if self.active:
            self._output.give_up(problem or self._output.feed.sensors.problem)

    def on_heartbeat(
        self,
        mode: Mode,
        command: Array | None,
        now: float,
        contact: Array | None = None,
        gave_up: bool = False,
    ) -> None:
        """Take the monitor's mode and what it sent. A restarted, silent monitor is no relief."""
        if self.active:
            if mode is Mode.FALLBACK and command is None:
                self._acknowledged = True
            elif self._acknowledged and command is not None:
                self.reset()  # the monitor fell silent, was reset, and holds the robot again
        if self.active:
            return
        was_reset = self._monitor_gave_up and not gave_up
        if command is None and (was_reset or (self._output.parks and not mode.in_control)):
            self._output.last = None  # it leaves the robot alone until it is armed
        self._monitor_gave_up = gave_up
        if command is not None and self._limits.is_usable(command):
            self._output.note(command)
            is_usable = contact is not None and self._limits.is_usable(contact)
            self._output.contact = contact if is_usable else None
            self._heard = now
        elif command is None and (mode.in_control or gave_up):
            self._heard = now

    def on_timer(self, now: float) -> Array | None:
        """The command to send, if any. Call it at the control rate or faster."""
        output = self._output
        if output.last is None:
            return None
        if self._heard is None:
            self._heard = now
        # A tick later than the monitor gives up on proposals, so that a live monitor acts first.
        silence = abs(now - self._heard) - self._period
        velocity = self.measurement.state.velocity if self.measurement else 0 * output.last
        if not (self.active or self._limits.is_overdue(silence, velocity)):
            return None
        output.give_up(output.feed.loss(now))
        if self._monitor_gave_up:
            output.give_up("the monitor had asked for the stop action", feedback_harms=True)
            output.has_parted = True  # one more command would start the driver's timeout over
        if not self.active and output.feed.latest is not None:
            output.take_over(output.feed.latest)
            self.active = True
        command = output.fallback_command(now) if output.is_due(now) else None
        return None if command is None else output.send(command, now)

    def drive(self, command: Array) -> JointCommand | None:
        """That command with its gains, if the robot takes those."""
        return self._output.drive(command, None)

    def reset(self) -> None:
        """Give the robot back. Unless the monitor then commands it, this takes over again."""
        self.active = self._acknowledged = self._monitor_gave_up = False
        self._heard = None
        if self._output.feedback_harms:  # until the monitor commands the robot again
            self._output.last = None
        self._output.clear_danger()
        self._output.run(None)
