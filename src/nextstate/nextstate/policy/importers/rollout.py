"""Rolling a learned policy out in its source simulator, and judging whether it behaves."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np

from nextstate.core.arrays import Array, Mask
from nextstate.core.ticks import State
from nextstate.policy.learned.goals import Goal, draw_goal, tip_position, velocity_range
from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.robot.robot import Robot
from nextstate.robot.rotations import into_body, rotation_matrix
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target

_STAGE = 3.0  # s for each goal; its first third is not judged
_FASTEST = np.array([1.0, 0.6, 1.0])  # m/s, m/s and rad/s: the most that is taken as full scale
# Shares of full scale. Each goes forward, since many walkers stand still under a small command.
_COMMANDS = np.array([[0.0, 0.0, 0.0], [0.7, 0.0, 0.0], [0.6, 0.0, 0.7], [0.5, 0.8, 0.0]])
_TOLERANCE = 0.5  # of what was asked
_SLACK = np.array([0.15, 0.25])  # m/s and rad/s that may always be missed
_WILD_ACTION = 1e4
_MOTION_ERROR = 0.3  # rad RMS
_SATURATED = 0.5  # share of ticks at a motor's limit


@dataclass
class RolloutResult:
    """How a rollout went. Velocities are forward, sideways and turning."""

    seconds: float = 0.0
    fell: bool = False
    asked: list[list[float]] = field(default_factory=list)  # velocity commands
    measured: list[list[float]] = field(default_factory=list)  # the mean under each
    problems: list[str] = field(default_factory=list)
    is_judged: bool = False  # whether it had a task to show more than staying up

    @property
    def behaves(self) -> bool:
        """Whether nothing was wrong."""
        return not self.problems


def roll_out(
    robot: Robot, network: Callable[[Array], Array] | None = None, hasty: bool = False
) -> RolloutResult:
    """Four goals in a row, with true state and no gap. A fall ends it; if hasty, any problem."""
    policy = LearnedPolicy(robot, network)
    with closing(Target(make_engine(robot.source_engine, robot), Gap())) as target:
        return _Rollout(robot, policy, target).run(hasty)


def feeds_back(robot: Robot, network: Callable[[Array], Array] | None = None) -> bool:
    """Whether the action blows up by way of ``last_action`` while the robot does not move."""
    policy, state = LearnedPolicy(robot, network), robot.at_rest()
    for tick in range(200):
        policy.act(state, Goal(tick * robot.period, np.zeros(3), np.zeros(3)))
        if not np.abs(policy.last_action).max() < _WILD_ACTION:
            return tick > 0
    return False


class _Rollout:
    def __init__(self, robot: Robot, policy: LearnedPolicy, target: Target) -> None:
        self._robot, self._policy, self._target = robot, policy, target
        self._terms = {spec.term for spec in robot.spec.policy.observations}
        self._verdict = RolloutResult()
        self._saturated: list[Mask] = []
        self._motion_errors: list[Array] = []

    def run(self, hasty: bool) -> RolloutResult:
        robot, verdict, rng = self._robot, self._verdict, np.random.default_rng(0)
        lowest, highest = velocity_range(robot)
        full = np.where(highest > 0, np.minimum(highest, _FASTEST), np.maximum(lowest, -_FASTEST))
        for shares in _COMMANDS:
            goal = draw_goal(robot, rng)
            if robot.spec.task.kind == "velocity":
                goal = replace(goal, velocity=np.clip(shares * full, lowest, highest))
            if (states := self._stage(goal)) is None:
                return verdict
            self._judge(goal, states)
            if hasty and verdict.problems:
                return verdict
        self._judge_whole()
        return verdict

    def _stage(self, goal: Goal) -> list[State] | None:
        """The states under one goal, or None if the rollout cannot go on."""
        robot, policy, verdict = self._robot, self._policy, self._verdict
        states = [self._target.true_state()]
        # A runner has never seen what follows the end of its episode.
        is_runner = robot.spec.task.kind == "run"
        stage = min(_STAGE, robot.spec.task.duration / len(_COMMANDS)) if is_runner else _STAGE
        for _ in range(max(3, round(stage / robot.period))):
            state = states[-1]
            if policy.motion:
                wanted = policy.motion.joints()[0]
                self._motion_errors.append(wanted - state.position[policy.actions.order])
            try:
                command = policy.act(state, replace(goal, time=verdict.seconds))
            except Exception as error:  # a user's term or policy can raise anything
                verdict.problems.append(f"it raised {error!r} after {verdict.seconds:.1f} s")
                return None
            if not np.abs(policy.last_action).max() < _WILD_ACTION:
                verdict.problems.append(f"its action blew up after {verdict.seconds:.1f} s")
                return None
            self._target.step(robot.to_wire(command, state))
            states.append(state := self._target.true_state())
            self._saturated.append(np.abs(robot.servo.effort(command, state)) >= robot.max_effort)
            verdict.seconds = len(self._saturated) * robot.period
            if not np.isfinite(state.velocity).all():
                verdict.problems.append(f"the simulation diverged after {verdict.seconds:.1f} s")
                return None
            if state.base is not None and robot.scene.has_fallen(state.base):
                verdict.fell = True
                verdict.problems.append(f"it fell after {verdict.seconds:.1f} s")
                return None
        return states

    def _judge(self, goal: Goal, states: list[State]) -> None:
        robot, settled = self._robot, states[len(states) // 3 :]
        if robot.has_free_base:
            velocity = np.mean([_velocity(state) for state in settled], axis=0)
            if robot.spec.task.kind == "run":
                self._note(0.2 / max(velocity[0], 1e-3), "it does not run forward")
            elif "velocity_commands" in self._terms:
                self._judge_velocity(goal.velocity, velocity)
            return
        if any(term.startswith("goal_") for term in self._terms):
            ends = tip_position(robot, np.array([states[0].position, states[-1].position]))
            first, last = np.linalg.norm(ends - goal.point, axis=-1)
            self._note(last / max(_TOLERANCE * first, 0.03), "its tip does not reach its goals")
        speed = np.abs([state.velocity for state in settled]).max(axis=0)
        self._name_joints(speed > robot.max_velocity, "it exceeds max_velocity")

    def _judge_velocity(self, asked: Array, measured: Array) -> None:
        def sizes(velocity: Array) -> Array:
            return np.array([np.hypot(*velocity[:2]), abs(velocity[2])])

        self._verdict.asked.append((asked.round(2) + 0.0).tolist())
        self._verdict.measured.append((measured.round(2) + 0.0).tolist())
        miss = sizes(measured - asked) / np.maximum(_TOLERANCE * sizes(asked), _SLACK)
        self._note(float(miss.max()), "it does not follow its velocity commands")

    def _judge_whole(self) -> None:
        if self._motion_errors:
            error = float(np.sqrt(np.mean(np.square(self._motion_errors))))
            self._note(error / _MOTION_ERROR, f"it misses its motion by {error:.2f} rad RMS")
        always = np.mean(self._saturated, axis=0) > _SATURATED
        self._name_joints(always, "it holds motors at max_effort for most of the time")

    def _note(self, miss: float, problem: str) -> None:
        """A ``miss`` of 1 is the most that is tolerated."""
        verdict = self._verdict
        verdict.is_judged = True
        if miss > 1 and problem not in verdict.problems:
            verdict.problems.append(problem)

    def _name_joints(self, applies: Mask, problem: str) -> None:
        known = any(each.startswith(problem) for each in self._verdict.problems)
        if applies.any() and not known:
            names = ", ".join(self._robot.joints[index] for index in np.flatnonzero(applies))
            self._verdict.problems.append(f"{problem} ({names})")


def _velocity(state: State) -> Array:
    base = state.floating_base
    linear = into_body(rotation_matrix(base.orientation), base.velocity)
    return np.array([linear[0], linear[1], base.angular_velocity[2]])
