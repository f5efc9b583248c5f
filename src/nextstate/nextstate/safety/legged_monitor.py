"""The monitor of a legged robot, which also stands it up and lays it down."""

import math
from dataclasses import replace
from typing import Literal, cast

import numpy as np

from nextstate.control.model import Model
from nextstate.core.arrays import Array
from nextstate.core.ticks import Measurement, Mode, Proposal, Step
from nextstate.robot.robot import Robot
from nextstate.robot.rotations import angle_between, rotation_matrix
from nextstate.safety import postures
from nextstate.safety.alarm import Verdict
from nextstate.safety.inputs.frozen_imu import FrozenImu
from nextstate.safety.inputs.imu_turn import MOST_TILT, MOST_TURN, describe_turn, heading_error
from nextstate.safety.legged import ImuFeed, LeggedLimits
from nextstate.safety.monitor import REQUESTED_STOP, Monitor

Goal = Literal["stand", "lie"]

# A walker has halted with its base within so many m/s and rad/s, and either its feet within so many
# heights of their places, or its joints within so many rad/s.
_HALTED = (0.1, 0.3, 0.12, 0.5)
_PATIENCE = 1.5  # s after which those hold; they grow from zero, since some policies never rest
_REASONS = {"stand": "standing up", "lie": "lying down"}


class LeggedMonitor(Monitor):
    """Adds the mode ``posture``, in which it commands the robot itself and nothing is learned.

    A ``passive`` simulation waits to be stood up, as a real robot does.
    """

    _limits: LeggedLimits
    _imu: ImuFeed
    _halting_since: float | None  # s, while the policy brings a walker to rest
    _imu_problem: str | None
    _sensed: Measurement | None  # the policy node's latest, which has the base

    def __init__(
        self,
        robot: Robot,
        model: Model | None = None,
        auto_arm: bool = False,
        passive: bool = False,
    ) -> None:
        self._passive = passive
        super().__init__(robot, model, auto_arm)
        postures.way_up(robot)  # solved now, and not beside a moving robot

    def stand(self, now: float) -> Verdict:
        """Go to the home pose and hold it. A walking quadruped halts first."""
        return self.refuse_posture("stand", now) or self._head_for("stand", now)

    def lie(self, now: float) -> Verdict:
        """Lower a quadruped, and leave it passive."""
        return self.refuse_posture("lie", now) or self._head_for("lie", now)

    @property
    def next_posture(self) -> Goal:
        """What the gamepad's one button asks for."""
        is_up = self.mode.in_control or (self.mode is Mode.POSTURE and self._goal == "stand")
        return "lie" if is_up and self._robot.legs.is_stable else "stand"

    def refuse_posture(self, goal: Goal, now: float) -> Verdict | None:
        """The answer to a request, unless it may go ahead. A person's own stop is no bar."""
        robot, problem = self._robot, None
        if not (robot.takes_gains or robot.spec.command.kind == "position"):
            problem = "its drives take neither positions nor gains"
        elif not robot.legs.is_stable and (goal == "lie" or self.mode.in_control):
            problem = "only its policy can balance it. Hang it up, and then stop it"
        elif self.mode is Mode.FALLBACK and (self.reason != REQUESTED_STOP or self._yielded):
            problem = f"the fallback is latched ({self.reason}); reset first"
        elif goal == "lie" and not self.mode.moves:
            return Verdict(True, "already passive")
        problem = problem or self._posture_problem(now)
        return Verdict(False, f"cannot {goal}: {problem}") if problem else None

    def answer(self, proposal: Proposal, now: float) -> Step:
        self._sensed = proposal.measurement
        self._imu_problem = self._frozen_imu.problem(proposal.measurement)
        if self._imu_problem and self.mode.moves:
            self._latch(self._imu_problem)
        self._follow_posture(now)
        step = super().answer(proposal, now)
        return replace(step, halts=True) if self._halting_since is not None else step

    def on_timer(self, now: float) -> Step | None:
        self._follow_posture(now)
        return super().on_timer(now)

    def answer_at_once(self, now: float) -> Verdict | None:
        if self.mode.in_control and self._halting_since is not None:
            self._halting_since = None
            return Verdict(True, "walking on")
        if self.mode in (Mode.DISARMED, Mode.POSTURE) and (problem := self._why_not_walk()):
            return Verdict(False, f"cannot arm: {problem}")
        return super().answer_at_once(now)

    def _why_not_walk(self) -> str | None:
        if problem := self._turned_imu or self._imu_problem:
            return problem
        if self.mode is Mode.DISARMED:  # positions alone may have been held by another controller
            return "it is passive; stand it up first" if self._robot.takes_gains else None
        if self.reason != "standing":
            return f"it is {self.reason}"
        orientation, up = self._orientation(), np.eye(3)[2]
        tilt = 0.0 if orientation is None else angle_between(rotation_matrix(orientation)[2], up)
        if tilt > MOST_TILT:
            return f"it is tilted by {tilt:.2f} rad. Start it level, or correct base.imu"
        return None

    def _forget(self) -> None:
        super()._forget()
        self._goal: Goal = "stand"
        self._law: postures.PostureLaw | None = None
        self._halting_since = self._sensed = None
        self._tilts: list[tuple[Array, Array]] | None = None  # upward, by the legs and the IMU
        self._turned_imu: str | None = None
        self._frozen_imu, self._imu_problem = FrozenImu(self._limits.max_age), None

    def _start_run(self, now: float) -> None:
        super()._start_run(now)
        if self._passive:
            self.mode, self.reason = Mode.DISARMED, "passive"

    def _head_for(self, goal: Goal, now: float) -> Verdict:
        if self.mode is Mode.FALLBACK and not (verdict := self.reset(now)).ok:
            return verdict
        if self.mode is Mode.POSTURE and goal == self._goal:
            return Verdict(True, f"already {self.reason}")
        self._goal = goal
        if self.mode.in_control:
            self._halting_since = self._halting_since or now
            return Verdict(True, f"halting, and then {_REASONS[goal].removesuffix(' up')}")
        way = postures.way_up(self._robot) if goal == "stand" else []
        self._move(way)
        self._tilts = [] if len(way) > 1 else None
        return Verdict(True, self.reason)

    def _move(self, way: list[postures.Keyframe]) -> None:
        robot, output = self._robot, self._output
        state, last = self._joints().state, output.last
        torque = np.zeros(len(robot.joints))
        if self.mode.moves and last is not None:
            torque = np.clip(robot.servo.effort(last, state), -robot.max_effort, robot.max_effort)
        way = way + (postures.way_down(robot) if self._goal == "lie" else [])
        self._law = postures.PostureLaw(robot, state, torque, way)
        output.run(self._law)
        self.mode, self.reason = Mode.POSTURE, _REASONS[self._goal]

    def _follow_posture(self, now: float) -> None:
        if not self.mode.in_control:
            self._halting_since = None
        elif self._halting_since is not None and self._has_halted(now - self._halting_since):
            self._halting_since = self._tilts = None
            self._move(postures.way_out_of_gait(self._robot, self._joints().state.position))
        if self.mode is not Mode.POSTURE or self._law is None:
            return
        if problem := self._posture_problem(now) or self._law.problem:
            self._latch(problem)
        elif not self._law.is_over:
            self._note_tilt(self._law)
        elif self._goal == "lie":
            self._output.take_over(self._joints())
            self.mode, self.reason = Mode.DISARMED, "passive"
        elif self.reason != "standing":
            self.reason = "standing"
            self._judge_imu()

    def _has_halted(self, waited: float) -> bool:
        """Feet that are caught in mid-stride may stand too close together to bear the robot."""
        if self._sensed is None or (base := self._sensed.state.base) is None:
            return False
        state = self._sensed.state
        unrest = [math.hypot(*base.velocity), math.hypot(*base.angular_velocity)]
        unrest += [self._robot.legs.misplacement(state.position), np.abs(state.velocity).max()]
        share = waited / _PATIENCE
        speed, spin, *legs = np.divide(unrest, _HALTED).tolist()
        return bool(max(speed, spin, min(legs)) < share * max(share, 1.0))

    def _posture_problem(self, now: float) -> str | None:
        """Its height is not judged, since it lies or hangs at one end."""
        if problem := self._output.feed.problem(now):
            return problem
        if problem := self._limits.violation(replace(self._joints().state, base=None)):
            return problem
        if self._has_own_states:
            return self._imu.problem(now)
        orientation = self._orientation()
        return None if orientation is None else self._limits.tilt(orientation)

    def _joints(self) -> Measurement:
        return cast(Measurement, self.measurement)

    def _orientation(self) -> Array | None:
        if self._has_own_states:
            return self._imu.orientation
        return self._sensed.imu.orientation if self._sensed and self._sensed.imu else None

    def _note_tilt(self, law: postures.PostureLaw) -> None:
        """Once the feet have been gathered, all of them are on the floor."""
        if (
            self._tilts is not None
            and law.progress > 1
            and (turn := self._orientation()) is not None
        ):
            by_legs = self._robot.legs.up(self._joints().state.position)
            self._tilts.append((by_legs, rotation_matrix(turn)[2]))

    def _judge_imu(self) -> None:
        """It stays on its feet, where it is safe, but no policy gets it."""
        tilts, self._tilts = self._tilts, None
        if tilts and (yaw := heading_error(*np.swapaxes(tilts, 0, 1))) is not None:
            self._turned_imu = describe_turn(yaw) if abs(yaw) > MOST_TURN else None
