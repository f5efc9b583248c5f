"""Pushes in a robot's own log: the tool's path from its joints, and the force from their torque."""

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from nextstate.core.arrays import Array, Mask
from nextstate.core.errors import InputError
from nextstate.core.ticks import State
from nextstate.logs.log import Log
from nextstate.robot.collision.outline import Outline
from nextstate.robot.robot import Robot
from nextstate.sysid.pushes.fitting import PushModel
from nextstate.sysid.pushes.recordings import Recording

_CLEAR = 0.005  # m from the object, at which the tool is sure to be free
_WINDOW = 0.2  # s over which torques are averaged, which is long beside a robot's delay
_SLIP_SPEEDS = (0.003, 0.03)  # rad/s over which a joint's dry friction may build up
_FREE_TIME = 3.0  # s of free motion, the least that shows the arm's own errors


def from_log(log: Log, robot: Robot, name: str, outline: Outline, model: PushModel) -> Recording:
    """Each pose is put back at the time at which it was measured."""
    poses = (log.objects or {}).get(name)
    if poses is None or not (is_known := np.isfinite(poses).all(axis=1)).any():
        raise InputError(
            f"{log.source}: it has no poses of '{name}'. Give the object a topic in the scene "
            "file, and record that"
        )
    frames, jacobians = map(np.array, zip(*map(robot.tool_pose, log.position), strict=True))
    tool = np.c_[frames[:, :2, 3], np.full(len(frames), np.nan)]
    poses, stamps = poses[is_known], (log.time - poses[:, 7])[is_known]
    rows = np.searchsorted(log.time, stamps - robot.period / 2).clip(max=len(log.time) - 1)
    pose = np.full((len(log.time), 3), np.nan)
    pose[rows] = np.c_[poses[:, :2], outline.yaw(poses[:, 3:7])]
    known = np.unique(rows)
    newest = known[(np.searchsorted(known, np.arange(len(pose)), side="right") - 1).clip(0)]
    is_free = np.array(list(map(model.gap, pose[newest], tool))) > _CLEAR
    return Recording(log.time, tool, pose, _force(log, robot, jacobians, is_free))


def _force(log: Log, robot: Robot, jacobians: Array, is_free: Mask) -> Array:
    """The tool's, shape (N, 2), from the torque that the arm does not need where it is free.

    There, each joint's torque is regressed on the description's, on friction, and on a load's
    weight. A motor's own gain stays unknown, so the force is off by as much as that is.
    """
    unknown, width = np.full((len(log.time), 2), np.nan), round(_WINDOW / robot.period) | 1
    if len(log.time) * robot.period < _FREE_TIME:
        return unknown
    position = log.position

    def averaged(values: Array) -> Array:
        return np.asarray(uniform_filter1d(np.nan_to_num(values), width, axis=0))

    velocity = np.gradient(uniform_filter1d(position, 5, axis=0), log.time, axis=0)
    torque = log.effort if log.command is None else log.command
    if torque is None:
        return unknown
    if log.command is not None:
        torque = robot.servo.effort(log.command, State(position, velocity))
    acceleration = np.gradient(velocity, log.time, axis=0)
    described = np.array(list(map(robot.dynamics.inverse, position, velocity, acceleration)))
    terms = [described, acceleration, velocity, *(jacobians[:, axis] for axis in (2, 3, 4))]
    terms += [np.ones_like(velocity), *(np.tanh(velocity / speed) for speed in _SLIP_SPEEDS)]
    is_sound = ~maximum_filter1d(~np.isfinite(torque + described).all(axis=1), width)
    is_free = is_sound & ~maximum_filter1d(~is_free, width)
    if is_free.sum() * robot.period < _FREE_TIME:
        return unknown
    columns, rest = averaged(np.stack(terms, axis=-1)), averaged(torque)
    for joint in range(len(robot.joints)):
        own = np.linalg.lstsq(columns[is_free, joint], rest[is_free, joint], rcond=None)[0]
        rest[:, joint] -= columns[:, joint] @ own
    trust = 1 / (rest[is_free].std(axis=0) + 1e-3)
    levers = np.nan_to_num(jacobians[:, :2] * trust).transpose(0, 2, 1)
    force = np.einsum("nij,nj->ni", np.linalg.pinv(levers), rest * trust)
    return np.where(is_sound[:, None], force, np.nan)
