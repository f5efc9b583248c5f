"""How ``bench vision`` reads, splits and scores the photographs."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from nextstate.robot.scans.reading import read_scan
from nextstate.vision.locator import Pose, Sighting
from nextstate_benchmarks.suites.vision.photographs import read_cases
from nextstate_benchmarks.suites.vision.scoring import score, summarise


@pytest.fixture(scope="module")
def duck(shared_data):
    return read_cases(shared_data)[0]


def test_a_label_puts_the_mesh_in_its_box(duck):
    label, points = duck.labels[0], read_scan(duck.mesh).points
    pixels = duck.camera.project(label.rotation.apply(points) + label.position)
    assert [*pixels.min(0), *np.ptp(pixels, axis=0)] == pytest.approx(label.box, abs=3)
    assert 0.3 < np.mean([label.file in duck.unlabelled for label in duck.labels]) < 0.7


def test_errors_are_shares_of_the_distance_and_a_miss_is_the_worst(duck):
    label, points = duck.labels[0], read_scan(duck.mesh).points
    turned = Rotation.from_euler("x", 5, degrees=True) * label.rotation

    def frame(confidence, farther):
        locator = SimpleNamespace(
            camera=duck.camera,
            card=SimpleNamespace(threshold=0.5),
            guess=lambda photo: SimpleNamespace(fit=None, confidence=confidence),
            pose_of=lambda fit: Pose(label.position * farther, turned.as_quat()),
            locate=lambda image: Sighting(None, 0.0),
        )
        return score(locator, label, points)

    figures = summarise([frame(0.9, 1.0), frame(0.9, 1.04), frame(0.1, 1.0)])
    assert figures["median_position_error_percent"] == pytest.approx(4)
    assert figures["median_rotation_error_deg"] == pytest.approx(5)
    assert figures["share_within_15_percent"] == pytest.approx(2 / 3)
    assert figures["share_add_within_tenth"] == pytest.approx(1 / 3)
