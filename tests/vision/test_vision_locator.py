"""The locator's geometry, with a stand-in for the network that makes no mistakes."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy import ndimage
from scipy.spatial.transform import Rotation
from vision_tools import CAMERA, bracket, photograph, reader_of_colours

from nextstate.vision.locator import Locator
from nextstate.vision.model import Model
from nextstate.vision_training.recipe import Recipe
from nextstate.vision_training.target import read_target


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    mesh = tmp_path_factory.mktemp("mesh") / "bracket.ply"
    bracket().apply_scale(1000).export(mesh)
    target = read_target(mesh, CAMERA, Recipe(distance=(0.3, 0.9)))
    shape = target.surface.shape()
    return Model(target.card, shape, shape.templates(2500, 64, 4.0), reader_of_colours(shape, 64))


def posed(model, angles, middle, camera=CAMERA):
    """A photograph with the object's middle at a point, and the true pose of the mesh's frame."""
    rotation = Rotation.from_euler("xyz", angles)
    image = photograph(
        model.shape, rotation.as_matrix(), np.array(middle) / model.card.diameter, camera
    )
    return image, rotation, middle - rotation.apply(model.card.centre)


@pytest.mark.parametrize(
    ("angles", "middle", "scale"),
    [
        ((0.7, 0.5, 0.2), (0.0, 0.0, 0.33), 1),
        ((2.4, -0.6, 1.9), (-0.26, 0.17, 0.6), 1),
        ((-0.8, 0.4, -2.0), (0.3, -0.1, 0.8), 2),
    ],
    ids=["near", "in a distorted corner", "far, in a larger image"],
)
def test_the_pose_is_that_of_the_meshs_own_frame_in_metres(model, angles, middle, scale):
    image, rotation, position = posed(
        model, angles, middle, CAMERA.resized(320 * scale, 240 * scale)
    )
    pose, confidence = Locator(model).locate(image)
    found = Rotation.from_quat(pose.orientation)
    assert np.degrees((found * rotation.inv()).magnitude()) < 4
    assert pose.position + found.apply(model.card.centre) == pytest.approx(
        middle, abs=0.02 * middle[2]
    )
    assert pose.position == pytest.approx(position, abs=0.025)
    assert confidence > 0.8


def test_of_orientations_that_look_alike_the_expected_one_is_given(model, tmp_path):
    trimesh.creation.box((0.12, 0.06, 0.03)).export(tmp_path / "box.ply")
    target = read_target(tmp_path / "box.ply", CAMERA, Recipe(distance=(0.3, 0.9)))
    shape, flip = target.surface.shape(), Rotation.from_euler("z", np.pi)
    readers = [
        reader_of_colours(s, 64) for s in (shape, replace(shape, patches=flip.apply(shape.patches)))
    ]
    box = Model(
        target.card,
        shape,
        shape.templates(2500, 64, 4.0),
        lambda x: np.maximum(*(r(x) for r in readers)),
    )

    def given(model, turn):
        image, rotation, _ = posed(model, (0.7, 0.5, 0.2), (0, 0, 0.4))
        pose, _ = Locator(model).locate(image, (rotation * turn).as_matrix())
        return np.degrees((Rotation.from_quat(pose.orientation) * rotation.inv()).magnitude())

    assert given(box, Rotation.identity()) < 10 and given(box, flip) > 170
    assert given(model, flip) < 10


def test_an_empty_image_has_no_pose(model):
    pose, confidence = Locator(model).locate(np.zeros((240, 320, 3), np.uint8))
    assert pose is None and confidence < 0.01


def test_a_look_alike_that_no_pose_explains_is_not_the_object(model):
    image, _, _ = posed(model, (0.7, 0.5, 0.2), (0.0, 0.0, 0.5))
    rows, cols = np.indices(image.shape[:2])
    disc = np.hypot(rows - 118, cols - 163) < 44
    ramp = np.stack([cols - 163, rows - 118, 0 * rows], -1) * 100 / 88 + 200
    assert Locator(model).locate(image).pose is not None
    assert Locator(model).locate((ramp * disc[..., None]).astype(np.uint8)).pose is None


def test_the_images_own_edges_correct_an_outline_that_is_drawn_too_small(model):
    def timid(images):
        return model.network(images * ndimage.binary_erosion(images.min(1)[0] > 0.5, iterations=2))

    image, _, _ = posed(model, (0.7, 0.5, 0.2), (0.0, 0.0, 0.4))
    pose, _ = Locator(replace(model, network=timid)).locate(image)
    middle = pose.position + Rotation.from_quat(pose.orientation).apply(model.card.centre)
    assert middle[2] == pytest.approx(0.4, rel=0.02)


def test_nothing_is_reported_far_beyond_the_trained_distances(model):
    image, _, _ = posed(model, (0.7, 0.5, 0.2), (0.0, 0.0, 0.8))
    near_only = replace(model, card=model.card.model_copy(update={"distance": (0.3, 0.55)}))
    assert Locator(model).locate(image).pose is not None
    assert Locator(near_only).locate(image).pose is None
