"""What the contact tasks share: a worn arm, the other engine, and a model from free space."""

from contextlib import closing

import numpy as np

from nextstate.control.model import Model
from nextstate.core.ticks import EpisodePlan
from nextstate.learning.from_logs import model_from_logs
from nextstate.robot.robot import Robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap

FIRST_SCORED_SEED = 1000  # those below are for development, and for tuning baselines
_RUNS, _SECONDS = 4, 15.0  # of free-space motion
_FRICTION = np.array([2.0, 2.0, 1.2, 1.2, 0.5, 0.4, 0.3])  # N m, the demo's
_FRICTION_REACH = 1.2  # m of the arm that has it


def other_engine(robot: Robot) -> str:
    """The one that the policy was not made in."""
    return "pybullet" if robot.source_engine == "mujoco" else "mujoco"


def worn(robot: Robot, seed: int) -> Gap:
    """Friction, a payload, weak and late motors, and noisy sensors, for up to seven joints."""
    rng, count = np.random.default_rng([seed, 0xC07]), len(robot.joints)
    dry = _FRICTION[-count:] * min(robot.reach / _FRICTION_REACH, 1.0) ** 3
    sideways = rng.uniform(-0.03, 0.03, 2)
    return Gap(
        effects=[
            fx.Payload(mass=rng.uniform(0.75, 1.5), offset=(sideways[0], sideways[1], 0.05)),
            fx.MotorGain(gain=rng.uniform(0.85, 0.95, count).tolist()),
            fx.Friction(dry=(dry * rng.uniform(0.7, 1.3, count)).tolist()),
            fx.SensorNoise(position=1e-4, velocity=5e-3),
            fx.Delay(seconds=0.01),
            fx.Lag(time_constant=0.01),
        ]
    )


def free_space_model(robot: Robot, gap: Gap, seed: int) -> Model:
    """From a minute of the tracker's own motion. ``robot`` has that policy, and room to move."""
    with closing(InProcessRig(robot, gap, other_engine(robot))) as rig:
        plans = (EpisodePlan(_RUNS * seed + run, _SECONDS) for run in range(_RUNS))
        logs = [rig.run_episode(plan).log for plan in plans]
    return model_from_logs(robot, logs, seed, lambda message: None)[0]
