"""What a description says about the policies made for it: actuators, keyframes and the IMU."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from nextstate.core.errors import InputError
from nextstate.policy.importers.reading import Term
from nextstate.robot.description import urdf
from nextstate.robot.description.description import Description
from nextstate.robot.description.mjcf_compile import compile_mjcf, whole_mjcf
from nextstate.robot.description.urdf import Notes
from nextstate.robot.description.urdf_inertia import Inertial
from nextstate.robot.description.xml_reader import parse_xml, read_xml

_JOINT_TRANSMISSION = 0  # MuJoCo's, spelled out so that a URDF need not import it
_PLANAR = [2, 2, 3]  # its types of joint: slide, slide and hinge
_SENSORS = {"base_lin_vel": "velocimeter", "base_ang_vel": "gyro"}


@dataclass(frozen=True)
class Facts:
    """Only MJCF has any."""

    is_mjcf: bool = False
    states_step: bool = False  # whether it gives a physics step
    actuated: list[str] = field(default_factory=list)  # joints, in the actuators' order
    bodies: list[str] = field(default_factory=list)  # the base first
    base_joints: list[str] = field(default_factory=list)  # of a planar base, which has no motors
    base_height: float = 0.0  # m, at which it starts
    step: float = 0.0  # s, of its physics
    gears: dict[str, float] = field(default_factory=dict)  # N m for a control of 1, by joint
    command_ranges: dict[str, list[float]] = field(default_factory=dict)  # by joint
    poses: dict[str, dict[str, float]] = field(default_factory=dict)  # by keyframe, then joint
    sensors: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # params by term

    def at_sensors(self, terms: list[Term], gravity: bool = False) -> list[Term]:
        """The terms as the description's IMU reads them. Some take ``gravity`` there too."""
        sensors = dict(self.sensors)
        if gravity and "base_ang_vel" in sensors:
            sensors["projected_gravity"] = sensors["base_ang_vel"]
        return [
            term | {"params": sensors[term["term"]]} if term["term"] in sensors else term
            for term in terms
        ]


def at_centre_of_mass(terms: list[Term], description: Description) -> list[Term]:
    """The terms as Isaac Lab reads them, whose base velocity is that of the centre of mass."""
    tree = urdf.Tree(parse_xml(description.urdf, description.path))
    free = (joint for joint in tree.joints.values() if joint.get("type") == "floating")
    base = next((urdf.end(joint, "child") for joint in free), tree.root)
    frames, mass, moment = {base: (np.zeros(3), np.eye(3))}, 0.0, np.zeros(3)
    for link in tree.subtree(base, rigid=True):  # its importer merges what is fixed together
        if link != base:
            place, turn = frames[urdf.end(tree.above[link], "parent")]
            step, twist = urdf.origin(tree.above[link])
            frames[link] = place + turn @ step, turn @ twist
        inertial, (place, turn) = Inertial.of(tree.links[link]), frames[link]
        mass, moment = (
            mass + inertial.mass,
            moment + inertial.mass * (place + turn @ inertial.centre),
        )
    offset = (moment / max(mass, 1e-9)).round(6)
    return [
        term | {"params": {"offset": offset.tolist()} | term.get("params", {})}
        if term["term"] == "base_lin_vel" and offset.any()
        else term
        for term in terms
    ]


def read_facts(description: Description) -> Facts:
    """A robot with no keyframe takes those of a scene beside it that includes it."""
    path = description.path
    if read_xml(path).tag != "mujoco":
        return Facts()
    root = whole_mjcf(path)
    sites = {
        term: [sensor.get("site", "") for sensor in root.iterfind(f"sensor/{tag}")]
        for term, tag in _SENSORS.items()
    }
    states_step = root.find("option[@timestep]") is not None
    model, _ = compile_mjcf(root, path, Notes())
    motors = {
        model.joint(int(model.actuator_trnid[index, 0])).name: model.actuator(index)
        for index in np.flatnonzero(model.actuator_trntype == _JOINT_TRANSMISSION)
    }
    motors = {name: motor for name, motor in motors.items() if name in description.joints}
    sensors = {term: _placement(model, names, term) for term, names in sites.items()}
    return Facts(
        is_mjcf=True,
        states_step=states_step,
        actuated=list(motors),
        bodies=[model.body(index).name for index in range(1, model.nbody)],
        base_joints=_planar_base(model, motors),
        base_height=float(model.body_pos[model.jnt_bodyid[0], 2]),
        step=float(model.opt.timestep),
        gears={name: float(motor.gear[0] * motor.gainprm[0]) for name, motor in motors.items()},
        command_ranges={
            name: motor.ctrlrange.round(6).tolist()
            for name, motor in motors.items()
            if motor.ctrllimited[0]
        },
        poses=_poses(model, description) or _poses_beside(description),
        sensors={term: params for term, params in sensors.items() if params},
    )


def _planar_base(model: Any, actuated: Collection[str]) -> list[str]:
    """The two slides and the hinge by which Gymnasium's planar robots move, or none."""
    if model.jnt_type[:3].tolist() != _PLANAR or model.body_jntnum[model.jnt_bodyid[0]] != 3:
        return []
    names = [model.joint(index).name for index in range(3)]
    return [] if set(names) & set(actuated) else names


def _placement(model: Any, sites: list[str], term: str) -> dict[str, list[float]]:
    """The offset and orientation of the first site that is fixed to the base, unless nil."""
    import mujoco

    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    for index in (mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_SITE, name) for name in sites):
        body = model.site_bodyid[index] if index >= 0 else 0
        if body and model.body_weldid[body] == (base := model.body_rootid[body]):
            into_base = data.xmat[base].reshape(3, 3).T
            offset = (into_base @ (data.site_xpos[index] - data.xpos[base])).round(6)
            turn = Rotation.from_matrix(into_base @ data.site_xmat[index].reshape(3, 3))
            params = {"offset": offset.tolist()} if offset.any() and "lin" in term else {}
            if turn.magnitude() > 1e-6:
                params["orientation"] = turn.as_quat().round(6).tolist()
            return params
    return {}


def _poses(model: Any, description: Description) -> dict[str, dict[str, float]]:
    """Keyframes, those first that are named like a pose to stand in."""
    joints = [model.joint(index) for index in range(model.njnt)]
    places = {joint.name: joint.qposadr[0] for joint in joints if joint.name in description.joints}
    keys = [model.key(index) for index in range(model.nkey)]
    keys.sort(key=lambda key: (key.name != "knees_bent", key.name != "home"))
    return {key.name: {name: float(key.qpos[at]) for name, at in places.items()} for key in keys}


def _poses_beside(description: Description) -> dict[str, dict[str, float]]:
    for scene in sorted(description.path.parent.glob("scene*.xml")):
        try:
            included = [Path(part.get("file", "")).name for part in read_xml(scene).iter("include")]
            if description.path.name in included:
                model, _ = compile_mjcf(read_xml(scene), scene, Notes())
                if poses := _poses(model, description):
                    return poses
        except InputError:
            continue  # the user did not ask for this file
    return {}
