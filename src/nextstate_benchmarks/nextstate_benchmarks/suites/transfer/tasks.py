"""The transfer benchmark's robots and gaps. Sizes were fixed before any method was tuned."""

import math
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.robot.robot import Robot, load_robot
from nextstate.robot.spec.robot import AdaptationSpec
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.sensors import MEMS_IMU
from nextstate_benchmarks.suites.transfer.rigs import Setting

HEADROOM = 2.0  # in the paper's setting: the motors' limit over what a learned policy was made for
_MILDER = 1 / 3
_OBSERVER_BANDWIDTH = 250.0  # rad/s on the arms in the paper's setting, whose sensors are exact
_GO1_EPISODE = 10.0  # s


@dataclass(frozen=True)
class Sizes:
    """On legged tasks ``benchmarks/size_gaps.py`` found them: each halves the direct score."""

    noise: float  # a standard deviation, as a share of each motor's limit in the paper's setting
    lag: float  # s
    payload: float  # kg


SIZES = {
    "reacher": Sizes(0.1, 0.06, 20.0),
    "hopper": Sizes(0.055, 0.0077, 2.3),
    "half_cheetah": Sizes(0.152, 0.045, 10.2),
    "humanoid": Sizes(0.073, 0.0084, 8.5),
    "iiwa": Sizes(0.02, 0.03, 2.0),
    "go1": Sizes(0.12, 0.084, 23.0),
}
GAPS = ("gravity", "noise", "weak", "lag", "delay", "payload", "engine", "mixed")

# Ordinary encoders of 14 bits.
_NOISE = fx.SensorNoise(position=2e-4, velocity=0.02)
_STEPS = fx.Quantisation(position=2 * math.pi / 2**14)


def load_task(name: str, data: Path | None, scratch: Path) -> Robot:
    """A task's robot in the paper's setting. The Go1 is imported into ``scratch``."""
    if name != "go1":
        robot = _with(load_robot(name), "adaptation", observer_bandwidth=_OBSERVER_BANDWIDTH)
        return _with(robot, "base", state="odom")
    if data is None:
        raise InputError("--data: the Go1 needs the folder that holds MuJoCo Playground's policy")
    from nextstate_benchmarks.playground_go1 import import_go1

    scratch.mkdir(parents=True, exist_ok=True)  # on a cluster's other machines
    go1 = import_go1(data, Path(tempfile.mkdtemp(dir=scratch)) / name)
    go1 = _with(go1, "task", duration=_GO1_EPISODE, hold_time=_GO1_EPISODE / 3)
    go1 = _with(go1, "adaptation", unknown_gravity=True)
    return _stronger(_with(go1, "base", state="odom"), HEADROOM)


def source_setting(robot: Robot) -> Setting:
    """No gap at all."""
    return Setting(robot, Gap(), robot.source_engine)


def target_setting(robot: Robot, gap: str, sizes: Sizes) -> Setting:
    """One of ``GAPS``. ``mixed`` has a third of each effect, in the other engine."""
    effects = _effects(robot, sizes, _MILDER if gap == "mixed" else 1.0)
    chosen = [effect for name, effect in effects.items() if gap in (name, "mixed")]
    other = "pybullet" if robot.source_engine == "mujoco" else "mujoco"
    engine = other if gap in ("engine", "mixed") else robot.source_engine
    return Setting(robot, Gap(effects=chosen), engine)


def loaded_and_late(robot: Robot) -> Setting:
    """The Go1's test of falls."""
    effects = (fx.Delay(seconds=0.04), fx.Payload(mass=4.0), fx.MotorGain(gain=0.8))
    return Setting(robot, Gap().plus(*effects), robot.source_engine)


def with_own_motors(setting: Setting) -> Setting:
    """From the paper's setting: the same gap, with no headroom and the default observer."""
    default = AdaptationSpec().observer_bandwidth
    robot = _with(setting.robot, "adaptation", observer_bandwidth=default)
    if robot.spec.policy.is_learned:
        robot = _stronger(robot, 1 / HEADROOM)
    return replace(setting, robot=robot)


def with_estimated_base(setting: Setting) -> Setting:
    """The same target with noisy sensors, and no measurement of its base if that floats."""
    robot = _with(setting.robot, "base", state="estimate")
    gap = setting.gap.plus(_NOISE, *[MEMS_IMU] * robot.has_free_base)
    return replace(setting, robot=robot, gap=gap)


def as_built(setting: Setting) -> Setting:
    """From the paper's setting: the robot's own motors, and noisy, quantised sensors."""
    noisy = with_estimated_base(with_own_motors(setting))
    return replace(noisy, gap=noisy.gap.plus(_STEPS))


def _effects(robot: Robot, sizes: Sizes, share: float) -> dict[str, fx.AnyEffect]:
    return {
        "gravity": fx.Gravity(scale=1 + 0.5 * share),
        "noise": fx.MotorNoise(effort=(share * sizes.noise * robot.max_effort).tolist()),
        "weak": fx.MotorGain(gain=1 - 0.4 * share),
        "lag": fx.Lag(time_constant=share * sizes.lag),
        "delay": fx.Delay(seconds=share * robot.period),
        "payload": fx.Payload(mass=share * sizes.payload),
    }


def _with(robot: Robot, section: str, **changes: object) -> Robot:
    changed = getattr(robot.spec, section).model_copy(update=changes)
    return Robot(robot.spec.model_copy(update={section: changed}), robot.description, robot.path)


def _stronger(robot: Robot, factor: float) -> Robot:
    joints = [j.model_copy(update={"max_effort": factor * j.max_effort}) for j in robot.spec.joints]
    return Robot(robot.spec.model_copy(update={"joints": joints}), robot.description, robot.path)
