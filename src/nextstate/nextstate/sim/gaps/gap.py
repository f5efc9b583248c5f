"""A reality gap: a list of effects, from a file or drawn from a seed."""

from pathlib import Path
from typing import Annotated

import numpy as np
import yaml

from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.robot.robot import Robot
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.conditions import Conditions

FORMAT_VERSION = 1
_TIMING = {"kind", "start", "end"}  # the fields that every effect has


class Gap(schema.Schema):
    """How a simulated target differs from its description. Only the target may read it."""

    format_version: Annotated[int, schema.up_to_version(FORMAT_VERSION)] = FORMAT_VERSION
    effects: list[fx.AnyEffect] = []

    def plus(self, *effects: fx.AnyEffect) -> "Gap":
        """This gap with more effects."""
        return Gap(effects=[*self.effects, *effects])

    def conditions(self, robot: Robot, time: float, seed: int = 0) -> Conditions:
        """All the effects that are active at a time since the reset of a run with a seed."""
        now = Conditions(robot, time, seed)
        for effect in self.effects:
            if effect.is_active(time):
                effect.apply(now)
        return now

    def to_yaml(self) -> str:
        """The text of a gap file."""
        data = self.model_dump(mode="json", exclude_none=True)
        return yaml.safe_dump(data, default_flow_style=None, sort_keys=False)


def demo_gap(robot: Robot, seed: int) -> Gap:
    """The demo's gap for the seven-joint iiwa."""
    if len(robot.joints) != 7 or robot.spec.command.kind != "effort":
        raise InputError("gap: 'demo' is made for the iiwa. Accepted: none, or a gap file")
    rng = np.random.default_rng([seed, 0x6A9])
    sideways = rng.uniform(-0.03, 0.03, 2)
    friction = np.array([2.0, 2.0, 1.2, 1.2, 0.5, 0.4, 0.3]) * rng.uniform(0.7, 1.3, 7)
    radius = rng.uniform(0.03, 0.05, 3) * rng.choice([-1.0, 1.0], 3)
    return Gap(
        effects=[
            fx.Payload(mass=rng.uniform(1.5, 2.5), offset=(sideways[0], sideways[1], 0.1)),
            fx.MotorGain(gain=rng.uniform(0.8, 0.9, 7).tolist()),
            fx.Friction(dry=friction.tolist()),
            fx.SensorNoise(position=1e-4, velocity=5e-3),
            fx.Delay(seconds=0.01),
            fx.Lag(time_constant=0.015),
            fx.Cable(
                radius=dict(zip(robot.joints[4:], radius.tolist(), strict=True)),
                stiffness=rng.uniform(800.0, 1200.0),
                slack=rng.uniform(-0.01, 0.0),
            ),
        ]
    )


def load_gap(name_or_path: str | Path, robot: Robot, seed: int = 0) -> Gap:
    """``none``, ``demo`` (drawn from the seed), or a gap file checked against the robot."""
    if str(name_or_path) in ("", "none"):
        return Gap()
    if str(name_or_path) == "demo":
        return demo_gap(robot, seed)
    path = Path(name_or_path).expanduser()
    if not path.is_file():
        raise InputError(f"gap: got '{name_or_path}'. Accepted: none, demo, or a gap file")
    gap = schema.load(Gap, path)
    for index, effect in enumerate(gap.effects):
        if effect.model_fields_set <= _TIMING | {"name"}:
            fields = ", ".join(name for name in type(effect).model_fields if name not in _TIMING)
            raise InputError(f"{path}: effects[{index}]: changes nothing. Give one of: {fields}")
        try:
            effect.apply(Conditions(robot, effect.start))
        except InputError as error:
            raise InputError(f"{path}: effects[{index}].{error}") from error
    return gap
