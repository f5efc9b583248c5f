"""Meshes as people have them, and the randomised renders that are made of them."""

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image
from vision_tools import CAMERA, bracket

from nextstate.core.errors import InputError
from nextstate.vision import maps
from nextstate.vision.crops import pinhole
from nextstate.vision_training.recipe import PLAIN, Recipe
from nextstate.vision_training.scenes import Scenes
from nextstate.vision_training.sensor import degrade
from nextstate.vision_training.shading import Finish, Lights, paint
from nextstate.vision_training.target import read_target


def target_of(mesh, path, **recipe):
    mesh.export(path)
    return read_target(path, CAMERA, Recipe(**recipe))


def from_the_front(surface):
    canvas = np.zeros((40, 40, 3))
    paint(
        canvas,
        surface,
        pinhole(200, 40),
        np.column_stack([np.eye(3), [0, 0, 5]]),
        Lights(),
        Finish(),
    )
    return canvas


@pytest.mark.parametrize("name", ["card.obj", "card.glb"])
def test_a_texture_lies_the_right_way_round(tmp_path, name):
    uv = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])
    quarters = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 0]]], np.uint8)
    image = Image.fromarray(quarters.repeat(16, 0).repeat(16, 1))
    corners = np.column_stack([uv * (0.1, -0.1), np.zeros(4)])  # v is up, and the camera's y down
    visual = trimesh.visual.TextureVisuals(uv, image=image)
    card = trimesh.Trimesh(corners, [[0, 1, 2], [0, 2, 3]], visual=visual)
    seen = from_the_front(target_of(card, tmp_path / name).surface)
    assert seen[12::15, 12::15] == pytest.approx(quarters / 255, abs=0.02)


def test_vertex_colours_are_shown_and_a_mesh_without_any_gets_a_note(tmp_path):
    coloured, bare = (target_of(bracket(), tmp_path / name) for name in ("a.ply", "a.stl"))
    painted = target_of(bracket(), tmp_path / "b.stl", colour="#c81e1e")
    for target in (coloured, painted):
        assert from_the_front(target.surface)[20, 20] == pytest.approx([0.78, 0.12, 0.12], abs=0.02)
        assert "--colour" not in "".join(target.notes)
    assert "--colour" in "".join(bare.notes)


def test_the_nearer_face_is_seen_and_the_outline_has_its_true_area(tmp_path):
    near, far = trimesh.creation.icosphere(3, 0.02), trimesh.creation.icosphere(3, 0.05)
    near.visual.vertex_colors, far.visual.vertex_colors = (255, 0, 0), (0, 255, 0)
    for parts in ([near.apply_translation((0, 0, -0.04)), far], [far, near]):
        target = target_of(trimesh.util.concatenate(parts), tmp_path / "balls.ply")
        seen = from_the_front(target.surface)
        assert seen[20, 20].argmax() == 0
        assert seen.any(-1).sum() == pytest.approx(np.pi * (40 * 0.05 / 0.11) ** 2, rel=0.04)


def test_an_object_too_small_to_see_is_refused(tmp_path):
    with pytest.raises(InputError, match="Check --unit, or change --distance"):
        target_of(bracket().apply_scale(0.05), tmp_path / "tiny.ply")


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    surface = target_of(bracket(), tmp_path_factory.mktemp("mesh") / "a.ply").surface

    def make(**strengths):
        randomise = PLAIN.model_copy(update=strengths)
        scenes = Scenes(surface, 32, (3, 9), 0.5, randomise, 1, np.random.default_rng(0))
        scenes.canonical = True
        return [each for each in (scenes.example() for _ in range(100)) if each.outline.any()]

    return make


def departure(examples, on_object):
    """From the plain render, on the object or beside it."""
    wanted = np.array([each.outline[0] for each in examples]) == float(on_object)
    return np.array([np.abs(each.image - each.canonical).mean(0) for each in examples])[
        wanted
    ].mean()


@pytest.mark.parametrize(
    ("part", "on_object"),
    [
        ("textures", True),
        ("lights", True),
        ("backgrounds", False),
        ("distractors", False),
        ("occlusion", True),
    ],
)
def test_each_randomisation_changes_its_part_of_the_image(examples, part, on_object):
    assert departure(examples(), on_object) < 1e-6
    assert departure(examples(**{part: 1.0}), on_object) > 0.01


def test_labels_describe_the_image(examples):
    for example in examples():
        assert (np.abs(example.image[0] - example.image[1]) > 0.1)[example.outline[0] == 1].all()
        rows, cols = np.nonzero(example.covered[0])
        points = example.points[:, rows, cols].T
        # A point lies no farther from the centre in the image than it does on the object.
        away = (
            maps.STRIDE
            * np.hypot(*example.place[:2, rows, cols])
            / (32 * np.exp(example.place[2, 0, 0]))
        )
        assert (away < 1.2 * np.linalg.norm(points, axis=1) + 0.03).all()
    hidden = [e.visible.sum() / e.outline.sum() * maps.STRIDE**2 for e in examples(occlusion=2.0)]
    assert min(hidden) < 0.7 and max(hidden) == pytest.approx(1)


@pytest.mark.parametrize("is_round", [False, True])
def test_an_oval_of_its_colour_is_learned_as_absent_unless_it_is_one(tmp_path, is_round):
    mesh = trimesh.creation.icosphere(2, 0.05) if is_round else bracket()
    surface = target_of(mesh, tmp_path / "a.stl", colour="red").surface
    randomise = PLAIN.model_copy(update={"distractors": 1.0})
    scenes = Scenes(surface, 32, (3, 9), 0.5, randomise, 1, np.random.default_rng(0))
    scenes._add_solid = lambda *_, **__: None
    absent = [
        each.image for each in (scenes.example() for _ in range(300)) if not each.outline.any()
    ]
    reds = np.array([image[0] - image[1] > 0.2 for image in absent])
    whole = reds.any((1, 2)) & (reds.mean((1, 2)) < 0.3) & ~reds[:, ::31].any((1, 2))
    assert (whole.sum() >= 3) != is_round


def test_the_camera_blurs_and_changes_exposure():
    torch.manual_seed(0)
    edges = torch.full((64, 3, 16, 16), 0.2)
    edges[..., 8:] = 0.6
    assert torch.equal(degrade(edges, 0.0), edges)
    profiles = degrade(edges, 1.0).mean((1, 2))
    steepness = (profiles[:, 8] - profiles[:, 7]) / (profiles[:, 15] - profiles[:, 0])
    assert steepness.min() < 0.5 and steepness.max() > 0.9 and profiles[:, 15].std() > 0.08
