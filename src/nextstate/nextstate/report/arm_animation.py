"""A logged arm beside its reference, as the coordinates of an animated SVG."""

from dataclasses import dataclass

import numpy as np

from nextstate.core.arrays import Array, rms
from nextstate.logs.log import Log
from nextstate.robot.robot import Robot

_FRAME_RATE = 20.0  # Hz
_TOOL_LENGTH = 0.15  # m drawn beyond the last joint, so that the wrist's error shows
_SIZE = 400  # of the square view box
_YAW, _TILT = 0.35, 0.2  # rad; the camera looks from the side and a little above


@dataclass(frozen=True)
class ArmAnimation:
    """Each string is the value of an SVG attribute; frames are separated by semicolons."""

    seconds: float
    base: tuple[float, float]
    actual: str
    wanted: str
    actual_trail: str
    wanted_trail: str
    tip_error: float  # m, RMS


def animate(robot: Robot, logs: list[Log], settle: float) -> list[ArmAnimation]:
    """One animation for each log, all seen by the same camera."""
    chains = [_chains(robot, log, settle) for log in logs]  # each (2, frames, points, 3)
    right = np.array([np.cos(_YAW), np.sin(_YAW), 0.0])
    down = -np.array([-np.sin(_YAW) * np.sin(_TILT), np.cos(_YAW) * np.sin(_TILT), np.cos(_TILT)])
    views = [chain @ np.array([right, down]).T for chain in chains]
    points = np.concatenate([view.reshape(-1, 2) for view in views])
    scale = 0.85 * _SIZE / np.ptp(points, axis=0).max()
    shift = _SIZE / 2 - scale * (points.min(0) + points.max(0)) / 2
    animations = []
    for chain, view in zip(chains, views, strict=True):
        actual, wanted = scale * view + shift
        miss = np.linalg.norm(chain[0, :, -1] - chain[1, :, -1], axis=1)
        animations.append(
            ArmAnimation(
                seconds=len(actual) / _FRAME_RATE,
                base=(round(shift[0], 1), round(shift[1], 1)),
                actual=";".join(map(_points, actual)),
                wanted=";".join(map(_points, wanted)),
                actual_trail=_points(actual[:, -1]),
                wanted_trail=_points(wanted[:, -1]),
                tip_error=rms(miss),
            )
        )
    return animations


def _chains(robot: Robot, log: Log, settle: float) -> Array:
    assert log.reference is not None
    known = np.flatnonzero(np.isfinite(log.reference).all(1))
    start = min(round(settle / robot.period), len(known) // 2)
    frames = known[start :: max(round(1 / (_FRAME_RATE * robot.period)), 1)]
    return np.array([[_chain(robot, p[k]) for k in frames] for p in (log.position, log.reference)])


def _chain(robot: Robot, position: Array) -> Array:
    frames = robot.dynamics.joint_frames(position)
    tip = frames[-1, :3, 3] + _TOOL_LENGTH * frames[-1, :3, 2]
    return np.vstack([np.zeros(3), frames[:, :3, 3], tip])


def _points(points: Array) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
