"""A URDF with the identified values, and an MJCF made from that for a robot which has none."""

from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import mujoco
import numpy as np

from nextstate.robot.description import urdf
from nextstate.robot.description.urdf_simulation import mount
from nextstate.robot.robot import Robot
from nextstate.robot.scene.from_urdf import urdf_spec
from nextstate.sysid.export.identified import Identified
from nextstate.sysid.export.links import Link
from nextstate.sysid.export.own_mjcf import spelled
from nextstate.sysid.results.export_urdf import mesh_search


class Converted:
    """Both files name their meshes in a folder beside them."""

    def __init__(
        self, robot: Robot, found: Identified, links: dict[str, Link], was_mjcf: bool
    ) -> None:
        self._found, self._was_mjcf = found, was_mjcf
        tree = ElementTree.fromstring(robot.description.urdf)
        if was_mjcf and robot.spec.floating_base:  # trainers take the root for the base
            _reroot(tree, robot.scene.base_link)
        elements, joints = urdf.by_name(tree, "link"), urdf.by_name(tree, "joint")
        for name, link in links.items():
            if link.is_changed:
                link.inertial.write(elements[name])
        for index, name in enumerate(robot.joints):
            dynamics = urdf.child(joints[name], "dynamics")
            for attribute, term in (("damping", "viscous"), ("friction", "friction")):
                dynamics.set(attribute, spelled([found.joints[term].value[index]]))
        description = replace(
            robot.description, urdf=ElementTree.tostring(tree, encoding="unicode")
        )
        self._robot = Robot(robot.spec, description, robot.path)
        self.meshes: dict[Path, Path] = {}  # the originals, by their new places
        self.missing: list[str] = []

    def urdf(self) -> str:
        """With the robot file's limits. What came from MJCF loses what importers would refuse."""
        robot = self._robot
        if self._was_mjcf:
            tree = ElementTree.fromstring(
                robot.description.simulation_urdf(robot.joints, True, True)
            )
        else:
            tree = ElementTree.fromstring(robot.description.urdf)
            mount(tree, robot.spec.mounting.rpy)
        joints, limits = urdf.by_name(tree, "joint"), (robot.max_effort, robot.max_velocity)
        for name, effort, velocity in zip(robot.joints, *limits, strict=True):
            limit = urdf.child(joints[name], "limit")
            limit.attrib.update(effort=spelled([effort]), velocity=spelled([velocity]))
        return self._text(tree, "filename")

    def mjcf(self) -> str:
        """With a free base if it floats, an actuator on each joint, and a keyframe ``home``."""
        robot, values = self._robot, {key: each.value for key, each in self._found.joints.items()}
        spec = urdf_spec(robot, True, urdf.Notes())
        home = []
        if robot.spec.floating_base:
            spec.worldbody.bodies[0].add_freejoint()
            self._add_soles(spec)
            home = [0.0, 0.0, robot.scene.height, 1.0, 0.0, 0.0, 0.0]
        for body in spec.bodies[1:]:
            body.gravcomp = float(robot.servo.compensation is not None)
        for index, name in enumerate(robot.joints):
            joint = spec.joint(name)
            joint.armature, joint.actfrcrange = values["armature"][index], [0.0, 0.0]
            joint.actfrclimited = mujoco.mjtLimited.mjLIMITED_AUTO
        spec.option.gravity[2] = -self._found.gravity
        spec.compile()
        tree = ElementTree.fromstring(spec.to_xml())
        urdf.child(tree, "option").set("integrator", "implicitfast")
        self._add_actuators(SubElement(tree, "actuator"))
        order = [robot.joints.index(j.name) for j in spec.joints if j.name in robot.joints]
        pose = spelled([*home, *robot.home[order]])
        SubElement(SubElement(tree, "keyframe"), "key", name="home", qpos=pose)
        return self._text(tree, "file")

    def _add_soles(self, spec: mujoco.MjSpec) -> None:
        """Feet whose meshes are missing keep the boxes on which the robot was simulated."""
        scene = self._robot.scene
        for sole in map(scene.model.geom, scene.soles):
            body = spec.body(scene.model.body(sole.bodyid[0]).name)
            is_box = sole.type[0] == mujoco.mjtGeom.mjGEOM_BOX
            if is_box and not any(geom.contype for geom in body.geoms):
                shape = {"size": sole.size, "pos": sole.pos, "quat": sole.quat}
                body.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, conaffinity=0, mass=0.0, **shape)
                self._found.warnings.append(f"{body.name} has no collision shape, and got a box.")

    def _add_actuators(self, parent: Element) -> None:
        kind, joints = self._robot.spec.command.kind, self._found.joints
        for index, name in enumerate(self._robot.joints):
            gain = joints["motor_gain"].value[index]
            limits = self._found.effort_limit[index] * np.array([-1.0, 1.0])
            kp, kv = (
                spelled([gain * joints[key].value[index]]) for key in ("stiffness", "damping")
            )
            if kind == "effort":
                motor = {"gear": spelled([gain]), "ctrlrange": spelled(limits)}
                SubElement(parent, "motor", motor, name=name, joint=name)
                continue
            gains = {"kv": kv} if kind == "velocity" else {"kp": kp, "kv": kv}
            servo = {"name": name, "joint": name, **gains, "forcerange": spelled(gain * limits)}
            SubElement(parent, "position" if "kp" in gains else "velocity", servo)

    def _text(self, tree: Element, attribute: str) -> str:
        search = mesh_search(self._robot)
        for mesh in tree.iter("mesh"):
            if (named := mesh.get(attribute)) and (file := search.locate(named)):
                mesh.set(attribute, self._place(file).as_posix())
            elif named:
                self.missing.append(named)
        ElementTree.indent(tree)
        return ElementTree.tostring(tree, encoding="unicode") + "\n"

    def _place(self, file: Path) -> Path:
        """Visual and collision meshes often share a name."""
        places = (
            Path("meshes", f"{n}" if n else "", file.name) for n in range(len(self.meshes) + 1)
        )
        return next(place for place in places if self.meshes.setdefault(place, file) == file)


def _reroot(tree: Element, root: str) -> None:
    kept = set(urdf.Tree(tree).subtree(root))
    tree[:] = [
        part
        for part in tree
        if (part.get("name") if part.tag == "link" else urdf.end(part, "parent")) in kept
    ]
