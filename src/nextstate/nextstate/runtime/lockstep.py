"""The whole stack in one process: the nodes' own core objects, called in lockstep order."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from nextstate.control.model import Model
from nextstate.control.model_files import load_model
from nextstate.core.arrays import Array
from nextstate.core.ticks import Base, EpisodePlan, Imu, Measurement, Outcome, State, Step
from nextstate.logs.log import Log
from nextstate.logs.reading import read_log
from nextstate.logs.recorder import BagRecorder
from nextstate.policy.planner import Planner
from nextstate.robot.odometry import base_of_odometry, odometry_row
from nextstate.robot.robot import Robot
from nextstate.runtime.parts import make_controller, make_identifier, make_monitor
from nextstate.runtime.rig import Episode
from nextstate.safety.inputs.objects import mark_stale
from nextstate.sim.engine import make_engine

_TICKS_TO_ARM = 10  # the monitor arms itself on tick 0, or refuses for good


class Plant(Protocol):
    """A simulated robot."""

    def reset(self, seed: int) -> None:
        """Start over at rest."""

    def measure(self) -> State:
        """The state as the sensors report it."""

    def imu(self) -> Imu | None:
        """A floating base's IMU."""

    def step(self, command: Array | None) -> None:
        """Advance one tick under a new command, or with None under the last."""

    def close(self) -> None:
        """Release what it holds."""


@runtime_checkable
class SceneSensors(Protocol):
    """What a plant that stands in a scene has besides."""

    def objects(self) -> Array | None:
        """The objects' poses, as a Measurement holds them."""

    def sensor_wrench(self) -> Array | None:
        """The wrist sensor's reading."""


class LockstepLoop:
    """A plant under control."""

    transport = "in-process"
    resettable = True
    start_model: Path | None = None

    def __init__(self, robot: Robot, plant: Plant, passive: bool = False) -> None:
        self._robot, self._plant = robot, plant
        self._scene = plant if isinstance(plant, SceneSensors) else None
        self._source = make_engine(robot.source_engine, robot.without_objects())
        self.planner = Planner(self._source)
        self.controller = make_controller(robot)
        self.identifier = make_identifier(robot)
        self.monitor = make_monitor(robot, simulated=True, passive=passive)
        self._ticks = 0

    def load_model(self, folder: Path | None) -> None:
        """Swap in a model from disk."""
        self.use_model(None if folder is None else load_model(folder, self._robot))

    def use_model(self, model: Model | None) -> None:
        """Swap in a model."""
        for part in (self.controller, self.identifier, self.monitor):
            part.load_model(model)

    def reset(self, seed: int) -> None:
        """Start a fresh run, with the target at rest."""
        self._plant.reset(seed)
        self._ticks = 0

    def steps(self, plan: EpisodePlan) -> Iterator[Step]:
        """Reset the target and run one episode, yielding what the monitor did on each tick."""
        self.reset(plan.seed)
        self.planner.begin(plan)
        while self.planner.outcome is None:
            if self._ticks == _TICKS_TO_ARM and not self.planner.has_started:
                return
            yield self.tick()

    def run_episode(self, plan: EpisodePlan, bag: Path | None = None) -> Episode:
        """Run one episode, and record it if a bag is named."""
        if bag is None:
            log = as_log(self._robot, list(self.steps(plan)))
        else:
            with BagRecorder(bag, self._robot) as recorder:
                for step in self.steps(plan):
                    self.record(step, recorder)
            log = read_log(bag, self._robot)
        return Episode(log, self.planner.outcome or Outcome.INTERRUPTED, self.planner.obstruction)

    def record(self, step: Step, recorder: BagRecorder) -> None:
        """Add the last tick to a bag."""
        recorder.write(step)

    def close(self) -> None:
        """Release both simulators."""
        self._plant.close()
        self.planner.close()
        self.controller.close()
        self.identifier.close()
        self._source.close()

    def tick(self) -> Step:
        """Run the loop once. After an episode's end, the robot holds still."""
        measurement = self._measure(self._ticks, self._ticks * self._robot.period)
        self._ticks += 1
        self._send(step := self.answer(measurement))
        return step

    def answer(self, measurement: Measurement) -> Step:
        """Take a measurement through every part of the stack."""
        desired = mark_stale(self.planner.desire(measurement), self._robot, self.planner.runner)
        proposal = self.controller.propose(desired)
        step = self.monitor.on_proposal(proposal, measurement.stamp)
        self.planner.on_step(step)
        self.controller.on_step(step)
        if (estimate := self.identifier.on_step(step)) is not None:
            for part in (self.planner, self.controller, self.monitor):
                part.on_estimate(estimate)
        return step

    def _measure(self, tick: int, stamp: float) -> Measurement:
        state, imu = self._sensed_state(), self._plant.imu()
        if self._scene is None:
            return Measurement(tick, stamp, state, imu=imu)
        objects, wrench = self._scene.objects(), self._scene.sensor_wrench()
        return Measurement(tick, stamp, state, imu=imu, objects=objects, sensor_wrench=wrench)

    def _send(self, step: Step) -> None:
        self._plant.step(step.command)

    def _sensed_state(self) -> State:
        """With no base if that is estimated, and else with an odometry message's, to the bit."""
        state = self._plant.measure()
        if state.base is None or self._robot.spec.base.state == "estimate":
            return State(state.position, state.velocity)
        return State(state.position, state.velocity, base_of_odometry(odometry_row(state.base)))


def as_log(robot: Robot, steps: list[Step]) -> Log:
    """What a bag of these Steps would hold."""
    missing = np.full(len(robot.joints), np.nan)
    return Log(
        source="simulation",
        joints=robot.joints,
        time=np.array([step.measurement.stamp for step in steps]),
        position=np.array([step.measurement.state.position for step in steps]),
        velocity=np.array([step.measurement.state.velocity for step in steps]),
        command=np.array([missing if step.command is None else step.command for step in steps]),
        reference=np.array([s.reference.position if s.reference else missing for s in steps]),
        in_control=np.array([step.mode.in_control for step in steps]),
        at_surface=np.array([step.touch is not None for step in steps]),
        touching=np.array([step.contact is not None for step in steps]),
        base=_rows([step.measurement.state.base for step in steps]),
        imu=_rows([step.measurement.imu for step in steps]),
        objects=_objects(robot, steps),
    )


def _objects(robot: Robot, steps: list[Step]) -> dict[str, Array] | None:
    rows = np.array([s.measurement.objects for s in steps if s.measurement.objects is not None])
    if len(rows) < max(len(steps), 1):
        return None
    return {
        each.name: rows[:, i] for i, each in enumerate(robot.surroundings.objects) if each.topic
    }


def _rows(parts: Sequence[Base | Imu | None]) -> Array | None:
    return np.array([part.row() for part in parts if part]) if any(parts) else None
