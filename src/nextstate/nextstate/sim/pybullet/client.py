"""What both PyBullet engines need: a quiet connection, loading, dry friction and flywheels."""

import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError


@contextmanager
def silenced() -> Iterator[None]:
    """Drop what PyBullet's C code prints, which would otherwise land in a command's JSON."""
    sys.stdout.flush()
    sys.stderr.flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with open(os.devnull, "w") as sink:
            for descriptor in saved:
                os.dup2(sink.fileno(), descriptor)
        yield
    finally:
        for descriptor, copy in saved.items():
            os.dup2(copy, descriptor)
            os.close(copy)


with silenced():
    import pybullet

__all__ = ["Client", "pybullet", "silenced"]

Rows = list[list[float]]

_ROTOR = """<link name="rotor{i}"><inertial><mass value="1"/>
<inertia ixx="{inertia}" iyy="{inertia}" izz="{inertia}" ixy="0" ixz="0" iyz="0"/></inertial></link>
<joint name="rotor{i}" type="continuous"><parent link="base"/><child link="rotor{i}"/>
<axis xyz="0 0 1"/></joint>"""
_ROTOR_BASE = """<link name="base"><inertial><mass value="1"/>
<inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial></link>"""


class Client:
    """One PyBullet world. Bodies and joints are PyBullet's indices."""

    def __init__(self, window: bool) -> None:
        if window and sys.platform == "linux" and not os.environ.get("DISPLAY"):
            raise InputError("window: there is no display (DISPLAY is unset). Use window:=false")
        with silenced():
            self.id: int = pybullet.connect(pybullet.GUI if window else pybullet.DIRECT)

    def close(self) -> None:
        """Disconnect, if that has not happened yet."""
        if self.id >= 0:
            with silenced():
                pybullet.disconnect(self.id)
            self.id = -1

    def load_text(
        self,
        urdf: str,
        height: float = 0.0,
        files: Mapping[str, str] | None = None,
        fixed: bool = True,
        flags: int = 0,
        scale: float = 1.0,
    ) -> int:
        """Add a body. ``files`` are the texts of the meshes that it names."""
        with tempfile.TemporaryDirectory() as folder:
            for name, text in {**(files or {}), "robot.urdf": urdf}.items():
                Path(folder, name).write_text(text, encoding="utf-8")
            return self.load(Path(folder, "robot.urdf"), fixed, height, flags, scale)

    def load(
        self, path: Path, fixed: bool, height: float = 0.0, flags: int = 0, scale: float = 1.0
    ) -> int:
        """Add a body, without the air drag and the speed limit that no description asks for."""
        with silenced():
            body: int = pybullet.loadURDF(
                str(path),
                basePosition=[0, 0, height],
                useFixedBase=fixed,
                globalScaling=scale,
                flags=pybullet.URDF_USE_INERTIA_FROM_FILE | flags,
                physicsClientId=self.id,
            )
        self.change(body, -1, linearDamping=0, angularDamping=0, maxJointVelocity=1e9)
        return body

    def change(self, body: int, link: int, **dynamics: float | list[float]) -> None:
        """PyBullet's ``changeDynamics``."""
        pybullet.changeDynamics(body, link, **dynamics, physicsClientId=self.id)

    def indices(self, body: int) -> tuple[dict[str, int], dict[str, int]]:
        """Those of the joints and those of the links, by name."""
        count = pybullet.getNumJoints(body, self.id)
        infos = [pybullet.getJointInfo(body, index, self.id) for index in range(count)]
        return {i[1].decode(): i[0] for i in infos}, {i[12].decode(): i[0] for i in infos}

    def add_flywheels(self, body: int, joints: list[int], inertia: Array) -> int:
        """PyBullet has no rotor inertia, so gear each joint 1:1 to a wheel of a new body."""
        links = "".join(_ROTOR.format(i=i, inertia=v) for i, v in enumerate(inertia.tolist()))
        # Far below the floor, since a window draws a marker for a link that has no shape.
        wheels = self.load_text(f'<robot name="rotors">{_ROTOR_BASE}{links}</robot>', -100.0)
        self.set_dry_friction(wheels, list(range(len(joints))), 0.0 * inertia)
        for wheel, joint in enumerate(joints):
            gear = pybullet.createConstraint(
                *(body, joint, wheels, wheel, pybullet.JOINT_GEAR),
                *([0, 0, 1], [0, 0, 0], [0, 0, 0]),
                physicsClientId=self.id,
            )
            pybullet.changeConstraint(gear, gearRatio=-1, maxForce=1e9, physicsClientId=self.id)
        return wheels

    def set_dry_friction(self, body: int, joints: list[int], friction: Array) -> None:
        """A motor that aims at zero speed with limited force is exactly Coulomb friction."""
        pybullet.setJointMotorControlArray(
            body,
            joints,
            pybullet.VELOCITY_CONTROL,
            forces=friction.tolist(),
            physicsClientId=self.id,
        )

    def place(self, body: int, joints: list[int], position: Array, velocity: Array) -> None:
        """Set the joints' state."""
        self.place_rows(body, joints, position[:, None].tolist(), velocity[:, None].tolist())

    def place_rows(self, body: int, joints: Sequence[int], position: Rows, velocity: Rows) -> None:
        """The same from a list of one number for each joint."""
        pybullet.resetJointStatesMultiDof(body, joints, position, velocity, self.id)

    def step(self, body: int, joints: list[int], torque: Array, count: int = 1) -> None:
        """Physics steps under joint torques."""
        forces = torque.tolist()
        for _ in range(count):
            pybullet.setJointMotorControlArray(
                body, joints, pybullet.TORQUE_CONTROL, forces=forces, physicsClientId=self.id
            )
            pybullet.stepSimulation(self.id)
