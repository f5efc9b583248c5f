"""A locator's errors on labelled photographs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from nextstate.core.arrays import Array
from nextstate.vision import maps
from nextstate.vision.crops import Photo
from nextstate.vision.images import read_image
from nextstate.vision.locator import Locator
from nextstate_benchmarks.suites.vision.photographs import Label

Frame = dict[str, Any]  # one photograph's figures, as JSON


def score(locator: Locator, label: Label, vertices: Array) -> Frame:
    """``vertices`` are the mesh's, in m. It asks again with the object painted out."""
    image = read_image(label.file)
    guess = locator.guess(Photo(image, locator.camera))
    pose = locator.pose_of(guess.fit)
    rotation, shift = Rotation.from_quat(pose.orientation), pose.position - label.position
    moved = np.linalg.norm(
        rotation.apply(vertices) + shift - label.rotation.apply(vertices), axis=1
    )
    x, y, width, height = label.box
    image[max(y - 4, 0) : y + height + 4, max(x - 4, 0) : x + width + 4] = maps.OUTSIDE
    absent = locator.locate(image)
    return {
        "file": label.file.name,
        "confidence": guess.confidence,
        "found": guess.confidence >= locator.card.threshold,
        "position": float(100 * np.linalg.norm(shift) / np.linalg.norm(label.position)),
        "rotation": float(np.degrees((rotation * label.rotation.inv()).magnitude())),
        "add": float(moved.mean() / pdist(vertices[:: 1 + len(vertices) // 1500]).max()),
        "false_alarm": absent.pose is not None,
        "confidence_when_absent": absent.confidence,
    }


def position_errors(frames: Sequence[Frame]) -> Array:
    """Per cent of the distance. An object that was reported absent counts as 100."""
    return np.array([frame["position"] if frame["found"] else 100.0 for frame in frames])


def summarise(frames: Sequence[Frame]) -> dict[str, float]:
    """By metric."""
    errors = position_errors(frames)
    figures = {
        "median_position_error_percent": np.median(errors),
        "share_within_15_percent": np.mean(errors <= 15),
        "median_rotation_error_deg": np.median(
            [f["rotation"] if f["found"] else 180 for f in frames]
        ),
        "share_add_within_tenth": np.mean([f["found"] and f["add"] < 0.1 for f in frames]),
        "share_found": np.mean([f["found"] for f in frames]),
        "share_misplaced": np.mean([f["found"] and f["position"] > 15 for f in frames]),
        "share_false_alarms": np.mean([f["false_alarm"] for f in frames]),
        "median_best_guess_error_percent": np.median([f["position"] for f in frames]),
        "frames": len(frames),
    }
    return {name: float(value) for name, value in figures.items()}


def change(frames: Sequence[Frame], reference: Sequence[Frame]) -> dict[str, float]:
    """In the median position error, with a 95 % interval from resampling the same photographs."""
    errors = np.array([position_errors(frames), position_errors(reference)])
    drawn = np.random.default_rng(0).integers(len(frames), size=(2000, len(frames)))
    low, high = np.percentile(np.subtract(*np.median(errors[:, drawn], -1)), (2.5, 97.5))
    return {
        "change": float(np.subtract(*np.median(errors, 1))),
        "low": float(low),
        "high": float(high),
    }
