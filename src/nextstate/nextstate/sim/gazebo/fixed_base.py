"""A robot with a fixed base in Gazebo."""

from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.robot.robot import Robot
from nextstate.sim.engine import BodyChanges, EffortLaw
from nextstate.sim.gazebo.server import (
    DIVERGED,
    FOLDER,
    MODEL,
    Hooks,
    Server,
    refuse_window,
    world_sdf,
)
from nextstate.sim.loaded_urdf import joint_part, loaded_urdf
from nextstate.sim.rotors import RotorlessEngine, Rotors


class _ArmHooks(Hooks):
    law: EffortLaw

    def __init__(self, names: tuple[str, ...], rotors: Rotors, state: State) -> None:
        super().__init__(names)
        self.state, self._rotors = state, rotors

    def drive(self, entities: Any) -> None:
        state = self.state
        effort = self.law(state)
        if not np.abs([state.position, state.velocity, effort]).max() < DIVERGED:
            self.state = State(np.full_like(effort, np.nan), np.full_like(effort, np.nan))
            self.placed = self.driving = False
            return
        if not self.placed:
            for joint, at, speed in zip(self.joints, state.position, state.velocity, strict=True):
                joint.reset_position(entities, [at])
                joint.reset_velocity(entities, [speed])
            self.placed = True
        for joint, torque in zip(self.joints, self._rotors.passed_on(state, effort), strict=True):
            joint.set_force(entities, [torque])

    def read(self, entities: Any) -> None:
        position = np.array([joint.position(entities)[0] for joint in self.joints])
        velocity = np.array([joint.velocity(entities)[0] for joint in self.joints])
        self.state = State(position, velocity)


class GazeboEngine(RotorlessEngine):
    """Gazebo's DART physics moves the links, with its own dry friction and joint limits.

    Gazebo has no rotor inertia, so ``Rotors`` takes it off the applied torque. It cannot change
    a mass either, so new parameters start a new server.
    """

    def __init__(self, robot: Robot, window: bool = False) -> None:
        super().__init__(robot, window)
        refuse_window(window)
        self._start(BodyChanges(), State(robot.home.copy(), np.zeros_like(robot.home)))

    def set_state(self, state: State) -> None:
        self._hooks.state = _copy(state)
        self._hooks.placed = False

    def read_state(self) -> State:
        return _copy(self._hooks.state)

    def step(self, effort: Array | EffortLaw) -> None:
        self._hooks.law = effort if callable(effort) else lambda _state: effort
        self._server.tick(self.substeps)

    def set_parameters(self, parameters: BodyChanges) -> None:
        self.close()
        self._start(parameters, self._hooks.state)

    def close(self) -> None:
        self._server.close()

    def _start(self, parameters: BodyChanges, state: State) -> None:
        urdf = loaded_urdf(self.robot, parameters)
        self._rotors = rotors = Rotors(self.robot, _text(urdf), parameters, self.physics_step)
        prepare_arm(urdf, self.robot)
        self._hooks = _ArmHooks(self.robot.joints, rotors, state)
        models = f"<include><uri>{FOLDER}/robot.urdf</uri></include>"
        world = world_sdf(self.physics_step, parameters.gravity, models)
        source = self.robot.description.path
        self._server = Server(world, {"robot.urdf": _text(urdf)}, self._hooks, source)


def prepare_arm(urdf: Element, robot: Robot) -> None:
    """Fix the base to the world, and leave damping to ``Rotors``."""
    children = {child.get("link") for child in urdf.findall("joint/child")}
    base = next(n for link in urdf.findall("link") if (n := link.attrib["name"]) not in children)
    urdf.set("name", MODEL)
    SubElement(urdf, "link", name="world")
    mount = SubElement(urdf, "joint", name="nextstate_base_mount", type="fixed")
    SubElement(mount, "parent", link="world")
    SubElement(mount, "child", link=base)
    # DART treats damping implicitly but not the friction beside it, which on a link that is
    # light without its rotor would multiply that friction.
    for name in robot.joints:
        joint_part(urdf, name, "dynamics").set("damping", "0")


def _text(urdf: Element) -> str:
    return ElementTree.tostring(urdf, encoding="unicode")


def _copy(state: State) -> State:
    return State(np.array(state.position, dtype=float), np.array(state.velocity, dtype=float))
