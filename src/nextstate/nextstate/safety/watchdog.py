"""The second guard, which takes over when the monitor goes silent."""

from nextstate.arrays import Array
from nextstate.robot.robot import Robot
from nextstate.safety.legged import make_limits
from nextstate.safety.outlet import Outlet
from nextstate.ticks import Measurement, Mode


class Watchdog:
    """Sends nothing until a monitor that has been commanding the robot stops doing so.

    ``now`` is in s on a steady clock. Commands are in the robot's kind, gravity included.
    """

    def __init__(self, robot: Robot) -> None:
        self._limits = make_limits(robot)
        self._outlet = Outlet(robot, self._limits)
        self._period = robot.period
        self._heard: float | None = None
        self._acknowledged = False
        self.active = False
        self.needs_stop_action = False

    @property
    def measurement(self) -> Measurement | None:
        """The state that the commands are computed for."""
        return self._outlet.feed.latest

    def on_measurement(self, measurement: Measurement, now: float) -> None:
        """Take the robot's state."""
        self._outlet.feed.add(measurement, now)

    def on_heartbeat(self, mode: Mode, command: Array | None, now: float) -> None:
        """Take the monitor's mode and what it sent. A restarted, silent monitor is no relief."""
        if self.active:
            if mode is Mode.FALLBACK and command is None:
                self._acknowledged = True
            elif self._acknowledged and command is not None:
                self.reset()  # the monitor fell silent, was reset, and holds the robot again
        if self.active:
            return
        if command is not None and self._limits.is_usable(command):
            self._outlet.note(command)
            self._heard = now
        elif command is None and mode.in_control:
            self._heard = now

    def on_timer(self, now: float) -> Array | None:
        """The command to send, if any. Call it at the control rate or faster."""
        outlet = self._outlet
        if outlet.last is None:
            return None
        if self._heard is None:
            self._heard = now
        # A tick later than the monitor gives up on proposals, so that a live monitor acts first.
        silence = abs(now - self._heard) - self._period
        velocity = self.measurement.state.velocity if self.measurement else 0 * outlet.last
        if not (self.active or self._limits.is_overdue(silence, velocity)):
            return None
        if outlet.feed.loss(now):
            self.needs_stop_action = True
        if not self.active and outlet.feed.latest is not None:
            outlet.take_over(outlet.feed.latest)
            self.active = True
        command = outlet.fallback_command(now) if outlet.is_due(now) else None
        return None if command is None else outlet.send(command, now)

    def reset(self) -> None:
        """Give the robot back. Unless the monitor then commands it, this takes over again."""
        self.active = self.needs_stop_action = self._acknowledged = False
        self._heard = None
        self._outlet.release()
