"""What every baseline shares: its place in the loop, and a preview of the reference."""

from dataclasses import replace

import numpy as np

from nextstate.control.model import Model
from nextstate.core.arrays import Array
from nextstate.core.ticks import DIRECT, Desired, Estimate, Proposal, State, Step, Timing
from nextstate.policy.planner import Planner
from nextstate.policy.tracking.task import Approach, random_sines
from nextstate.policy.tracking.tracker import Tracker
from nextstate.robot.robot import Robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.runtime.parts import Controller

BARE = replace(DIRECT, backoff=False)  # a baseline runs with nothing of nextstate's


class Direct:
    """Sends the policy's action. The others build on it, and see the last two ticks."""

    past: list[tuple[State, Array]]  # newest first

    def load_model(self, model: Model | None) -> None:
        """It takes none."""

    def on_estimate(self, estimate: Estimate) -> None:
        """It takes none."""

    def on_step(self, step: Step) -> None:
        """Learn which command was applied."""
        if step.command is not None:
            self.past = [(step.measurement.state, step.command), *self.past[:1]]

    def propose(self, desired: Desired) -> Proposal:
        """This tick's command."""
        if desired.measurement.tick == 0:
            self.past = []
            self.restart()
        command = self.correct(desired) if len(self.past) == 2 else desired.action
        return Proposal(desired.measurement, desired.reference, command, touch=desired.touch)

    def restart(self) -> None:
        """Forget the last episode."""

    def correct(self, desired: Desired) -> Array:
        """The command to send in place of the action."""
        return desired.action

    def status(self) -> dict[str, str]:
        """It has nothing to report."""
        return {}

    def close(self) -> None:
        """Release what it holds."""


class _Previewing(Direct):
    """Lets a baseline start ``lead`` seconds early on a tracker's reference, as nextstate does.

    The feed-forward is that of the later time, and the feedback acts on the present error.
    """

    def __init__(self, inner: Controller, robot: Robot, planner: Planner, lead: float) -> None:
        self._inner, self._robot, self._planner, self._lead = inner, robot, planner, lead
        self._tracker = Tracker(robot)

    def on_step(self, step: Step) -> None:
        self._inner.on_step(step)

    def propose(self, desired: Desired) -> Proposal:
        robot, measured = self._robot, desired.measurement
        if measured.tick == 0:  # the task starts from here on the next tick
            task = random_sines(robot, self._planner.plan.seed)
            self._path = Approach(measured.state.stilled(), task, robot)
        elif self._lead and self._planner.outcome is None:
            desired = self._led(desired, measured.stamp - robot.period)
        return self._inner.propose(desired)

    def close(self) -> None:
        self._inner.close()

    def _led(self, desired: Desired, time: float) -> Desired:
        robot, state, end = self._robot, desired.start, desired.next
        now, later = self._path.at(time), self._path.at(time + self._lead)
        ahead = State(
            state.position + later.position - now.position,
            state.velocity + later.velocity - now.velocity,
        )
        change = self._tracker.act(ahead, later) - self._tracker.act(state, now)
        # A method that reads the next state, and not the action, finds the same change there.
        inertia = robot.dynamics.mass_matrix(state.position)
        faster = robot.period * np.linalg.solve(inertia, robot.servo.gain * change)
        end = State(end.position + robot.period / 2 * faster, end.velocity + faster)
        return replace(desired, action=desired.action + change, next=end)


class _NoIdentifier:
    names: tuple[str, ...] = ()

    def load_model(self, model: Model | None) -> None:
        pass

    def on_step(self, step: Step) -> None:
        pass

    def estimate(self, tick: int) -> Estimate:
        return Estimate(tick, "", np.empty(0), np.empty(0), Timing())

    def close(self) -> None:
        pass


def install(rig: InProcessRig, robot: Robot, controller: Controller, lead: float = 0.0) -> None:
    """Put a controller in the inverse model's place. Only a tracker's reference can be led."""
    rig.controller.close()
    rig.identifier.close()
    if lead and robot.spec.policy.has_reference:
        controller = _Previewing(controller, robot, rig.planner, lead)
    rig.controller, rig.identifier = controller, _NoIdentifier()
