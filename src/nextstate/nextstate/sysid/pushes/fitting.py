"""Fitting where and how strongly friction acts on an object, so that its pushes come out right."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial import ConvexHull, Delaunay

from nextstate.core.arrays import Array, rms
from nextstate.robot.collision.outline import Outline, turned
from nextstate.sysid.pushes.recordings import Push
from nextstate.sysid.pushes.sliding import nearest_side, slide

_FEET = 40  # about as many points stand for an even pressure
_MISPLACED = 0.002  # m, the usual error of a calibration between a camera and an arm
_ODDS = 20.0  # to one, before any push, that the scene has the centre of mass right
_BUILD_UP = 8  # steps of contact, 3 mm, before the force counts


@dataclass(frozen=True)
class PushModel:
    """Lengths are in the object's level frame. The last three are errors of the measurements."""

    sides: Array  # (polygons, sides, 3), of its outline
    feet: Array  # (N, 2), on which it rests
    centre: Array  # (2,), of mass and so of friction
    tool_friction: float
    tool_radius: float
    pose_offset: Array  # x, y and yaw of the object's frame in the measured one
    tool_offset: Array  # (2,), in the base frame
    runout: Array  # (2,), of the tip in the tool's own frame, where the log has the tool's yaw

    @classmethod
    def described(cls, outline: Outline, tool_friction: float, tool_radius: float) -> "PushModel":
        """With an even pressure under the sole."""
        polygons = [ConvexHull(points[:, :2]).equations for points in outline.pieces]
        most = max(map(len, polygons))
        sides = np.array([np.resize(polygon, (most, 3)) for polygon in polygons])
        support = _spread_over(outline.sole), outline.centre[:2]
        return cls(sides, *support, tool_friction, tool_radius, *map(np.zeros, (3, 2, 2)))

    @cached_property
    def loads(self) -> Array:
        """The feet with their shares of the weight, (N, 3), as on an elastic support."""
        middle = self.feet.mean(axis=0)
        offsets = self.feet - middle
        slope = np.linalg.lstsq(offsets.T, self.centre - middle, rcond=None)[0]
        shares = np.maximum(1 / len(offsets) + slope, 1e-3 / len(offsets))
        return np.asarray(np.c_[self.feet, shares / shares.sum()])

    @property
    def spread(self) -> float:
        """The weight's mean distance from its centre: the most torque over the most force."""
        return float(np.linalg.norm(self.feet - self.centre, axis=1) @ self.loads[:, 2])

    def predict(self, push: Push) -> tuple[Array, Array]:
        """The pose that would be measured after it, from the first pose and the tool's path.

        Also the forces, as ``slide`` gives them.
        """
        start, path = self._true(push.start), self._tip(push.tool)
        end, forces = slide(
            start, path, self.sides, self.loads, self.tool_radius, self.tool_friction
        )
        yaw = end[2] - self.pose_offset[2]
        return np.append(end[:2] - turned(self.pose_offset[:2], yaw), yaw), forces

    def gap(self, pose: Array, tool: Array) -> float:
        """Between the two, as they were measured. It is 0 during a push, if all is calibrated."""
        pose = self._true(pose)
        x, y = turned(self._tip(tool) - pose[:2], -pose[2])
        return nearest_side(self.sides, x, y)[0] - self.tool_radius

    def _true(self, pose: Array) -> Array:
        return np.asarray(
            pose + np.append(turned(self.pose_offset[:2], pose[2]), self.pose_offset[2])
        )

    def _tip(self, tool: Array) -> Array:
        runout = np.nan_to_num(turned(self.runout, tool[..., 2])) if self.runout.any() else 0.0
        return np.asarray(tool[..., :2] + self.tool_offset + runout)


def errors(model: PushModel, pushes: Sequence[Push], centre: Array) -> Array:
    """Predicted less measured, shape (P, 3): x and y of the object's point ``centre``, and yaw."""
    ends = np.array([[model.predict(push)[0], push.end] for push in pushes])
    ends[..., :2] += turned(centre, ends[..., 2])
    return np.asarray(ends[:, 0] - ends[:, 1])


def fit(described: PushModel, outline: Outline, pushes: Sequence[Push]) -> PushModel:
    """The likeliest support, each of any size: an even pressure, the sole's rim, or three feet.

    A rigid object on a rigid table often stands on three points, however flat it looks. Each is
    tried with the centre of mass where the scene has it, and elsewhere.
    """
    corners = outline.sole
    is_apart = np.linalg.norm(corners - np.roll(corners, 1, axis=0), axis=1) > 0.001
    rim = corners[is_apart][:: is_apart.sum() // 16 + 1] if is_apart.sum() > 2 else corners
    tripod = np.array(max(itertools.combinations(rim, 3), key=_area))
    tripod -= tripod.mean(axis=0)
    tripod *= described.spread / np.linalg.norm(tripod, axis=1).mean()
    supports = described.feet, rim, described.centre + tripod
    fits = [
        _fit(replace(described, feet=feet), pushes, described.spread, moves)
        for feet in supports
        for moves in (False, True)
    ]
    return min(fits, key=lambda each: each[1])[0]


def sliding_forces(model: PushModel, pushes: Sequence[Push]) -> Array:
    """From each push that has a force: the N that would drag the object without turning it."""
    found = []
    for push in pushes:
        shares = model.predict(push)[1]
        steps = np.flatnonzero(shares.any(axis=1) & np.isfinite(push.force).all(axis=1))[_BUILD_UP:]
        if len(steps) >= _BUILD_UP:
            found.append(np.sum(push.force[steps] * shares[steps]) / np.sum(shares[steps] ** 2))
    return np.asarray(np.array(found) * np.sign(sum(found)))


def _fit(
    start: PushModel, pushes: Sequence[Push], size: float, moves_centre: bool
) -> tuple[PushModel, float]:
    """The most probable model near ``start``, and the negative log of its evidence."""
    centre, is_tripod = start.centre, len(start.feet) == 3
    # The gap says how things are calibrated, where the tool touched the object to the end.
    touching = [push for push in pushes if start.gap(push.end, push.tool[-1]) < 2 * _MISPLACED]

    def model(x: Array) -> PushModel:
        """``x`` is in standard deviations of the prior."""
        feet = centre + (start.feet - centre) * np.exp(0.3 * x[11])
        if is_tripod:
            feet += 0.3 * size * x[12:].reshape(3, 2)
        moved = centre + 0.3 * size * x[9:11] * moves_centre
        friction = max(start.tool_friction, 0.1) * np.exp(0.7 * x[0])
        offsets = _MISPLACED * x[1:9] * [1, 1, 1, 0.5 / size, 1, 1, 1, 1]
        radius = start.tool_radius + offsets[0]
        return PushModel(start.sides, feet, moved, friction, radius, *np.split(offsets[1:], [3, 5]))

    def misses(x: Array) -> tuple[Array, Array]:
        tried = model(x)
        gaps = np.array([tried.gap(push.end, push.tool[-1]) for push in touching])
        return (errors(tried, pushes, centre) * [1, 1, size]).ravel(), gaps

    def residuals(x: Array, noises: list[float]) -> Array:
        scaled = np.concatenate(
            [each / noise for each, noise in zip(misses(x), noises, strict=True)]
        )
        # Squared, this grows only linearly with a miss that is large, as when the object rocked.
        return np.concatenate([scaled / (1 + scaled**2 / 4) ** 0.25, x])

    def jacobian(x: Array, noises: list[float]) -> Array:
        """By wide steps, as the motion has kinks where the tool starts to slip."""
        here = residuals(x, noises)
        return (
            np.array([residuals(x + step, noises) - here for step in 0.01 * np.eye(len(x))]).T * 100
        )

    x = np.zeros(18 if is_tripod else 12)
    for _ in range(2):  # the second time with the noise that the first leaves
        noises = [max(rms(each), 1e-4) if len(each) else 1.0 for each in misses(x)]
        solved = least_squares(residuals, x, jacobian, args=(noises,), ftol=1e-3, max_nfev=12)
        x = solved.x
    misfit = sum(len(each) * np.log(max(rms(each), 1e-4)) for each in misses(x) if len(each))
    misfit += np.log(_ODDS) * moves_centre
    return model(x), misfit + (x @ x + np.linalg.slogdet(solved.jac.T @ solved.jac)[1]) / 2


def _spread_over(polygon: Array) -> Array:
    low, high = polygon.min(axis=0), polygon.max(axis=0)
    count = int(np.sqrt(_FEET * np.prod(high - low) / ConvexHull(polygon).volume)) + 1
    shares = (np.arange(count) + 0.5) / count
    grid = low + (high - low) * np.array(list(itertools.product(shares, shares)))
    return np.asarray(grid[Delaunay(polygon).find_simplex(grid) >= 0])


def _area(corners: Sequence[Array]) -> float:
    return float(abs(np.linalg.det(np.c_[np.array(corners), np.ones(3)])))
