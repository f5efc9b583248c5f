"""The rope from which a simulated biped hangs while no policy balances it."""

from dataclasses import replace

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Mode, State
from nextstate.robot.robot import Robot
from nextstate.sim.engine import Force

_FREQUENCY, _DAMPING_RATIO = 8.0, 0.7  # rad/s of the robot on the rope, and in a steadying hand
_LIFT = 0.08  # of its height, by which a passive robot's feet clear the floor
_CARRIED = 0.3  # of its weight, once it has been lowered onto its feet
_WINCH_TIME = 1.0  # s
_STEADYING = 0.7  # of its tilt and spin, that a tick leaves
_HEAVY = 0.1  # of the robot's mass: a link that can bear the hook


class Gantry:
    """As a person would, it lifts a passive robot, lowers a posed one, and lets a walker go."""

    def __init__(self, robot: Robot) -> None:
        self._robot, scene = robot, robot.scene
        heavy = [
            name for name in scene.links if scene.model.body(name).mass[0] > _HEAVY * scene.mass
        ]
        self._link = max(
            heavy or scene.links, key=lambda name: self._hook(robot.at_rest(), name)[2]
        )
        self._standing = float(self._hook(robot.at_rest(), self._link)[2])
        self._anchor: Array | None = None
        self._lifted, self._posed = 1.0, 0.0  # a share; s

    def pull(self, state: State, mode: Mode) -> tuple[Force, ...]:
        """The force over the next tick."""
        if mode.in_control:
            self._anchor = None
            return ()
        robot, mass, hook = self._robot, self._robot.scene.mass, self._hook(state, self._link)
        if self._anchor is None:
            self._anchor, self._last = hook.copy(), hook
        self._posed = self._posed + robot.period if mode is Mode.POSTURE else 0.0
        way = -1.0 if self._posed > robot.spec.postures.time else 1.0
        self._lifted = min(max(self._lifted + way * robot.period / _WINCH_TIME, 0.0), 1.0)
        self._anchor[2] = self._standing * (1 + _LIFT * self._lifted)
        velocity, self._last = (hook - self._last) / robot.period, hook
        force = _FREQUENCY * (_FREQUENCY * (self._anchor - hook) - 2 * _DAMPING_RATIO * velocity)
        force[:2] /= 3  # at the top it moves only a part of the mass
        force[2] = max(force[2] + 9.81 * (_CARRIED + (1 - _CARRIED) * self._lifted), 0.0)
        x, y, z = (mass * force).tolist()
        return (Force(self._link, (x, y, z)),)

    def steadied(self, state: State) -> State:
        """With the trunk turned a little towards upright, as by a hand."""
        base = state.floating_base
        orientation = base.orientation * [_STEADYING, _STEADYING, 1.0, 1.0]
        orientation /= np.linalg.norm(orientation)
        spin = _STEADYING * base.angular_velocity
        return replace(state, base=replace(base, orientation=orientation, angular_velocity=spin))

    def _hook(self, state: State, link: str) -> Array:
        """The link's centre of mass, in the world."""
        scene = self._robot.scene
        place, rotation = scene.link_pose(state, link)
        return np.asarray(place + rotation @ scene.model.body(link).ipos)
