"""Running a learned policy with its goals, and holding the robot while it does not act."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import EpisodePlan, Measurement, State, Step
from nextstate.policy.learned.goals import Goal, Goals, velocity_range
from nextstate.policy.learned.onnx_policy import OnnxPolicy
from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.policy.learned.senses import Senses
from nextstate.policy.repertoire import OWN, Repertoire
from nextstate.policy.runners import TrackerRunner
from nextstate.policy.tracking.task import Waypoint
from nextstate.policy.tracking.workspace import workspace_of
from nextstate.robot.robot import Robot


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
        self._senses = self._described = Senses.described(robot)
        policy_spec = robot.spec.policy
        self._works_in_scene = bool(policy_spec.action.tool or policy_spec.observed_objects)
        if self._works_in_scene:
            _ = workspace_of(robot).amplitude  # the search takes longer than a tick may

    @property
    def watched_objects(self) -> tuple[str, ...]:
        """Those whose poses must be fresh now: none while the robot is held, or moves freely."""
        insertion = self._robot.spec.task.insertion
        names = (
            *self._robot.spec.policy.observed_objects,
            *([insertion.object] if insertion else ()),
        )
        return tuple(dict.fromkeys(names)) if self._is_acting else ()

    def sense(self, measurement: Measurement, wrench: Array) -> None:
        """Take the objects' poses, and the wrench on the tool, for the next ``act``."""
        objects = self._described.objects if measurement.objects is None else measurement.objects
        self._senses = Senses(objects, wrench)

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
        if self._moves_freely(plan):
            self._is_acting = False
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
        return (
            self._holder.sag_problem(step) if self._works_in_scene and not self._is_acting else ""
        )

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
            self.policy.senses = self._senses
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

    def _moves_freely(self, plan: EpisodePlan) -> bool:
        """Whether the tracker stands in, to gather data in free space.

        A client's episode that must keep clear of the scene cannot be left to a policy that works
        in it.
        """
        keeps_clear = plan.stop_when_near and math.isfinite(plan.duration)
        is_excited = plan.cycle is not None and not self._robot.has_free_base
        return is_excited or (self._works_in_scene and keeps_clear)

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
