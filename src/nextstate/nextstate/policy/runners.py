"""Who chooses the action: what a runner is asked, and the tracker on a trajectory."""

from pathlib import Path
from typing import Protocol

from nextstate.core.arrays import Array
from nextstate.core.ticks import EpisodePlan, Measurement, State, Step
from nextstate.policy.motion import path as motion
from nextstate.policy.motion.replay import Replay, load_path
from nextstate.policy.tracking.clearance import ProximityGuard, WayIn, resting_place
from nextstate.policy.tracking.task import (
    Approach,
    Coast,
    Shifted,
    Trajectory,
    Waypoint,
    cycle_sines,
    random_sines,
)
from nextstate.policy.tracking.tracker import Tracker
from nextstate.policy.tracking.workspace import workspace_of
from nextstate.robot.robot import Robot

_SAG_SHARES = (0.3, 0.6, 0.9, 1.2)  # of the way to where an arm settles, which it overshoots


class PolicyRunner(Protocol):
    """Stamps are in s, on the measurements' clock."""

    def stand_by(self, measurement: Measurement) -> None:
        """The stack is not in control: ask to stay put."""

    def start(self, plan: EpisodePlan, measurement: Measurement) -> None:
        """Begin the task."""

    def obstruction(self, measurement: Measurement) -> str:
        """Why the task's generated motion must end on this tick. Empty while it is clear."""

    def sag_problem(self, step: Step) -> str:
        """What the robot would sag into without a step's corrections, if anything."""

    def finish(self, measurement: Measurement) -> None:
        """Come to rest."""

    def act(self, state: State, stamp: float, pace: float) -> Array:
        """The command for a state. The policy's time runs ``pace`` times as fast as the robot's."""

    def waypoint(self, stamp: float) -> Waypoint | None:
        """What the task wants of the joints, if the tracker is what acts."""


class TrackerRunner:
    """Eases into a trajectory, and coasts to rest after it. It keeps clear of obstacles."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._tracker = Tracker(robot)
        self._guard: ProximityGuard | None = None
        self._loaded: tuple[str, motion.Path] | None = None
        if not robot.has_free_base:
            self._workspace = workspace_of(robot)

    def path_of(self, plan: EpisodePlan) -> motion.Path | None:
        """The user's trajectory that a plan names, which is loaded when first asked for."""
        if plan.path is None:
            return None
        if self._loaded is None or self._loaded[0] != plan.path:
            self._loaded = plan.path, load_path(Path(plan.path), self._robot)
        return self._loaded[1]

    def stand_by(self, measurement: Measurement) -> None:
        self._follow(Coast(measurement.state.stilled()), measurement.stamp)

    def start(self, plan: EpisodePlan, measurement: Measurement) -> None:
        robot, workspace = self._robot, self._workspace
        if plan.cycle is None:
            task = random_sines(robot, plan.seed, plan.speed)
        else:
            task = cycle_sines(plan.cycle, plan.speed)
        here = self.waypoint(measurement.stamp).state
        if workspace.problem:
            path: Trajectory = Coast(here)
        elif users := self.path_of(plan):
            path = Replay(robot, workspace.checker, here, users, plan.speed)
        elif plan.cycle is None and workspace.holds(resting_place(here)):
            path = Approach(here, task, robot, plan.speed)
        else:
            path = WayIn(robot, workspace.checker, here, task, plan.speed)
        self._follow(path, measurement.stamp)
        self._guard = self._guard_from(measurement.state) if plan.stop_when_near else None

    def obstruction(self, measurement: Measurement) -> str:
        if self._workspace.problem:
            return self._workspace.problem
        if isinstance(self._path, WayIn):
            self._path.advance(measurement.stamp - self._path_stamp)
            if self._path.problem:
                return self._path.problem
        # The measured velocity is too noisy to say where a stop would end.
        heading = State(measurement.state.position, self.waypoint(measurement.stamp).velocity)
        problem = self._guard.problem(resting_place(heading)) if self._guard else ""
        return problem and f"the robot is off its path, and heading for where {problem}"

    def sag_problem(self, step: Step) -> str:
        if step.command is None:
            return ""
        state = step.measurement.state
        sag = self._tracker.sag(state, self.waypoint(step.measurement.stamp), step.command)
        guard = self._guard_from(state)
        problems = (guard.problem(state.position + share * sag) for share in _SAG_SHARES)
        problem = next(filter(None, problems), "")
        return problem and f"with no corrections the robot would sag to where {problem}"

    def finish(self, measurement: Measurement) -> None:
        self._follow(Coast(self.waypoint(measurement.stamp).state), measurement.stamp)

    def act(self, state: State, stamp: float, pace: float) -> Array:
        return self._tracker.act(state, self.waypoint(stamp))

    def waypoint(self, stamp: float) -> Waypoint:
        return self._path.at(stamp - self._path_stamp)

    @property
    def reference(self) -> Trajectory:
        """The present one, on the measurements' clock."""
        return Shifted(self._path, self._path_stamp)

    def obey(self, reference: Trajectory) -> None:
        """Follow another, on that clock."""
        self._follow(reference, 0.0)

    def _guard_from(self, state: State) -> ProximityGuard:
        return ProximityGuard(self._robot, self._workspace.checker, state.position)

    def _follow(self, path: Trajectory, stamp: float) -> None:
        self._path, self._path_stamp = path, stamp
