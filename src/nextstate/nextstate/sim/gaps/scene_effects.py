"""The effects of a gap on an arm's scene, and on the sensors that see it."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat
from transforms3d.euler import euler2mat

from nextstate.core.errors import InputError
from nextstate.sim.engine import ObjectChange
from nextstate.sim.gaps.conditions import LONGEST_DELAY, Conditions, Point
from nextstate.sim.gaps.effect import Effect

_Delay = Annotated[float, Field(ge=0.0, le=LONGEST_DELAY)]
_NONE = (0.0, 0.0, 0.0)


class ObjectError(Effect):
    """An object is not where the scene says, or not as it says."""

    kind: Literal["object"] = "object"
    name: str
    shift: Point = _NONE  # m
    rpy: Point = _NONE  # rad about its own origin, with the room's axes
    scatter: Point = _NONE  # m either way along each axis, drawn for each run
    spin: NonNegativeFloat = 0.0  # rad either way about the vertical, likewise
    friction: NonNegativeFloat = 1.0  # times that of each of its contacts
    mass: PositiveFloat = 1.0  # times its own
    hardness: float | None = Field(None, ge=100.0)  # N/m at each point of contact; else rigid

    def apply(self, now: Conditions) -> None:
        index = _object_index(now, self.name)
        if self.mass != 1.0 and now.robot.surroundings.objects[index].mass is None:
            raise InputError(f"mass: '{self.name}' is fixed. Give it a mass in the scene file")
        drawn = np.random.default_rng([now.seed, 0x5CA, index]).uniform(-1.0, 1.0, 4)
        turn = euler2mat(*self.rpy[:2], self.rpy[2] + self.spin * drawn[3])
        now.object_moves[index, :3, 3] += self.shift + drawn[:3] * self.scatter
        now.object_moves[index, :3, :3] = turn @ now.object_moves[index, :3, :3]
        now.object_changes.append(ObjectChange(self.name, self.friction, self.mass, self.hardness))


class PoseSensor(Effect):
    """Errors of the poses that are published for an object, or without a name for all."""

    kind: Literal["pose_sensor"] = "pose_sensor"
    name: str | None = None
    position_noise: NonNegativeFloat = 0.0  # m
    orientation_noise: NonNegativeFloat = 0.0  # rad
    position_offset: Point = _NONE  # m
    orientation_offset: Point = _NONE  # rad about the room's axes
    delay: _Delay = 0.0  # s

    def apply(self, now: Conditions) -> None:
        objects = now.robot.surroundings.objects
        named = range(len(objects)) if self.name is None else [_object_index(now, self.name)]
        if not (published := [i for i in named if objects[i].topic and not objects[i].found_by]):
            raise InputError(
                "name: the simulation publishes no such pose. Give the object a topic, or if a "
                "camera finds it, use the kind 'camera'"
            )
        noise = np.repeat([self.position_noise, self.orientation_noise], 3)
        for index in published:
            offset = np.r_[self.position_offset, self.orientation_offset]
            now.pose_errors[index] = now.pose_errors[index].plus(offset, noise, self.delay)


class WrenchSensor(Effect):
    """Errors of the wrist's force and torque sensor, in its own frame."""

    kind: Literal["wrench_sensor"] = "wrench_sensor"
    force_noise: NonNegativeFloat = 0.0  # N
    torque_noise: NonNegativeFloat = 0.0  # N m
    force_offset: Point = _NONE
    torque_offset: Point = _NONE
    delay: _Delay = 0.0  # s

    def apply(self, now: Conditions) -> None:
        if now.robot.spec.wrench_sensor is None:
            raise InputError("kind: 'wrench_sensor' needs that section in the robot file")
        noise = np.repeat([self.force_noise, self.torque_noise], 3)
        offset = np.r_[self.force_offset, self.torque_offset]
        now.wrench_errors = now.wrench_errors.plus(offset, noise, self.delay)


def _object_index(now: Conditions, name: str) -> int:
    names = [each.name for each in now.robot.solid_objects]
    if name not in names:
        accepted = ", ".join(names) or "none, since the arm has no scene with objects"
        raise InputError(f"name: there is no object '{name}'. Accepted: {accepted}")
    return names.index(name)
