"""A robot file joined with its description."""

import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nextstate.core import schema
from nextstate.core.arrays import Array, Mask
from nextstate.core.errors import InputError
from nextstate.core.ticks import State
from nextstate.robot.description.bodies import check_meshes, frame_of, with_tool
from nextstate.robot.description.description import (
    Description,
    load_description,
    resolve_description,
)
from nextstate.robot.description.packages import package_folders
from nextstate.robot.dynamics import Dynamics
from nextstate.robot.rotations import pose_of_frame
from nextstate.robot.servo import GravityCompensation, Servo
from nextstate.robot.spec.robot import JointSpec, RobotSpec
from nextstate.robot.spec.scene_file import SceneObject, SceneSpec, load_scene

if TYPE_CHECKING:
    from nextstate.robot.imu import ImuMount
    from nextstate.robot.scene.legs import Legs
    from nextstate.robot.scene.scene import Scene

_NEAR_STOP = 0.005  # rad or m
SHIPPED = Path(__file__).parent / "shipped"
FILE_IN_FOLDER = "robot.yaml"


class Robot:
    """A robot as the stack sees it. Arrays have shape (J,), in the robot file's joint order."""

    def __init__(self, spec: RobotSpec, description: Description, path: Path) -> None:
        self.spec = spec
        self._description = replace(description, mounting=spec.mounting.rpy)
        self.path = path
        self.collides = True  # whether generated motion has to keep clear
        self._has_solid_objects = True
        self.has_solid_trunk = (
            False  # whether it meets the floor even if the description's does not
        )
        self.takes_gains = spec.command.takes_gains
        self.joints = tuple(joint.name for joint in spec.joints)
        gripper = spec.gripper
        self.gripper_joints = tuple(joint.name for joint in gripper.joints) if gripper else ()
        # Those of the arm's controller.
        self.commanded = self.joints + (
            self.gripper_joints if gripper and not gripper.command else ()
        )
        self.period = 1.0 / spec.rate  # s
        # The tracker cannot balance, so with it a base is held, as on a test stand.
        self.has_free_base = spec.floating_base and spec.policy.is_learned
        # Whether contacts bear on its joints in ordinary use, so that no torque balance holds.
        self.has_contacts = self.has_free_base
        # Whether its inverse model is control/simulator, and not control/regressor.
        self.inverts_simulator = self.has_contacts
        # The gravity torque then depends on the contacts, so none is modelled.
        compensates = spec.command.adds_gravity and not self.has_contacts
        compensation = GravityCompensation(self.description, self.joints) if compensates else None
        self.servo = Servo.of(spec, compensation)
        self.lower = self._column("lower", -np.inf)
        self.upper = self._column("upper", np.inf)
        self.max_velocity = self._column("max_velocity")
        self.max_acceleration = self._column("max_acceleration", np.inf)
        self.max_effort = self._column("max_effort")
        self.home = self._column("home")
        self.rotor_inertia = self._column("rotor_inertia")
        # N m for each unit of effort on the wire: 1, unless that is a current.
        self.torque_constant = self._column("torque_constant", 1.0)
        self.uses_amperes = any(joint.torque_constant for joint in spec.joints)

    @cached_property
    def description(self) -> Description:
        """As the robot file mounts it, and with the scene's tool."""
        tool = self.surroundings.tool
        try:
            return with_tool(self._description, tool, self.scene_folder)
        except InputError as error:
            raise InputError(f"{self.scene_file}: {error}") from error

    @cached_property
    def dynamics(self) -> Dynamics:
        """Rigid-body terms of the description."""
        urdf = self.description.simulation_urdf(self.joints)
        return Dynamics(urdf, self.joints, self.rotor_inertia)

    @cached_property
    def scene(self) -> "Scene":
        """A floating robot on its floor."""
        from nextstate.robot.scene.scene import Scene  # fixed bases need no MuJoCo

        return Scene(self)

    @cached_property
    def legs(self) -> "Legs":
        """A floating robot's."""
        from nextstate.robot.scene.legs import Legs

        return Legs(self)

    @cached_property
    def imu_mount(self) -> "ImuMount":
        """A floating robot's."""
        from nextstate.robot.imu import find_imu

        return find_imu(self)

    @property
    def scene_file(self) -> Path | None:
        """The file that says what stands around the robot, if one is named."""
        name = self.spec.scene
        return None if name is None else self.path.parent / Path(name).expanduser()

    @property
    def scene_folder(self) -> Path:
        """Where that file's meshes are looked for."""
        return (self.scene_file or self.path).parent

    @cached_property
    def surroundings(self) -> SceneSpec:
        """That file's content."""
        try:
            return self._read_scene(self.scene_file) if self.scene_file else SceneSpec()
        except InputError as error:
            raise InputError(f"{self.path}: scene: {error}") from error

    @cached_property
    def object_poses(self) -> Array:
        """Where that puts its objects: positions and quaternions (xyzw), shape (N, 7)."""
        poses = [pose_of_frame(frame_of(each)) for each in self.surroundings.objects]
        return np.reshape(poses, (-1, 7))

    @property
    def solid_objects(self) -> tuple[SceneObject, ...]:
        """Those that an engine simulates: all or none."""
        are_solid = self._has_solid_objects and self.collides and not self.has_free_base
        return self.surroundings.objects if are_solid else ()

    @property
    def source_engine(self) -> str:
        """The simulator that the policy was made for."""
        return self.spec.simulation.engine or ("mujoco" if self.has_free_base else "pybullet")

    @property
    def fallback(self) -> str:
        """The file's fallback, except that only its policy can hold a floating robot."""
        law = self.spec.safety.fallback
        return "damp" if self.has_free_base and law == "hold" else law

    @cached_property
    def revolute(self) -> Mask:
        """Which joints turn. The others slide."""
        types = {
            joint.get("name"): joint.get("type") for joint in self.description.joint_elements()
        }
        return np.array([types[name] != "prismatic" for name in self.joints])

    @cached_property
    def links(self) -> list[str]:
        """The links that can move."""
        return self.scene.links if self.has_free_base else list(self.dynamics.moving_links())

    @cached_property
    def payload_link(self) -> str:
        """The link that carries loads."""
        if self.has_free_base:
            link = self.spec.adaptation.payload_link or self.scene.base_link
            return self.check_link(link, f"{self.path}: adaptation.payload_link")
        last = len(self.joints) - 1
        links = (name for name, (body, _) in self.dynamics.moving_links().items() if body == last)
        return self.spec.adaptation.payload_link or next(links)

    @cached_property
    def payload_body(self) -> int:
        """Index of the joint whose body carries loads."""
        return self.locate_link(self.payload_link, f"{self.path}: adaptation.payload_link")[0]

    @cached_property
    def tool(self) -> tuple[int, Array]:
        """Where loads and obstacles are met: a body, and a point in its frame."""
        return self.tool_frame[0], self.tool_frame[1][:3, 3].copy()

    @cached_property
    def tool_frame(self) -> tuple[int, Array]:
        """The body that carries the tool, and the tool's (4, 4) frame in that body's.

        Without a scene's tool that is the far end of the body that carries loads: twice as far as
        its centre, or the payload link's origin.
        """
        if tool := self.surroundings.tool:
            body, link = self.locate_link(tool.link, f"{self.scene_file}: tool.link")
            return body, link @ frame_of(tool)
        parameters = self.dynamics.body_parameters[self.payload_body]
        frame = self.dynamics.moving_links()[self.payload_link][1].copy()
        end = 2 * parameters[1:4] / max(parameters[0], 1e-9)
        frame[:3, 3] = max(end, frame[:3, 3], key=lambda point: point @ point)
        return self.payload_body, frame

    def tool_pose(self, position: Array) -> tuple[Array, Array]:
        """The tool's (4, 4) frame in the base frame, and the Jacobian (6, J) of its twist."""
        return self.dynamics.frame_pose(position, *self.tool_frame)

    def tool_jacobian(self, position: Array) -> Array:
        """Of the tool point, shape (3, J). A column's length is the tool's lever on that joint."""
        return self.dynamics.point_jacobian(position, *self.tool)

    def tool_position(self, position: Array) -> Array:
        """Of the tool point in the base frame, shape (3,)."""
        return self.dynamics.point_position(position, *self.tool)

    @cached_property
    def reach(self) -> float:
        """The length of the links from the first joint to the tool, in m, and at least 0.1."""
        origins = self.dynamics.joint_frames(self.home)[: self.payload_body + 1, :3, 3]
        links = np.linalg.norm([*np.diff(origins, axis=0), self.tool[1]], axis=1)
        return max(float(links.sum()), 0.1)

    @cached_property
    def inertia(self) -> Array:
        """The inertia that each joint feels at home while the others are free, in kg m^2."""
        return self.dynamics.free_inertia(self.home)

    @cached_property
    def radian(self) -> Array:
        """What counts as a radian on each joint: a third of a sliding one's travel, up to 1 m."""
        return np.where(self.revolute, 1.0, np.minimum((self.upper - self.lower) / 3, 1.0))

    def in_scene(self, file: Path) -> "Robot":
        """With a scene file in place of the robot file's."""
        self._read_scene(file)  # so that an error does not blame the robot file
        spec = self.spec.model_copy(update={"scene": str(file.resolve())})
        return Robot(spec, self.description, self.path)

    def with_gripper_as_joints(self) -> "Robot":
        """For reading a log's columns of both."""
        fingers = self.spec.gripper.joints if self.spec.gripper else []
        added = [JointSpec(**each.model_dump(), home=each.lower) for each in fingers]
        spec = self.spec.model_copy(update={"joints": self.spec.joints + added, "gripper": None})
        return Robot(spec, self.description, self.path)

    def with_solid_trunk(self) -> "Robot":
        """For a target that may lie down. Training scenes often let only the feet collide."""
        if not (self.has_free_base and self.legs.is_stable):
            return self
        other = Robot(self.spec, self.description, self.path)
        other.has_solid_trunk = True
        return other

    def without_collisions(self) -> "Robot":
        """For trials that are only computed, whose task needs no room and is never blocked."""
        other = copy.copy(self)
        other.collides = False
        return other

    def without_objects(self) -> "Robot":
        """For an engine that has the tool and no contacts. The robot still knows its scene."""
        if not self.solid_objects:
            return self
        other = copy.copy(self)
        other._has_solid_objects = False
        return other

    def at_rest(self, position: Array | None = None) -> State:
        """Still in a pose, at home unless one is given. A floating base stands on the floor."""
        position = self.home if position is None else position
        if self.has_free_base:
            return self.scene.standing(position)
        return State(position, np.zeros_like(position))

    def start_pose(self, seed: int) -> Array:
        """Where a simulated episode starts."""
        noise = np.random.default_rng([seed, 0x57A]).uniform(-1.0, 1.0, len(self.joints))
        return np.clip(self.home + self.spec.task.start_noise * noise, self.lower, self.upper)

    def on_stop(self, *positions: Array) -> Any:
        """Whether an end stop may bear on a joint in any of the poses, each of shape (..., J).

        The tracker keeps clear of them, and its logs may go past limits that were only guessed.
        """
        if not self.spec.policy.is_learned:
            return np.False_
        beyond = [np.maximum(self.lower - each, each - self.upper).max(-1) for each in positions]
        return np.max(beyond, axis=0) > -_NEAR_STOP

    def to_wire(self, command: Array, state: State) -> Array:
        """The command to send. An effort loses the gravity torque if the robot adds that itself,
        and becomes a current if the robot takes one."""
        if self.spec.command.kind != "effort":
            return command
        if self.spec.command.adds_gravity:
            command = command - self.dynamics.gravity(state.position)
        return command / self.torque_constant if self.uses_amperes else command

    def locate_link(self, link: str, field: str) -> tuple[int, Array]:
        """A link's body index and its (4, 4) frame in that body's. ``field`` is for the error."""
        return self.dynamics.moving_links()[self.check_link(link, field)]

    def check_link(self, link: str, field: str) -> str:
        """The name, if it is a moving link's. ``field`` is for the error."""
        if link not in self.links:
            accepted = ", ".join(self.links)
            raise InputError(f"{field}: '{link}' is no moving link. Accepted: {accepted}")
        return link

    def require_fixed_base(self, command: str, instead: str) -> None:
        """Refuse a floating robot for a command that knows no contacts, and say what to use."""
        if self.has_contacts:
            raise InputError(
                f"{self.path}: floating_base: got true, and {command} knows no contacts or base "
                f"motion. Accepted: a fixed base. {instead}"
            )

    def _read_scene(self, file: Path) -> SceneSpec:
        scene = load_scene(file)
        try:
            check_meshes(scene, file.parent)
        except InputError as error:
            raise InputError(f"{file}: {error}") from error
        is_worked_on = any(each.is_touched or each.mass or each.topic for each in scene.objects)
        if self.has_free_base and (scene.tool or is_worked_on):
            raise InputError(
                f"{file}: a tool, and objects with mass, touch or topic, need a fixed base, and "
                f"{self.path} has floating_base: true. Accepted: obstacles, for its test stand"
            )
        return scene

    def _column(self, field: str, missing: float = np.nan) -> Array:
        values = [getattr(joint, field) for joint in self.spec.joints]
        return np.array([missing if value is None else value for value in values], dtype=float)


def shipped_robots() -> list[str]:
    """Names that ``load_robot`` takes in place of a path."""
    return sorted(path.stem for path in SHIPPED.glob("*.yaml"))


def load_robot(name_or_path: str | Path) -> Robot:
    """Load a shipped robot by name, a robot file, or the folder of an imported policy."""
    shipped = str(name_or_path) in shipped_robots()
    path = SHIPPED / f"{name_or_path}.yaml" if shipped else Path(name_or_path).expanduser()
    path = path / FILE_IN_FOLDER if path.is_dir() else path
    if not path.is_file():
        raise InputError(
            f"robot: '{name_or_path}' is neither a robot file nor a shipped robot "
            f"({', '.join(shipped_robots())})"
        )
    spec = schema.load(RobotSpec, path)
    try:
        folder = path.resolve().parent
        packages = package_folders(spec.packages, folder)
        description_path = resolve_description(spec.description, folder, packages)
        description = load_description(description_path, spec.description_args, packages)
    except InputError as error:
        raise InputError(f"{path}: description: {error}") from error
    names = {f"joints[{index}]": joint.name for index, joint in enumerate(spec.joints)}
    for index, finger in enumerate(spec.gripper.joints if spec.gripper else ()):
        names[f"gripper.joints[{index}]"] = finger.name
    for field, name in names.items():
        if name not in description.joints:
            raise InputError(
                f"{path}: {field}.name: '{name}' is no independent moving joint of "
                f"{description.path}. Accepted: {', '.join(description.joints)}"
            )
    robot = Robot(spec, description, path.resolve())
    if robot.surroundings.tool:  # a bad scene file is refused with its robot file
        _ = robot.tool_frame
    return robot
