"""Pick and place by streamed set-points, in MuJoCo with contacts.

Two flat pads stand for the jaws, of which one moves. They touch nothing but the cube.
"""

import tempfile
from collections import deque
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import cast

import mujoco
import numpy as np
from scipy.interpolate import CubicHermiteSpline

from nextstate.control.physics import PhysicsLayer
from nextstate.core.arrays import Array
from nextstate.core.ticks import EpisodePlan, Layers, State
from nextstate.policy.motion.gripper import Gripper
from nextstate.robot.drafting.robot_file import draft_robot_file
from nextstate.robot.robot import Robot, load_robot
from nextstate.robot.spec.robot import CommandKind
from nextstate.runtime.lockstep import LockstepLoop
from nextstate.sysid.online.identifier import Identifier
from nextstate_benchmarks.suites.harm import robots

_HALF, _PAD, _ROOM = 0.0125, 0.004, 0.004  # m: of the cube; of a pad's thickness; beside the cube
_LIFT, _TURN, _PLACED = 0.05, 0.6, 0.01  # m; rad of the first joint; m from the goal
_HOBBY_SERVO = {"stiffness": 17.8, "damping": 0.6}  # its description has 998 N m/rad
_RETURN = 1.5  # s from a rehearsal's end to the start
_STEP, _STREAM = 0.001, 1 / 15  # s


@dataclass(frozen=True)
class Hand:
    """An arm that points down at the cube in ``pose``."""

    arm: robots.Arm
    kind: CommandKind
    pose: tuple[float, ...]
    grasp: tuple[float, float, float]  # m, in the frame of the arm's last joint
    jaw: tuple[float, float, float]  # open, on the cube, and what is asked for to close it
    cube: float  # kg at the most


_ARMS = {arm.name: arm for arm in robots.ARMS}
HANDS = (
    Hand(
        _ARMS["panda"],
        "effort",
        (0.0, 0.0, 0.0, -2.2, 0.0, 2.2, 0.785),
        (0.0, 0.0, 0.21),
        (0.04, 0.025, 0.0),
        0.5,
    ),
    Hand(
        _ARMS["so101"],
        "position",
        (0.0, 0.3, 0.27, 1.0, 0.0),
        (0.005, 0.0, -0.095),
        (0.6, 0.25, 0.0),
        0.1,
    ),
)


@dataclass(frozen=True)
class Try:
    """What came of one."""

    miss: float  # m from the cube to its goal
    grip: float  # the gripper's largest effort while it carries the cube, over its limit
    impact: float  # the same at any time, as when it meets the cube
    stop: str  # why the monitor stopped the arm, if it did
    weighed: float  # share of the cube's mass, by which the identified load exceeds a rehearsal's

    @property
    def is_placed(self) -> bool:
        """On its goal, and carried within the grip's limit."""
        return self.miss < _PLACED and self.grip <= 1.0 and not self.stop


def pick_and_place(
    hand: Hand, layers: Layers, seed: int, data: Path | None, rehearsals: int = 0
) -> Try:
    """Down, close, up, turn, down, open and up, at 15 Hz with jitter.

    A rehearsal is the same motion with the jaws open, and back to the start.
    """
    robot, rng = _robot(hand, data), np.random.default_rng([seed, 0x91C])
    down, (wide, _, shut) = np.array(hand.pose), hand.jaw
    up, turn = robot.home, _TURN * np.eye(len(down))[0]
    there = [up, up, down, down, down, up]
    poses = [*there, up + turn, down + turn, down + turn, down + turn, up + turn]
    jaws = [wide] * (len(poses) * rehearsals + 4) + [shut] * 5 + [wide] * 2
    times = np.cumsum([_RETURN, 1, 1, 0.3, 1, 1, 1.5, 1, 0.3, 1, 1] * (rehearsals + 1)) - _RETURN
    rows = np.column_stack([poses * (rehearsals + 1), jaws])
    script, due, plant = CubicHermiteSpline(times, rows, 0 * rows), 0.5, _Table(robot, hand, rng)
    ticks = np.round(times / robot.period).astype(int).reshape(-1, len(poses))
    grips, loads = [], [0.0]
    with closing(LockstepLoop(robot, plant)) as loop:
        loop.planner.begin(EpisodePlan(layers=layers))
        loop.planner.hold()
        assert loop.planner.commander
        for now in np.arange(0.0, times[-1], robot.period):
            if now >= due + rng.uniform(0.0, 0.02):
                loop.planner.commander.stream(script(due)[:-1], 0.0)
                plant.gripper.aim(robot.gripper_joints, script(due)[-1:])
                due += _STREAM
            loop.tick()
            cast(Identifier, loop.identifier).grasps.measure(plant.gripper.record()[0].copy())
            grips.append(plant.grip)
            if len(grips) in ticks[:, 7]:
                loads.append(_load(robot, hand, up + turn, loop.identifier.estimate(0).values))
        stop = "" if loop.monitor.mode.in_control else loop.monitor.reason
    carrying = grips[ticks[-1, 4] : ticks[-1, 8]]
    return Try(plant.miss, max(carrying), max(grips), stop, (loads[-1] - loads[-2]) / plant.mass)


def _load(robot: Robot, hand: Hand, pose: Array, values: Array) -> float:
    physics, last = PhysicsLayer(robot), len(robot.joints) - 1
    resting = physics.features_at_rest(pose)
    weight = 9.81 * robot.dynamics.point_jacobian(pose, last, np.array(hand.grasp))[2]
    return float((physics.effort(resting, values) - resting[:, 0]) @ weight / (weight @ weight))


@cache
def _robot(hand: Hand, data: Path | None) -> Robot:
    """What ``init`` writes, with the rotors, and at home above the cube."""
    arm = hand.arm
    source = arm.description if arm.is_at_hand(None) or not data else data / arm.description
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "robot.yaml")
        path.write_text(draft_robot_file(str(source), path, kind=hand.kind).text(), "utf-8")
        robot = load_robot(path)
    if arm.is_hobby and robot.spec.gripper:
        fingers = [each.model_copy(update=_HOBBY_SERVO) for each in robot.spec.gripper.joints]
        joints = [each.model_copy(update=_HOBBY_SERVO) for each in robot.spec.joints]
        robot = robots.edited(robot, joints=joints, gripper={"joints": fingers})
    above, last = np.array(hand.pose), len(robot.joints) - 1
    for _ in range(10):
        jacobian = robot.dynamics.link_pose(above, robot.payload_link)[1]
        jacobian[:3] = robot.dynamics.point_jacobian(above, last, np.array(hand.grasp))
        above = above + np.linalg.pinv(jacobian, 1e-3) @ [0, 0, _LIFT / 10, 0, 0, 0]
    return robots.with_joints(robot, home=above.tolist(), rotor_inertia=arm.rotors)


class _Table:
    """The real robot: heavier or lighter, weaker, stickier and later than its file says."""

    def __init__(self, robot: Robot, hand: Hand, rng: np.random.Generator) -> None:
        assert robot.spec.gripper
        self._robot, self._rng, self._finger = robot, rng, robot.spec.gripper.joints[0]
        self.gripper, self.grip, count = Gripper(robot), 0.0, len(robot.commanded)
        self.mass = hand.cube * rng.uniform(0.3, 1.0)
        self._model = model = _world(robot, hand, self.mass)
        self._data = mujoco.MjData(model)
        self._data.qpos[:count] = [*robot.home, hand.jaw[0]]
        self._limit = np.append(robot.max_effort, np.inf)
        model.body_mass[:-1] *= rng.uniform(0.9, 1.2)
        model.dof_armature[:count] = [*robot.rotor_inertia, 0.028 if hand.arm.is_hobby else 1.0]
        model.dof_frictionloss[: count - 1] += rng.uniform(0.005, 0.025) * robot.max_effort
        self._gain = np.append(rng.uniform(0.8, 1.0, count - 1), 1.0)
        self._count = 2 * np.pi / 2 ** (12 if hand.arm.is_hobby else 16)
        self._sent: deque[Array] = deque(maxlen=int(rng.integers(1, 4)))

    @property
    def miss(self) -> float:
        """From the cube to the middle of where it is to go, in m."""
        return float(np.linalg.norm(self._data.qpos[-7:-4] - self._model.site("goal").pos))

    def reset(self, seed: int) -> None:
        """It is used once."""

    def measure(self) -> State:
        """The arm's state. The gripper gets its own."""
        count = len(self._robot.commanded)
        position = np.round(self._data.qpos[:count] / self._count) * self._count
        velocity = self._data.qvel[:count] + self._rng.normal(0.0, 0.005, count)
        self.gripper.measure(self._robot.commanded, position, velocity)
        return State(position[:-1], velocity[:-1])

    def imu(self) -> None:
        """It has none."""

    def step(self, command: Array | None) -> None:
        """Brakes hold it until the first command."""
        robot, data, count = self._robot, self._data, len(self._robot.commanded)
        if command is not None and (grip := self.gripper.command(True)) is not None:
            self._sent.append(np.append(command, grip))
        if not self._sent:
            return
        for _ in range(round(robot.period / _STEP)):
            effort = self._sent[0]
            if not robot.servo.is_identity:
                effort = np.append(robot.servo.stiffness, self._finger.stiffness) * (
                    effort - data.qpos[:count]
                )
                effort -= np.append(robot.servo.damping, self._finger.damping) * data.qvel[:count]
            data.qfrc_applied[:count] = self._gain * np.clip(effort, -self._limit, self._limit)
            mujoco.mj_step(self._model, data)
        self.grip = float(abs(data.qfrc_applied[count - 1]) / self._finger.max_effort)

    def close(self) -> None:
        """It holds nothing."""


def _world(robot: Robot, hand: Hand, mass: float) -> mujoco.MjModel:
    spec = mujoco.MjSpec.from_string(robot.description.simulation_urdf(robot.commanded))
    spec.option.timestep, spec.option.integrator = _STEP, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.cone, spec.option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, 10.0
    model = spec.compile()
    data = mujoco.MjData(model)
    data.qpos[:] = [*hand.pose, hand.jaw[1]]
    mujoco.mj_forward(model, data)
    palm, jaw = (data.body(spec.joint(name).parent.name) for name in robot.commanded[-2:])
    centre, jacobian = palm.xpos + palm.xmat.reshape(3, 3) @ hand.grasp, np.zeros((3, model.nv))
    mujoco.mj_jac(model, data, jacobian, None, centre, jaw.id)
    yaw = np.arctan2(jacobian[1, -1], jacobian[0, -1])  # of the direction in which it opens
    level, across = (
        np.array([np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)]),
        np.array([np.cos(yaw), np.sin(yaw), 0]),
    )
    box = {"type": mujoco.mjtGeom.mjGEOM_BOX, "condim": 4}
    for body, side in ((palm, -1), (jaw, 1)):
        turn = np.zeros(4)
        mujoco.mju_mulQuat(turn, body.xquat * [1, -1, -1, -1], level)
        place = body.xmat.reshape(3, 3).T @ (centre + side * (_HALF + _PAD) * across - body.xpos)
        spec.body(body.name).add_geom(
            size=[_PAD, 0.01, 0.01], pos=place, quat=turn, mass=0, contype=1, conaffinity=0, **box
        )
    cos, sin = np.cos(_TURN), np.sin(_TURN) * data.xaxis[0, 2]
    goal = data.xanchor[0] + [[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]] @ (centre - data.xanchor[0])
    spec.worldbody.add_site(name="goal", pos=goal)
    for place in (centre, goal):
        spec.worldbody.add_geom(
            size=[0.03, 0.03, 0.01],
            pos=place - [0, 0, _HALF + 0.01],
            contype=1,
            conaffinity=0,
            **box,
        )
    cube = spec.worldbody.add_body(pos=centre + _ROOM * across, quat=level)
    cube.add_freejoint()
    cube.add_geom(size=[_HALF] * 3, mass=mass, contype=0, conaffinity=1, **box)
    return spec.compile()
