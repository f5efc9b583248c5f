"""From recordings of pushes to what a scene file should say of the object."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import constants, stats

from nextstate.core.arrays import rms
from nextstate.core.errors import InputError
from nextstate.logs.names import listed
from nextstate.logs.reading import read_log
from nextstate.robot.collision.outline import Outline, piece_points
from nextstate.robot.description.bodies import frame_of
from nextstate.robot.robot import Robot
from nextstate.robot.spec.scene_file import SceneObject, SceneSpec
from nextstate.sysid.pushes.fitting import PushModel, errors, fit, sliding_forces
from nextstate.sysid.pushes.from_bags import from_log
from nextstate.sysid.pushes.recordings import Push, Recording, cut_pushes, read_table

_TABLES = (".csv", ".tsv", ".txt")
_FEWEST, _MOST = 8, 200  # pushes
_TOUCHING = 0.008  # m; a tool that seems farther from the object, or deeper in it, did not push it


class PushedObject:
    """A free object of a scene, with what the scene says of how it slides."""

    def __init__(self, scene: SceneSpec, folder: Path, name: str) -> None:
        free = {each.name: each for each in scene.objects if each.mass is not None}
        if name not in free:
            accepted = listed(list(free)) if free else "none, so give one a mass"
            raise InputError(f"--object: got '{name}'. The scene's free objects: {accepted}")
        self._scene, self._folder, self._body = scene, folder, free[name]
        self.outline = Outline(self._body, folder)
        friction, radius = self._body.friction, 0.0
        if scene.tool:
            friction = min(friction, scene.tool.friction)
            pieces = piece_points(scene.tool, folder)
            tip = min(pieces, key=lambda points: float(np.linalg.norm(points.mean(axis=0))))
            radius = float(np.median(np.ptp(tip, axis=0))) / 2  # of a ball or a rod
        self.described = PushModel.described(self.outline, friction, radius)

    def read(self, path: Path, robot: Robot | None, mapping: Path | None = None) -> Recording:
        """A table of pushes, or a bag. That needs the robot, to work out where its tool was."""
        if path.suffix.lower() in _TABLES:
            return read_table(path, self._body.name)
        if robot is None:
            raise InputError(f"{path}: a bag needs --robot. A table ends in {', '.join(_TABLES)}")
        log = read_log(path, robot, mapping, reference=False)
        return from_log(log, robot, self._body.name, self.outline, self.described)

    def pushes(self, recordings: Sequence[Recording]) -> list[Push]:
        """Those in which the tool met the object from outside and stayed with it."""
        model = self.described
        moves = [push for each in recordings for push in cut_pushes(each, model.spread)]
        pushes = [
            push
            for push in moves
            if model.gap(push.start, push.tool[0]) > -_TOUCHING
            and abs(model.gap(push.end, push.tool[-1])) < _TOUCHING
        ]
        if len(pushes) < _FEWEST:
            raise InputError(
                f"'{self._body.name}' moves {len(moves)} times in the logs, {len(pushes)} of them "
                f"with the tool at its side, and {_FEWEST} such pushes are needed. Check the "
                "units, the frames and its shape, or push it more, by 2 cm or more each time"
            )
        return pushes[:: -(-len(pushes) // _MOST)]

    def score(self, model: PushModel, pushes: Sequence[Push]) -> dict[str, float]:
        """Root mean squares. The pose's counts a turn by how far it moves the support."""
        missed = errors(model, pushes, self.described.centre)
        position, angle = rms(np.hypot(*missed[:, :2].T)), rms(missed[:, 2])
        pose = float(np.hypot(position, self.described.spread * angle))
        return {"position_error": position, "angle_error": angle, "pose_error": pose}

    def identify(self, pushes: Sequence[Push]) -> dict[str, Any]:
        """Fit to every other push, and keep the fit only if it predicts the rest better.

        The result's ``changes`` holds new fields for the scene's objects, by name.
        """
        body, model, warnings = self._body, fit(self.described, self.outline, pushes[::2]), []
        held_out = {
            "described": self.score(self.described, pushes[1::2]),
            "fitted": self.score(model, pushes[1::2]),
        }
        changes: dict[str, dict[str, Any]] = {body.name: {}}
        if held_out["fitted"]["pose_error"] > held_out["described"]["pose_error"]:
            model = self.described
            warnings.append("the fit predicts no better than the scene, so it is not used")
        if not np.allclose(model.centre, self.described.centre):
            centre = np.append(model.centre, self.outline.centre[2]) @ self.outline.lying
            changes[body.name]["center_of_mass"] = centre.round(5).tolist()
        coefficients = sliding_forces(model, pushes) / ((body.mass or 0.0) * constants.g)
        friction = interval = None
        if len(coefficients) < 3:
            warnings.append("the logs have no force, and slow motion alone does not show friction")
        else:
            friction = float(coefficients.mean())
            half = float(stats.sem(coefficients) * stats.t.ppf(0.975, len(coefficients) - 1))
            interval = [friction - half, friction + half]
            if half > friction / 2 or friction > 2.0:
                warnings.append(
                    "the friction is too uncertain to use: push more, and check the mass"
                )
            else:
                changes[body.name]["friction"] = round(friction, 3)
                for support in self._supports():
                    if support.friction < friction:  # the lesser of the two counts
                        changes[support.name] = {"friction": round(friction, 3)}
        return {
            "object": body.name,
            "pushes": len(pushes),
            "friction": friction,
            "friction_interval": interval,
            "center_of_friction": model.centre.tolist(),
            "spread": model.spread,
            "described_spread": self.described.spread,
            "feet": model.feet.tolist() if len(model.feet) == 3 else None,
            "tool_friction": float(model.tool_friction),
            "tool_radius": float(model.tool_radius),
            "tool_offset": model.tool_offset.tolist(),
            "pose_offset": model.pose_offset.tolist(),
            "held_out": held_out,
            "changes": changes,
            "warnings": warnings,
        }

    def _supports(self) -> list[SceneObject]:
        """The fixed objects that it stands on in the scene."""
        under = np.add(self._body.position, [0, 0, self.outline.bottom - 0.001])
        return [
            each
            for each in self._scene.objects
            if each.mass is None
            for local in [np.linalg.solve(frame_of(each), np.append(under, 1.0))[:3]]
            if any(
                (points.min(axis=0) <= local).all() and (local <= points.max(axis=0)).all()
                for points in piece_points(each, self._folder)
            )
        ]
