"""Light arms of three to six joints, whose files are what ``init`` drafts: no rotors are known."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from nextstate.robot.drafting.robot_file import draft_robot_file
from nextstate.robot.robot import Robot, load_robot
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.suites.harm.robots import edited, with_joints
from nextstate_benchmarks.suites.safety.arms import Draw

SENSORS: dict[str, fx.AnyEffect] = {
    "fine": fx.SensorNoise(position=2e-5, velocity=2e-3),
    "noisy": fx.SensorNoise(position=1e-3, velocity=0.08),
    "coarse": fx.Quantisation(position=2 * np.pi / 2**12, velocity=0.04),
}
# Of each link: its joint's axis, kg, m, the motor's N m, and its home in rad.
_LINKS = (
    ("0 0 1", 2.5, 0.15, 80.0, 0.0),
    ("0 1 0", 3.0, 0.40, 120.0, 0.6),
    ("0 1 0", 2.0, 0.35, 60.0, 0.8),
    ("0 1 0", 0.7, 0.10, 20.0, 0.3),
    ("1 0 0", 0.5, 0.08, 20.0, 0.0),
    ("0 0 1", 0.3, 0.05, 10.0, 0.0),
)
_POSE_SPREAD = 0.7  # rad, from folded to stretched out
_GRASP = 0.04  # m by which a payload may be off the tool point, each way


def draw_home_built(seed: int, payload: float = 0.0, is_declared: bool = False) -> Draw:
    """The sensors take turns, and every fourth arm has next to no gears. The payload is in kg."""
    rng = np.random.default_rng([seed, 0xB17])
    count = int(rng.integers(3, len(_LINKS) + 1))
    robot = edited(
        with_joints(_drafted(rng, count), home=[link[4] for link in _LINKS]),
        rate=float(rng.choice([50.0, 100.0])),
        command={"adds_gravity": bool(rng.random() < 0.5)},
        adaptation={"payload_mass": payload * is_declared},
    )
    sensors = list(SENSORS)[seed % len(SENSORS)]
    geared = np.exp(rng.uniform(np.log(0.03), np.log(0.3), count))
    rotors = geared if seed % 4 else robot.rotor_inertia * rng.uniform(0.7, 1.5, count)
    effects: list[fx.AnyEffect] = [
        SENSORS[sensors],
        fx.RotorInertia(inertia=rotors.tolist()),
        fx.Friction(
            dry=rng.uniform(0.2, 0.6, count).tolist(), viscous=rng.uniform(0, 0.5, count).tolist()
        ),
        fx.MotorGain(gain=rng.uniform(0.8, 0.9, count).tolist()),
        fx.Delay(seconds=float(rng.choice([0.0, 0.01, 0.02]))),
    ]
    if payload:
        x, y, z = (robot.tool[1] + rng.uniform(-_GRASP, _GRASP, 3)).tolist()
        effects.append(fx.Payload(mass=payload, offset=(x, y, z)))
    pose = robot.home + _POSE_SPREAD * rng.uniform(-1, 1, count)
    return Draw(
        f"{count} joints, {sensors}", robot, Gap(effects=effects), pose, sensors != "coarse"
    )


def _drafted(rng: np.random.Generator, count: int) -> Robot:
    parts, below = ['<link name="link0"/>'], 0.1
    for index, (axis, mass, length, effort, _) in enumerate(_LINKS[:count], 1):
        mass, length = np.array([mass, length]) * rng.uniform(0.7, 1.3, 2)
        across, along = mass * (length**2 / 12 + 4e-4), mass * 8e-4
        parts.append(
            f'<link name="link{index}"><inertial><origin xyz="0 0 {length / 2}"/>'
            f'<mass value="{mass}"/><inertia ixx="{across}" iyy="{across}" izz="{along}" '
            'ixy="0" ixz="0" iyz="0"/></inertial></link>'
            f'<joint name="joint{index}" type="revolute"><parent link="link{index - 1}"/>'
            f'<child link="link{index}"/><origin xyz="0 0 {below}"/><axis xyz="{axis}"/>'
            f'<limit lower="-2.4" upper="2.4" effort="{effort}" velocity="3"/></joint>'
        )
        below = length
    with TemporaryDirectory() as folder:
        urdf, path = Path(folder, "arm.urdf"), Path(folder, "arm.yaml")
        urdf.write_text(f'<robot name="home_built">{"".join(parts)}</robot>', "utf-8")
        path.write_text(draft_robot_file(str(urdf), path).text(), "utf-8")
        return load_robot(path)
