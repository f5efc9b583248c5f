"""The robots that cases are drawn on. Their files are made at run time, as a user's would be."""

import atexit
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from nextstate.policy.importers.importer import import_policy
from nextstate.robot.drafting.robot_file import draft_robot_file
from nextstate.robot.robot import Robot, load_robot
from nextstate.robot.spec.robot import CommandKind

_PACKAGED = "package://"


@dataclass(frozen=True)
class Arm:
    """Joints beyond those of ``home``, a gripper's, are locked. None takes the description's."""

    name: str
    description: str  # a package's file, or one in the folder of third-party data
    home: tuple[float, ...]
    rotors: tuple[float, ...]  # kg m^2; plausible for the gears, and no measurement
    payload: float  # kg, about what it is rated for
    max_effort: tuple[float, ...] | None = None
    max_velocity: tuple[float, ...] | None = None
    is_hobby: bool = False  # with 12-bit encoders, loose gears and a slow bus
    arguments: dict[str, str] = field(default_factory=dict, hash=False)

    def is_at_hand(self, data: Path | None) -> bool:
        """Whether its description is there."""
        is_packaged = self.description.startswith(_PACKAGED)
        return is_packaged or (data is not None and (data / self.description).is_file())


@dataclass(frozen=True)
class Walker:
    """A third party's policy. Paths are within the folder of third-party data."""

    name: str
    folder: str
    onnx: str
    description: str = "xmls/scene_mjx_feetonly_flat_terrain.xml"

    def is_at_hand(self, data: Path | None) -> bool:
        """Whether its policy is there."""
        return data is not None and (data / self.folder / self.onnx).is_file()


ARMS = (
    Arm(
        "iiwa",
        f"{_PACKAGED}pybullet_data/kuka_iiwa/model.urdf",
        home=(0.0, 0.4, 0.0, -1.0, 0.0, 0.5, 0.0),
        rotors=(2.0, 2.0, 1.0, 1.0, 0.4, 0.15, 0.15),
        payload=7.0,
        # The LBR iiwa 14's own. The description has 300 N m and 10 rad/s on every joint.
        max_effort=(320.0, 320.0, 176.0, 176.0, 110.0, 40.0, 40.0),
        max_velocity=(1.48, 1.48, 1.74, 1.3, 2.26, 2.35, 2.35),
    ),
    Arm(
        "panda",
        f"{_PACKAGED}pybullet_data/franka_panda/panda.urdf",
        home=(0.0, -0.785, 0.0, -2.356, 0.0, 1.571, 0.785),
        rotors=(0.6, 0.6, 0.45, 0.45, 0.2, 0.2, 0.2),
        payload=3.0,
    ),
    Arm(
        "ur5e",
        "robots/ur_description/urdf/ur.urdf.xacro",
        home=(0.0, -1.57, 1.57, -1.57, -1.57, 0.0),
        rotors=(1.9, 1.9, 1.9, 0.2, 0.2, 0.2),
        payload=5.0,
        arguments={"name": "ur", "ur_type": "ur5e"},
    ),
    Arm(
        "so101",
        "robots/so101/so101_new_calib.xml",
        home=(0.0, 0.0, 0.0, 0.0, 0.0, 0.425),
        rotors=(0.028,) * 6,
        payload=0.25,
        is_hobby=True,
    ),
    Arm(
        "xarm6",
        f"{_PACKAGED}pybullet_data/xarm/xarm6_robot.urdf",
        home=(0.0, -0.3, -0.9, 0.0, 1.2, 0.0),
        rotors=(0.6, 0.6, 0.3, 0.15, 0.15, 0.08),
        payload=5.0,
    ),
    Arm(
        "gen3",
        "robots/kinova_gen3/gen3_2f85.urdf",
        home=(0.0, 0.26, 3.14, -1.6, 0.0, 0.96, 1.57),
        rotors=(0.4, 0.4, 0.4, 0.4, 0.15, 0.15, 0.15),
        payload=2.0,
    ),
    Arm(
        "tx40",
        "joint_logs/figaroh_staubli_tx40/urdf/tx40_mdh_modified.urdf",
        home=(0.0, -1.0, 1.2, 0.0, 0.6, 0.0),
        rotors=(0.36, 0.36, 0.1, 0.03, 0.05, 0.01),
        payload=1.7,
    ),
    # One leg on a stand: light, with little gearing, and unlike any of the others.
    Arm(
        "a1_leg",
        f"{_PACKAGED}pybullet_data/a1/a1.urdf",
        home=(0.0, 0.9, -1.8),
        rotors=(0.01,) * 3,
        payload=1.0,
    ),
    Arm(
        "go2_leg",
        "robots/unitree_go2/go2.urdf",
        home=(0.0, 0.8, -1.6),
        rotors=(0.01, 0.01, 0.03),
        payload=1.0,
    ),
)
WALKERS = (
    Walker("go1", "policies/mujoco_playground_go1", "go1_policy.onnx"),
    Walker("g1", "policies/unitree_rl_mjlab_g1", "exported/policy.onnx", "xmls/g1.xml"),
    Walker("berkeley_humanoid", "policies/mujoco_playground_berkeley_humanoid", "bh_policy.onnx"),
)
HELD_BACK = ("a1_leg", "go2_leg", "berkeley_humanoid")  # from development


@cache
def drafted(arm: Arm, kind: CommandKind, data: Path | None) -> Robot:
    """What ``init`` writes, with the arm's own limits and a working pose."""
    is_packaged = arm.description.startswith(_PACKAGED)
    source = arm.description if is_packaged or data is None else data.resolve() / arm.description
    path = Path(tempfile.mkdtemp(dir=_scratch())) / "robot.yaml"
    draft = draft_robot_file(str(source), path, arm.arguments, {}, kind, gently=False)
    path.write_text(draft.text(), "utf-8")
    robot = load_robot(path)
    robot = edited(robot, joints=robot.spec.joints[: len(arm.home)])
    given = {"home": arm.home, "max_effort": arm.max_effort, "max_velocity": arm.max_velocity}
    return with_joints(robot, **{name: values for name, values in given.items() if values})


@cache
def imported(walker: Walker, data: Path) -> Robot:
    """What ``policy import`` writes."""
    folder, out = data.resolve() / walker.folder, Path(tempfile.mkdtemp(dir=_scratch())) / "robot"
    return import_policy(folder / walker.onnx, folder / walker.description, out).check.robot


def edited(robot: Robot, **fields: object) -> Robot:
    """With other values in its file. A dictionary changes some fields of a section."""
    changes = {
        name: getattr(robot.spec, name).model_copy(update=new) if isinstance(new, dict) else new
        for name, new in fields.items()
    }
    spec = robot.spec.model_copy(update=changes)
    # Half of the arms come without meshes, and would move too little to show a gap.
    return Robot(spec, robot.description, robot.path).without_collisions()


def with_joints(robot: Robot, **columns: Sequence[float]) -> Robot:
    """With other values of some fields, one for each joint."""
    joints = [
        joint.model_copy(update={name: values[index] for name, values in columns.items()})
        for index, joint in enumerate(robot.spec.joints)
    ]
    return edited(robot, joints=joints)


@cache
def _scratch() -> str:
    folder = tempfile.mkdtemp(prefix="nextstate-harm-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
