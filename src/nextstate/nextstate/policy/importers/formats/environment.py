"""The rate, motors and default pose in the ``env.yaml`` that Isaac Lab and mjlab write.

They complete any other format's reading, since most exports leave some of them out.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pydantic import AliasChoices, AliasPath, Field, PositiveInt

from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.policy.importers.configs import Config, Finite, Foreign, Gain, Period, read_foreign
from nextstate.policy.importers.formats.managers import Command, matches, velocity_task
from nextstate.policy.importers.reading import Column, Interpretation, rate_of, value_at

_ByJoint = Gain | dict[str, Gain | None] | None
_Limit = float | dict[str, float | None] | None


class _Actuator(Foreign):
    patterns: list[str] = Field(
        validation_alias=AliasChoices("joint_names_expr", "target_names_expr")
    )
    stiffness: _ByJoint = None
    damping: _ByJoint = None
    armature: _ByJoint = None
    effort: _Limit = Field(
        None,
        validation_alias=AliasChoices(
            "actuator_effort_limit", "effort_limit", "joint_effort_limit", "effort_limit_sim"
        ),
    )


class _Start(Foreign):
    joint_pos: dict[str, Finite] | None = None
    rot: list[float] = []


class _Timing(Foreign):
    decimation: PositiveInt
    step: Period = Field(
        validation_alias=AliasChoices(
            AliasPath("sim", "dt"), AliasPath("sim", "mujoco", "timestep")
        )
    )
    commands: dict[str, Command] = {}


class _Agent(Foreign):
    clip_actions: Gain | None = None


class Environment:
    """What a policy was trained in."""

    def __init__(self, config: Config) -> None:
        self.path = path = config.path
        timing = schema.validate(_Timing, config.data, path)
        self.rate, self.commands = rate_of(timing.decimation * timing.step), timing.commands
        name, robot = self._robot(config.data)
        self.source = f"{path}: {name}"
        self.start = schema.validate(_Start, robot.get("init_state") or {}, self.source)
        given = robot.get("actuators") or robot["articulation"]["actuators"]
        self.actuators = [
            schema.validate(_Actuator, _unwrapped(each), f"{self.source}.actuators.{key}")
            for key, each in (given.items() if isinstance(given, dict) else enumerate(given))
            if each is not None
        ]

    def pose(self, joints: list[str]) -> list[float]:
        """The default pose. A joint that is not named has zero."""
        return [self._of_joint(self.start.joint_pos, name) or 0.0 for name in joints]

    def drives(self, joint: str) -> _Actuator | None:
        """A joint's actuator, if it has one."""
        for actuator in self.actuators:
            if any(matches(pattern, joint, self.source) for pattern in actuator.patterns):
                return actuator
        return None

    def complete(self, reading: Interpretation) -> Interpretation:
        """With whatever the reading leaves open."""
        joints = reading.joints

        def filled(column: Column, field: Callable[[_Actuator], Any]) -> Column:
            motors = [(name, self.drives(name)) for name in joints]
            ours = [self._of_joint(motor and field(motor), name) for name, motor in motors]
            return _merged(column, ours)

        has_pose = self.start.joint_pos is not None
        return replace(
            reading,
            default_pose=_merged(reading.default_pose, self.pose(joints) if has_pose else ()),
            stiffness=filled(reading.stiffness, lambda motor: motor.stiffness),
            damping=filled(reading.damping, lambda motor: motor.damping),
            max_effort=filled(reading.max_effort, lambda motor: motor.effort),
            rotor_inertia=filled(reading.rotor_inertia, lambda motor: motor.armature),
            task=velocity_task(self.commands) | reading.task,
        )

    def action_clip(self) -> list[float] | None:
        """rsl_rl clips the network's output outside the environment, as ``agent.yaml`` says."""
        path = self.path.with_name("agent.yaml")
        if not path.is_file():
            return None
        limit = schema.validate(_Agent, read_foreign(path), path).clip_actions
        return [-limit, limit] if limit else None

    def _of_joint(self, given: Any, joint: str) -> Any:
        if isinstance(given, dict):
            given = next((given[key] for key in given if matches(key, joint, self.source)), None)
        return None if given is None or not math.isfinite(given) else given

    def _robot(self, data: dict[Any, Any]) -> tuple[str, dict[str, Any]]:
        """The one called ``robot``, or else the only one with actuators."""
        scene = _fields(data.get("scene"))
        places = {"": data, "scene.": scene, "scene.entities.": _fields(scene.get("entities"))}
        found = {
            f"{prefix}{name}": part
            for prefix, place in places.items()
            for name, part in place.items()
            for holder in (_fields(part), _fields(_fields(part).get("articulation")))
            if holder.get("actuators") and isinstance(holder["actuators"], dict | list)
        }
        names = [name for name in found if name.endswith("robot")] or list(found)
        if len(names) != 1:
            raise InputError(f"{self.path}: scene: has {len(names)} robots. Accepted: one")
        return names[0], found[names[0]]


def _fields(part: Any) -> dict[Any, Any]:
    return part if isinstance(part, dict) else {}


def _unwrapped(actuator: Any) -> Any:
    """mjlab wraps an actuator to delay it."""
    return _fields(actuator).get("base_cfg") or actuator


def _merged(first: Column, second: Column) -> Column:
    return [
        value if (given := value_at(first, index)) is None else given
        for index, value in enumerate(second)
    ] or first
