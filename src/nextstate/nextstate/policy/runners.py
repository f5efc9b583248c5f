"""Who chooses the action: the tracker on a trajectory, or a learned policy with its goals."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import EpisodePlan, Measurement, State, Step
from nextstate.policy.learned.goals import Goal, Goals, velocity_range
from nextstate.policy.learned.onnx_policy import OnnxPolicy
from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.policy.motion import path as motion
from nextstate.policy.motion.replay import Replay, load_path
from nextstate.policy.repertoire import OWN, Repertoire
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


class LearnedRunner:
    """Runs a learned policy only while its actions reach the motors.

    Otherwise its last action would feed back on itself and blow up. After its task a floating
    robot's policy goes on with a command of zero, since only it can balance; an arm is held.
    """

    def __init__(self, robot: Robot, policy: LearnedPolicy | None = None) -> None:
        self._robot = robot
        self.policy = self._own = policy or LearnedPolicy(robot)
        self._guest: tuple[str, LearnedPolicy] | None = None
        self.repertoire = Repertoire(robot, self._own) if robot.spec.policies else None
        self.halts = False  # whether the monitor wants it at rest, whatever it is told
        self._holder = TrackerRunner(robot)
        self._is_acting = False
        self._goals: Goals | None = None
        self._steering: Array | None = None
        self.goal = Goal(0.0, np.zeros(3), np.zeros(3))

    def steer(self, velocity: Array | None) -> None:
        """Follow a velocity command, clipped to the task's ranges, or with None the plan's."""
        self._steering = None if velocity is None else np.clip(velocity, *self.velocity_range)

    @property
    def velocity_range(self) -> Array:
        """The least and the greatest velocity command of the selected policy, shape (2, 3)."""
        return self.repertoire.velocity_range if self.repertoire else velocity_range(self._robot)

    @property
    def acting_repertoire(self) -> Repertoire | None:
        """The robot's policies, if it has several and one of them is acting."""
        return self.repertoire if self._is_acting and self.policy is self._own else None

    def policy_of(self, plan: EpisodePlan) -> LearnedPolicy:
        """The robot's own, or the one that the plan names, which is loaded when first asked for."""
        if plan.policy is None:
            return self._own
        if self._guest is None or self._guest[0] != plan.policy:
            self._guest = plan.policy, LearnedPolicy(self._robot, OnnxPolicy(Path(plan.policy)))
        return self._guest[1]

    def stand_by(self, measurement: Measurement) -> None:
        self._is_acting = False
        self._holder.stand_by(measurement)

    def start(self, plan: EpisodePlan, measurement: Measurement) -> None:
        self._plan, self._started = plan, measurement.stamp
        self._goals = Goals(self._robot, plan.seed)
        if plan.cycle is not None and not self._robot.has_free_base:
            self._holder.start(plan, measurement)
        elif not self._is_acting or self.policy is not self.policy_of(plan):
            self.policy = self.policy_of(plan)
            self.policy.reset()
            self._is_acting, self._ticks = True, 0.0
            if self.acting_repertoire:
                self.acting_repertoire.start()

    def obstruction(self, measurement: Measurement) -> str:
        """A policy's own motion is not known ahead, and is not checked."""
        return "" if self._is_acting else self._holder.obstruction(measurement)

    def sag_problem(self, step: Step) -> str:
        return ""

    def finish(self, measurement: Measurement) -> None:
        self._goals = None
        if not self._is_acting:
            self._holder.finish(measurement)
        elif not self._robot.has_free_base:
            self.stand_by(measurement)

    def act(self, state: State, stamp: float, pace: float) -> Array:
        if self._is_acting:
            if self.halts and self.repertoire:  # another may be a dance, and is not corrected
                self.repertoire.select(OWN)
            self.goal = self._goal(stamp)
            time, self._ticks = self._ticks * self._robot.period, self._ticks + pace
            goal = Goal(time, self.goal.velocity / pace, self.goal.point)
            return (self.acting_repertoire or self.policy).act(state, goal)
        if self._robot.has_free_base:
            return self._robot.servo.command(np.zeros_like(state.position), state.stilled())
        return self._holder.act(state, stamp, pace)

    def peek(self, state: State, stamp: float) -> Array | None:
        """What ``act`` would give, with nothing remembered. None if the policy cannot tell."""
        if not self._is_acting:
            return None
        time = self._ticks * self._robot.period
        goal = replace(self._goal(stamp), time=time)
        return (self.acting_repertoire or self.policy).peek(state, goal)

    def waypoint(self, stamp: float) -> Waypoint | None:
        return None if self._is_acting else self._holder.waypoint(stamp)

    def _goal(self, stamp: float) -> Goal:
        """With no end and nobody steering, a robot must not wander off on drawn commands."""
        if self.halts:
            return replace(self.goal, velocity=np.zeros(3))
        if self._goals is None:
            steering = np.zeros(3) if self._steering is None else self._steering
            return replace(self.goal, velocity=steering)
        goal, plan = self._goals.at(stamp - self._started), self._plan
        if self._steering is not None:
            return replace(goal, velocity=self._steering)
        if plan.velocity is not None:
            return replace(goal, velocity=np.array(plan.velocity))
        share = plan.speed if math.isfinite(plan.duration) else 0.0
        return goal if share == 1.0 else replace(goal, velocity=share * goal.velocity)
