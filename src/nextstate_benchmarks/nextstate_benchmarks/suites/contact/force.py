"""The force estimate against known pushes on the tool, while the arm moves and while it rests.

Each arm runs with a model from 16 s of motion, and with none after 20 s of motion.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nextstate.control.model import Model
from nextstate.control.physics import PhysicsLayer
from nextstate.control.regressor.hindsight import Hindsight
from nextstate.core.arrays import Array, clip, rms
from nextstate.core.ticks import EpisodePlan, Estimate, Measurement, Step
from nextstate.robot.robot import Robot, load_robot
from nextstate.robot.spec.robot import CommandKind
from nextstate.runtime.in_process import InProcessRig
from nextstate.safety.force.estimator import ForceEstimator
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.conditions import Conditions, Point
from nextstate.sim.gaps.effect import Effect
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.motor import acting_weights
from nextstate_benchmarks.suites import Request, Row, row
from nextstate_benchmarks.suites.contact.setting import FIRST_SCORED_SEED
from nextstate_benchmarks.suites.harm import robots
from nextstate_benchmarks.suites.safety.arms import Draw, with_servos
from nextstate_benchmarks.suites.safety.contact import trained_model

_WITH_MODEL, _WITHOUT = 1.0, 20.0  # s of motion before the first push
_PUSHES, _PUSH, _PAUSE, _SETTLING = 3, 1.5, 1.0, 0.1  # in each phase; s
_FORCES = (5.0, 40.0)  # N
_TARGET = 3.0, 0.1  # N, or that share of the force
_CURRENT_NOISE = 0.002  # of a motor's limit
_BASELINE_SMOOTHING = 0.03  # s


class ToolPush(Effect):
    """On the tool point, in N."""

    force: Point

    def apply(self, now: Conditions) -> None:
        force, jacobian = np.array(self.force), now.robot.tool_jacobian
        now.outside_efforts.append(lambda state: force @ jacobian(state.position))


class ReportedEfforts:
    """What a driver works out from its currents: noisy, and by constants that are 10 % off."""

    def __init__(self, robot: Robot, gap: Gap, seed: int) -> None:
        self._robot, self._real = robot, gap.conditions(robot, 0.0)
        self._rng = np.random.default_rng([seed, 0xA3B])
        self._constants = self._rng.uniform(0.9, 1.1, len(robot.joints))

    def added(self, rig: InProcessRig, step: Step, acting: Array | None) -> Measurement:
        """Call it before the target moves on. ``acting`` is the last tick's command."""
        if acting is None:
            return step.measurement
        most = self._robot.max_effort
        effort = clip(self._real.servo.effort(acting, rig.target.true_state()), -most, most)
        noise = _CURRENT_NOISE * most * self._rng.standard_normal(len(most))
        return replace(step.measurement, effort=self._constants * effort + noise)


class PlainResidual:
    """A baseline: the low-passed error of a set of parameters, through the pseudo-inverse."""

    def __init__(self, robot: Robot, estimate: Estimate) -> None:
        self._robot, self._physics, self.estimate = robot, PhysicsLayer(robot), estimate
        self._hindsight, self._effort = Hindsight(robot, self._physics), 0 * robot.home

    def force(self, step: Step) -> Array:
        robot, values = self._robot, self.estimate.values
        if label := self._hindsight.label(step.measurement):
            acting = acting_weights(self.estimate.timing, robot.period).dot(label.commands)
            asked = robot.servo.feedback.effort(acting, label.motion.state)
            scale = np.maximum(1 + values[self._physics.weakness], 0.1)
            error = (self._physics.effort(label.features, values) - asked) / scale
            self._effort += (error - self._effort) / (1 + _BASELINE_SMOOTHING / robot.period)
        self._hindsight.sent(step.command)
        jacobian = robot.tool_pose(step.measurement.state.position)[1]
        return np.asarray(np.linalg.lstsq(jacobian.T, self._effort, rcond=0.01)[0][:3])


@dataclass(frozen=True)
class Case:
    """``scale`` is that of the pushes."""

    draw: Draw
    scale: float = 1.0


def run(request: Request) -> Iterator[Row]:
    """Rows for each arm and phase, over all of its seeds."""
    samples: dict[tuple[str, str], list[Array]] = defaultdict(list)
    for seed, case in _cases(request):
        for model in (trained_model(case.draw, seed), None):
            for phase, method, sample in estimates(case, model, seed):
                samples[f"{case.draw.name}, {phase}", method].append(sample)
        request.progress(f"{case.draw.name}, seed {seed}")
    for (gap, method), rows in samples.items():
        error, deviation, force = np.moveaxis(np.array(rows), 1, 0)
        size = np.linalg.norm(error, axis=1)
        allowed = np.maximum(_TARGET[0], _TARGET[1] * np.linalg.norm(force, axis=1))
        yield row("force", gap, method, "rms_error", rms(size))
        yield row("force", gap, method, "within_3_n_or_10_percent", np.mean(size <= allowed))
        if np.isfinite(deviation).all():
            yield row("force", gap, method, "deviation", rms(np.linalg.norm(deviation, axis=1)))
            yield row("force", gap, method, "coverage", np.mean(np.abs(error) <= 2 * deviation))


def stand_in(seed: int, count: int = 7) -> Gap:
    """As benchmarks/stand_in.py draws it, but for the rotors."""
    rng = np.random.default_rng([seed, 0xF0C])
    return Gap(
        effects=[
            fx.Payload(mass=rng.uniform(1.0, 2.0), offset=(0.0, 0.0, 0.08)),
            fx.Friction(
                dry=rng.uniform(0.2, 0.6, count).tolist(),
                viscous=rng.uniform(0.0, 0.5, count).tolist(),
            ),
            fx.MotorGain(gain=rng.uniform(0.8, 0.9, count).tolist()),
            fx.SensorNoise(position=2e-5, velocity=2e-3),
            fx.Delay(seconds=0.005),
        ]
    )


def estimates(case: Case, model: Model | None, seed: int) -> Iterator[tuple[str, str, Array]]:
    """For each scored tick and method: the phase, and rows of error, deviation and true force."""
    robot, start = case.draw.robot, _WITH_MODEL if model else _WITHOUT
    rest = start + _PUSHES * (_PUSH + _PAUSE)
    pushes = _pushes(seed, case.scale, (start, rest + 2 * _PAUSE))
    gap = case.draw.gap.model_copy(update={"effects": [*case.draw.gap.effects, *pushes]})
    name, untrained = "model" if model else "no_model", Model.untrained(robot).estimate()
    plain = {"online_estimate": PlainResidual(robot, untrained)}
    plain["description"] = PlainResidual(robot, replace(untrained, values=0 * untrained.values))
    by_efforts, driver = ForceEstimator(robot, model), ReportedEfforts(robot, gap, seed)
    with closing(InProcessRig(robot, gap, "mujoco")) as rig:
        rig.use_model(model)
        rig.reset(seed)
        rig.planner.begin(EpisodePlan(seed, rest))
        acting, unknown = None, np.full(3, np.nan)
        for tick in range(round((pushes[-1].start + _PUSH) / robot.period)):
            step = rig.answer(Measurement(tick, tick * robot.period, rig.target.measure()))
            found = {name: step.external}
            if not robot.servo.is_identity:
                reported = replace(step, measurement=driver.added(rig, step, acting))
                found[f"{name}_with_efforts"] = by_efforts.update(reported)
            forces = {key: (x.wrench[:3], x.deviation[:3]) for key, x in found.items() if x}
            if model is None:
                if tick % 10 == 0:
                    plain["online_estimate"].estimate = rig.identifier.estimate(tick)
                forces |= {key: (each.force(step), unknown) for key, each in plain.items()}
            acting = step.command
            rig.target.step(
                None if acting is None else robot.to_wire(acting, step.measurement.state)
            )
            now = step.measurement.stamp
            for push in pushes:
                if push.start + _SETTLING < now < push.start + _PUSH:
                    phase, true = "moving" if now < rest else "at rest", np.array(push.force)
                    for method, (force, deviation) in forces.items():
                        yield phase, method, np.array([force - true, deviation, true])


def _pushes(seed: int, scale: float, starts: tuple[float, ...]) -> list[ToolPush]:
    rng, pushes = np.random.default_rng([seed, 0x9B5]), []
    for start in np.add.outer(starts, (_PUSH + _PAUSE) * np.arange(_PUSHES)).ravel():
        way = rng.standard_normal(3)
        x, y, z = scale * rng.uniform(*_FORCES) * way / np.linalg.norm(way)
        pushes.append(ToolPush(force=(x, y, z), start=start, end=start + _PUSH))
    return pushes


def _cases(request: Request) -> Iterator[tuple[int, Case]]:
    iiwa, first = load_robot("iiwa").without_collisions(), FIRST_SCORED_SEED
    for seed in range(first, first + (1 if request.quick else 3)):
        rotors = np.exp(np.random.default_rng(seed).uniform(np.log(0.03), np.log(0.3), 7))
        gap = stand_in(seed).plus(fx.RotorInertia(inertia=rotors.tolist()))
        yield seed, Case(Draw("stand-in", iiwa, gap, iiwa.home))
    if request.quick:
        return
    others: tuple[tuple[str, CommandKind], ...] = (
        ("panda", "effort"),
        ("xarm6", "velocity"),
        ("ur5e", "position"),
        ("so101", "position"),
    )
    for name, kind in others:
        arm = next(each for each in robots.ARMS if each.name == name)
        if arm.is_at_hand(request.data):
            yield first, _other(arm, kind, request.data, first)


def _other(arm: robots.Arm, kind: CommandKind, data: Path | None, seed: int) -> Case:
    name = f"{arm.name} by {kind}"
    if arm.is_hobby:
        robot = robots.drafted(arm, kind, data)
        gap = Gap(
            effects=[
                fx.Payload(mass=0.05, offset=(0.0, 0.0, 0.0)),
                fx.Servo(stiffness=18.0, damping=0.5),  # about what an STS3215 has by default
                fx.Quantisation(position=2 * np.pi / 2**12, velocity=0.04),
                fx.Delay(seconds=0.005),
            ]
        )
        return Case(Draw(name, robot, gap, robot.home), scale=0.1)
    robot = robots.with_joints(robots.drafted(arm, "effort", data), rotor_inertia=arm.rotors)
    robot = robots.edited(robot, command={"adds_gravity": True})
    draw = Draw(name, robot, stand_in(seed, len(robot.joints)), robot.home)
    return Case(draw if kind == "effort" else with_servos(draw, kind))
