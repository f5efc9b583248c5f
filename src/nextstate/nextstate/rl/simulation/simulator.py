"""What a policy trains in: a robot's source simulator, and whatever logs have added to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.extras import require
from nextstate.rl.ranges import FACTORS, JOINT_GAIN, TERRAIN
from nextstate.rl.simulation.bodies import Bodies, Body
from nextstate.rl.simulation.scene_bodies import engine_bodies
from nextstate.robot.robot import Robot
from nextstate.robot.scene.ground import Ground
from nextstate.sim.engine import BodyChanges, Load, MassChange, ObjectChange
from nextstate.sim.gaps.effects import Payload

if TYPE_CHECKING:
    from nextstate.rl.simulation.rollouts import Rollouts

_BODY_NAMES = frozenset((*FACTORS, "payload", "dry_friction", "viscous_friction", *TERRAIN))
_PAYLOAD_PLACE = Payload.model_fields["offset"].default


class Grounding:
    """Something learned from logs that changes each tick. Histories have the newest tick first."""

    def effort(self, rows: Array, commands: Array) -> Array | float:
        """A torque (N, J) to add, from recent rows (N, H, R) and commands (N, H, J)."""
        return 0.0

    def nudged(self, rows: Array, commands: Array, after: Array) -> Array:
        """The rows after the tick, corrected."""
        return after


@dataclass(frozen=True)
class Simulator:
    """Randomised values act on top of ``body``, ``delay`` and ``lag``."""

    robot: Robot
    cores: int = 1
    body: Body | None = None  # None is the description's
    delay: float = 0.0  # s
    lag: float = 0.0  # s
    groundings: tuple[Grounding, ...] = field(default=())
    on_warp: bool = False  # and so on the GPU, if there is one

    @property
    def strength(self) -> Array:
        """Each joint's effort limit over the strongest joint's."""
        return np.asarray(self.robot.max_effort / self.robot.max_effort.max())

    def make_bodies(self, size: int) -> Bodies:
        """The fastest way to step this robot on its source engine."""
        robot, cores = self.robot, min(self.cores, size)
        is_plain_arm = robot.spec.command.kind == "effort" and not robot.solid_objects
        is_batched = robot.source_engine == "mujoco" and (robot.has_free_base or is_plain_arm)
        if is_batched:
            from nextstate.rl.simulation.mujoco_bodies import FixedBodies, FloatingBodies

            kind = FloatingBodies if robot.has_free_base else FixedBodies
            return kind(robot, self._rollouts(size, cores))
        if self.on_warp:
            raise InputError(
                f"physics: warp cannot step {robot.path}. Accepted: MuJoCo as the source engine, "
                "with a floating base, or with an effort arm that has no objects"
            )
        from nextstate.rl.simulation.workers import WorkerBodies

        return WorkerBodies(robot, cores) if cores > 1 else engine_bodies(robot)

    def reshapes(self, names: Sequence[str]) -> bool:
        """Whether robots with these randomised parameters have bodies of their own."""
        own = (name in _BODY_NAMES or name.startswith(JOINT_GAIN) for name in names)
        return self.body is not None or any(own)

    def body_with(self, values: Mapping[str, float], seed: int = 0) -> Body:
        """The body under randomised values, each of which acts as the gap effect of its name.

        The seed draws rough ground.
        """
        robot = self.robot
        body = self.body or Body(BodyChanges(), np.ones(len(robot.joints)))
        base, (x, y, z) = body.parameters, body.parameters.gravity
        heavier, payload, gravity = (
            values.get("mass", 1.0),
            values.get("payload", 0.0),
            values.get("gravity", 1.0),
        )
        scaled = robot.links if heavier != 1.0 else []
        loads = [Load(robot.payload_link, payload, _PAYLOAD_PLACE)] if payload else []

        def friction(name: str) -> Array:
            known = getattr(base, name)
            return values.get(name, 0.0) * self.strength + (0.0 if known is None else known)

        parameters = replace(
            base,
            masses=(*base.masses, *(MassChange(link, heavier, (0, 0, 0)) for link in scaled)),
            loads=(*base.loads, *loads),
            gravity=(gravity * x, gravity * y, gravity * z),
            dry_friction=friction("dry_friction"),
            viscous_friction=friction("viscous_friction"),
            ground_friction=base.ground_friction * values.get("ground_friction", 1.0),
            ground=self._ground_with(values, seed),
            objects=(*base.objects, *self._objects_with(values)),
        )
        return Body(parameters, body.gain * self._gain_with(values))

    def _rollouts(self, size: int, cores: int) -> "Rollouts":
        if self.on_warp:
            require("warp", "physics: warp")
            from nextstate.rl.simulation.warp_rollouts import WarpRollouts

            return WarpRollouts(size)
        from nextstate.rl.simulation.rollouts import ThreadedRollouts

        return ThreadedRollouts(size, cores)

    def _gain_with(self, values: Mapping[str, float]) -> Array:
        joints = self.robot.joints
        gain = np.full(len(joints), values.get("motor_gain", 1.0))
        for name in (name for name in values if name.startswith(JOINT_GAIN)):
            pattern = name.removeprefix(JOINT_GAIN)
            if not any(chosen := [fnmatchcase(joint, pattern) for joint in joints]):
                raise InputError(
                    f"ranges.joint_gain: '{pattern}' matches no joint. Accepted, with * for any "
                    f"text: {', '.join(joints)}"
                )
            gain[chosen] *= values[name]
        return gain

    def _objects_with(self, values: Mapping[str, float]) -> list[ObjectChange]:
        friction, mass = values.get("object_friction", 1.0), values.get("object_mass", 1.0)
        return [
            ObjectChange(each.name, friction, mass if each.mass else 1.0)
            for each in self.robot.solid_objects
            if each.is_touched
        ]

    def _ground_with(self, values: Mapping[str, float], seed: int) -> Ground | None:
        rough, slope, step = (values.get(name, 0.0) for name in TERRAIN)
        if not (rough or slope or step):
            return None
        return Ground(self.robot.scene.clearing, slope, step, roughness=rough, seed=seed)
