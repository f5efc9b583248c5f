"""The identified model, as far as MuJoCo can simulate it."""

import math
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from transforms3d.quaternions import mat2quat

from nextstate.robot.description import urdf
from nextstate.robot.description.urdf import UNLIMITED, Tree, spell
from nextstate.robot.description.urdf_inertia import Inertial
from nextstate.robot.robot import Robot
from nextstate.sysid.offline.fitting import NOT_IN_MJCF
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.results.export_urdf import set_dynamics

_STEP = 0.001  # s
# Constraints are soft by default, and a joint would creep on its friction.
_FIRM = {"solimpfriction": "0.9999 0.9999 0.001", "solreffriction": "0.002 1"}


def identified_mjcf(robot: Robot, parameters: Parameters, full: Parameters) -> str:
    """The file's text. What MuJoCo lacks of ``full`` is kept as numbers for a callback to read."""
    source = ElementTree.fromstring(robot.description.simulation_urdf(robot.joints, visuals=True))
    set_dynamics(source, robot, parameters)
    model = Element("mujoco", model=robot.spec.name)
    SubElement(model, "compiler", angle="radian", inertiafromgeom="false")
    SubElement(model, "option", timestep=str(_STEP), integrator="implicitfast")
    tree, assets = Tree(source), SubElement(model, "asset")
    bodies = {tree.root: SubElement(SubElement(model, "worldbody"), "body", name=tree.root)}
    for name in tree.order:
        if name != tree.root:
            joint = tree.above[name]
            parent = bodies[urdf.end(joint, "parent")]
            bodies[name] = SubElement(parent, "body", {"name": name, **_pose(joint)})
            if parameters.compensation is not None:
                bodies[name].set("gravcomp", "1")
            if joint.get("name") in robot.joints:
                index = robot.joints.index(joint.attrib["name"])
                _add_joint(bodies[name], joint, parameters, index)
        _add_inertial(bodies[name], Inertial.of(tree.links[name]))
        for visual in tree.links[name].findall("visual"):
            _add_shape(bodies[name], visual, assets)
    _add_shared_motors(model, robot, parameters)
    _add_actuators(SubElement(model, "actuator"), robot, parameters)
    custom = SubElement(model, "custom")
    for term in ("coulomb", "viscous", *NOT_IN_MJCF):
        values = getattr(full, term)[: len(robot.joints)]
        SubElement(custom, "numeric", name=term, data=spell(values))
    ElementTree.indent(model)
    return ElementTree.tostring(model, encoding="unicode") + "\n"


def _pose(element: Element) -> dict[str, str]:
    position, rotation = urdf.origin(element)
    return {"pos": spell(position), "quat": spell(mat2quat(rotation))}


def _add_inertial(body: Element, inertial: Inertial) -> None:
    moments, axes = np.linalg.eigh(inertial.inertia)
    body.insert(
        0,
        Element(
            "inertial",
            pos=spell(inertial.centre),
            quat=spell(mat2quat(axes * np.sign(np.linalg.det(axes)))),
            mass=spell([inertial.mass]),
            diaginertia=spell(moments),
        ),
    )


def _add_joint(body: Element, source: Element, parameters: Parameters, index: int) -> None:
    # A saturated servo still brakes, which an actuator's force range would not allow.
    braking = parameters.damping[index] * (parameters.saturation[index] < UNLIMITED)
    joint = SubElement(
        body,
        "joint",
        _FIRM,
        name=source.attrib["name"],
        type="slide" if source.get("type") == "prismatic" else "hinge",
        axis=spell(urdf.numbers(source.find("axis"), "xyz", (1, 0, 0))),
        armature=spell([parameters.rotor_inertia[index]]),
        damping=spell([parameters.viscous[index] + braking]),
        frictionloss=spell([parameters.coulomb[index]]),
    )
    limits = [urdf.number(source.find("limit"), side) for side in ("lower", "upper")]
    if limits[1] - limits[0] < UNLIMITED:
        joint.set("range", spell(limits))


def _add_shape(body: Element, visual: Element, assets: Element) -> None:
    solid = visual.findall("geometry/*")[0]
    shape = {"type": solid.tag, "contype": "0", "conaffinity": "0", **_pose(visual)}
    if solid.tag == "mesh":
        if Path(solid.attrib["filename"]).suffix.lower() not in (".stl", ".obj"):
            return
        shape["mesh"] = f"mesh_{len(assets)}"
        scale = spell(urdf.numbers(solid, "scale", (1, 1, 1)))
        SubElement(assets, "mesh", name=shape["mesh"], file=solid.attrib["filename"], scale=scale)
    elif solid.tag == "box":
        shape["size"] = spell(np.maximum(urdf.numbers(solid, "size", (0, 0, 0)) / 2, 1e-6))
    else:
        sizes = urdf.number(solid, "radius"), urdf.number(solid, "length") / 2
        shape["size"] = spell(np.maximum(sizes, 1e-6))
    SubElement(body, "geom", shape)


def _add_shared_motors(model: Element, robot: Robot, parameters: Parameters) -> None:
    for axis in range(len(robot.joints), len(parameters.axes)):
        tendon = SubElement(
            urdf.child(model, "tendon"),
            "fixed",
            _FIRM,
            armature=spell([parameters.rotor_inertia[axis]]),
            damping=spell([parameters.viscous[axis]]),
            frictionloss=spell([parameters.coulomb[axis]]),
        )
        for name, share in zip(robot.joints, parameters.axes[axis], strict=True):
            if share:
                SubElement(tendon, "joint", joint=name, coef=spell([share]))


def _add_actuators(actuators: Element, robot: Robot, p: Parameters) -> None:
    """One for each joint, in the robot file's order. Its control is the logged command."""
    gains = {"effort": p.gain, "velocity": p.damping, "position": p.stiffness}[p.drive]
    for i, name in enumerate(robot.joints):
        saturates = p.saturation[i] < UNLIMITED
        bias = p.offset[i], -p.stiffness[i], 0.0 if saturates else -p.damping[i]
        motor = SubElement(actuators, "general", name=name, joint=name, biastype="affine")
        motor.attrib.update(gainprm=spell([gains[i]]), biasprm=spell(bias))
        if saturates:
            motor.set("forcerange", spell(p.offset[i] + np.array([-1, 1]) * p.saturation[i]))
        if p.lag[i] > 0:
            motor.attrib.update(dyntype="filterexact", dynprm=spell([p.lag[i]]), actearly="true")
        if p.delay[0] > _STEP / 2:
            samples = math.ceil(p.delay[0] / _STEP) + 2
            motor.attrib.update(delay=spell(p.delay), nsample=str(samples), interp="linear")
