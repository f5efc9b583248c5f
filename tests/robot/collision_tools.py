"""Robots to keep clear, and a judge of their poses that shares no code with the checker."""

from itertools import combinations

import numpy as np
import pybullet
import yaml

from nextstate.core.ticks import EpisodePlan, Measurement
from nextstate.policy.runners import TrackerRunner
from nextstate.robot.drafting.robot_file import draft_robot_file
from nextstate.robot.robot import load_robot

PANDA = "package://pybullet_data/franka_panda/panda.urdf"
XARM = "package://pybullet_data/xarm/xarm6_robot.urdf"
IIWA = "package://pybullet_data/kuka_iiwa/model.urdf"


def initialised(folder, description, args=None, scene=None, home=None, **fields):
    """What ``init`` writes, with changes."""
    path = folder / "robot.yaml"
    data = (
        yaml.safe_load(draft_robot_file(str(description), path, args, gently=False).text()) | fields
    )
    for joint, value in zip(data["joints"], home or (), strict=False):
        joint["home"] = value
    if scene is not None:
        (folder / "scene.yaml").write_text(yaml.safe_dump(scene))
        data["scene"] = "scene.yaml"
    path.write_text(yaml.safe_dump(data))
    return load_robot(path)


def rods(folder, direction=1, pivot=0.0, count=2, shaped=True):
    """A URDF of 0.3 m rods about y, which point up or down from a pivot above a bare base."""
    middle, parts = f'<origin xyz="0 0 {0.15 * direction}"/>', ['<link name="rod0"/>']
    shape = f'<collision>{middle}<geometry><cylinder radius="0.02" length="0.3"/></geometry>'
    for i in range(1, count + 1):
        parts.append(f"""<link name="rod{i}">{f"{shape}</collision>" * shaped}
          <inertial>{middle}<mass value="1"/>
          <inertia ixx="0.008" iyy="0.008" izz="2e-4" ixy="0" ixz="0" iyz="0"/></inertial></link>
          <joint name="j{i}" type="revolute"><parent link="rod{i - 1}"/><child link="rod{i}"/>
          <origin xyz="0 0 {pivot if i == 1 else 0.3 * direction}"/><axis xyz="0 1 0"/>
          <limit lower="-3" upper="3" effort="40" velocity="4"/></joint>""")
    path = folder / "rods.urdf"
    path.write_text(f'<robot name="rods">{"".join(parts)}</robot>')
    return path


def references(robot, seed, start=None, seconds=8.0, speed=1.0, every=4):
    """What the runner wants of a robot that follows exactly, up to rest, and why it was blocked."""
    runner, state, poses, why = TrackerRunner(robot), robot.at_rest(start), [], ""
    runner.stand_by(Measurement(0, 0.0, state))
    runner.start(EpisodePlan(seed, speed=speed), Measurement(0, 0.0, state))
    for tick in range(1, round(seconds / robot.period)):
        now = Measurement(tick, tick * robot.period, runner.waypoint(tick * robot.period).state)
        poses += [now.state.position] * (tick % every == 0)
        if why := runner.obstruction(now):
            break
    runner.finish(now)
    poses += [runner.waypoint(now.stamp + time).position for time in (0.05, 0.1, 0.2, 0.4, 2.0)]
    return np.array(poses), why


class Judge:
    """PyBullet on the vendor's own file, with its base on the plane z = 0 of that file."""

    def __init__(self, robot, boxes=()):
        self._id = client = pybullet.connect(pybullet.DIRECT)
        turn = pybullet.getQuaternionFromEuler(robot.spec.mounting.rpy)
        self._body = pybullet.loadURDF(
            str(robot.description.path), (0, 0, 0), turn, useFixedBase=True, physicsClientId=client
        )
        count = pybullet.getNumJoints(self._body, client)
        info = [pybullet.getJointInfo(self._body, i, client) for i in range(count)]
        self._joints = [[row[1].decode() for row in info].index(name) for name in robot.joints]
        above = {-1: set()}
        for row in info:
            above[row[0]] = above[row[16]] | ({row[0]} & set(self._joints))
        self._pairs = [
            (self._body, a, b) for a, b in combinations(above, 2) if len(above[a] ^ above[b]) > 1
        ]
        below = pybullet.multiplyTransforms((0, 0, 0), turn, (0, 0, -2), (0, 0, 0, 1))
        solids = [((4, 4, 4), *below)]
        for box in boxes:
            turn = pybullet.getQuaternionFromEuler(box.get("rpy", (0, 0, 0)))
            solids.append((box["box"], box["position"], turn))
        for size, position, turn in solids:
            shape = pybullet.createCollisionShape(
                pybullet.GEOM_BOX, halfExtents=np.divide(size, 2), physicsClientId=client
            )
            body = pybullet.createMultiBody(0, shape, -1, position, turn, physicsClientId=client)
            self._pairs += [(body, link, -1) for link in above if above[link]]

    def distance(self, poses):
        """The least over some poses, in m, up to 0.05."""
        least = 0.05
        for pose in poses:
            for joint, position in zip(self._joints, pose, strict=True):
                pybullet.resetJointState(self._body, joint, position, physicsClientId=self._id)
            for other, a, b in self._pairs:
                points = pybullet.getClosestPoints(
                    self._body, other, least, a, b, physicsClientId=self._id
                )
                least = min([least, *(point[8] for point in points)])
            if least < 0:
                break
        return least

    def close(self):
        pybullet.disconnect(self._id)
