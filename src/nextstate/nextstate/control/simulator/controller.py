"""The layered inverse model on a floating base with contacts."""

import math
from collections import deque

import numpy as np

from nextstate.arrays import Array
from nextstate.control.model import Model
from nextstate.control.network import Window
from nextstate.control.simulator.inversion import Inversion
from nextstate.control.simulator.observer import FloatingObserver
from nextstate.engines.identified import IdentifiedSimulator
from nextstate.engines.motor import history_length
from nextstate.robot.robot import Robot
from nextstate.ticks import Desired, Estimate, Layers, Measurement, Proposal, Step, Timing

_HANDOVER_TIME = 0.1  # s


class FloatingController:
    """Finds the command under which the identified simulator comes nearest the desired state."""

    _last: Measurement | None  # the tick before, if it was in control
    _handover: Array  # what a new model's command still differs by from the old one's

    def __init__(self, robot: Robot, model: Model | None = None) -> None:
        self._robot = robot
        self._simulator = IdentifiedSimulator(robot)
        self._inversion = Inversion(self._simulator)
        self._observer = FloatingObserver(robot.period, robot.max_effort)
        self._untrained = Model.untrained(robot)
        self._incoming: Model | None = None
        self.model = model or self._untrained
        self._forget()

    def load_model(self, model: Model | None) -> None:
        """Swap a model in on the next tick, without a jump in the command."""
        self._incoming = model or self._untrained

    def on_step(self, step: Step) -> None:
        """Learn which command was applied."""
        self._sent.push(step.command)
        self._last = step.measurement if step.mode.in_control else None

    def on_estimate(self, estimate: Estimate) -> None:
        """Take over the online estimate, if it belongs to the present model."""
        if estimate.model_id == self.model.id:
            self._values, self._timing = estimate.values, estimate.timing

    def propose(self, desired: Desired) -> Proposal:
        """The command that takes the target to the desired next state."""
        measurement, layers = desired.measurement, desired.layers
        if measurement.tick == 0:
            self._forget()
        self._configure(layers)
        self._observe(measurement, layers)
        disturbance, familiarity = self._disturbance(desired)
        command = self._command(desired, disturbance) + self._handover
        if self._incoming is not None:
            self._adopt(self._incoming)
            self._configure(layers)
            self._observer.reset()  # it holds the old model's errors
            disturbance, familiarity = self._disturbance(desired)
            self._handover = command - self._command(desired, disturbance)
        self._handover = self._handover * math.exp(-self._robot.period / _HANDOVER_TIME)
        return Proposal(measurement, desired.reference, command, familiarity, disturbance)

    def status(self) -> dict[str, str]:
        """Readable values for diagnostics."""
        return {"adaptation": "on"}

    def close(self) -> None:
        """Release the simulator."""
        self._simulator.close()

    def _forget(self) -> None:
        self._adopt(self._incoming or self.model)
        self._sent = self._simulator.new_history()
        self._last = None
        self._observer.reset()
        self._handover = np.zeros(len(self._robot.joints))

    def _adopt(self, model: Model) -> None:
        self.model, self._incoming = model, None
        self._values, self._timing = model.values, model.timing
        self._window = Window()
        self._learned: deque[Array] = deque(maxlen=history_length(self._robot.period))  # new first

    def _configure(self, layers: Layers) -> None:
        values = self._values if layers.physics else self._untrained.values
        self._simulator.use(values, self._timing if layers.delay else Timing())

    def _observe(self, measurement: Measurement, layers: Layers) -> None:
        last, sent, simulator = self._last, self._sent.commands, self._simulator
        period = self._robot.period
        if last is None or sent is None or not layers.observer:
            self._observer.reset()
        elif last.tick + 1 == measurement.tick and measurement.is_a_period_after(last, period):
            delay = simulator.timing.delay
            felt = self._inversion.unexplained_effort(last.state, sent[delay:], measurement.state)
            if len(self._learned) > delay:
                felt = felt + self._learned[delay]
            self._observer.update(felt, delay + 1)

    def _disturbance(self, desired: Desired) -> tuple[Array, float]:
        """The torque that observer and network expect, and how familiar the state is."""
        if self.model.network is None or not desired.layers.network:
            self._learned.clear()
            return self._observer.effort, 1.0
        self._window.push(desired.start)
        learned, familiarity = self.model.network_share(self._window.followed_by(desired.next))
        self._learned.appendleft(learned)
        return self._observer.effort - learned, familiarity

    def _command(self, desired: Desired, disturbance: Array) -> Array:
        layers = desired.layers
        if self._last is None or not (layers.physics or layers.observer or layers.delay):
            return desired.action
        return self._inversion.command(desired, disturbance, self._sent.commands)
