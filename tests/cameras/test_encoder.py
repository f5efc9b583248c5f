"""From images to poses, with each kind of model, and in a simulation."""

import json
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
import trimesh
from camera_tools import BALL, FIXED, FOLLOWER, FOUND, INFO, ON_LINK, middle_of_red, write_seeing
from trimesh.transformations import euler_matrix, translation_matrix

from nextstate.core.errors import InputError
from nextstate.core.ticks import EpisodePlan
from nextstate.logs.bags.images import images_folder
from nextstate.robot.cameras import mounts_of
from nextstate.robot.spec.scene_file import SceneObject
from nextstate.runtime.perception.encoder import Encoder
from nextstate.runtime.perception.same_mesh import check_same_mesh
from nextstate.runtime.simulation import simulate
from nextstate.sim.gaps.camera_effects import CameraError
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.scene_effects import ObjectError
from nextstate.vision.camera import camera_from_info
from nextstate.vision.images import image_files, read_image
from nextstate.vision.model import Card, Model
from nextstate.vision.shape import Shape

AHEAD = ON_LINK | {"look_at": [1, 0, 0]}  # at (0.6, 0, 0.2), looking along x
BLANK = np.zeros((120, 160, 3), np.uint8)
MOVED = ObjectError(name="ball", shift=(0, 0.04, 0))


def encoder_with(write_gantry, model):
    found = BALL | {"found_by": {"camera": "eye", "model": str(model)}}
    return Encoder(write_seeing(write_gantry, AHEAD, [found]))


def encoder_giving(write_gantry, folder, answer):
    (folder / "own.py").write_text(f"def find(image, camera):\n    return {answer}\n")
    return encoder_with(write_gantry, f"{folder}/own.py:find")


def test_a_camera_on_a_link_is_where_it_was_when_the_image_was_taken(write_gantry, tmp_path):
    encoder = encoder_giving(write_gantry, tmp_path, "[0.1, 0, 0.5], (0, 0, 0, 2)")
    for stamp in np.arange(10, 11, 0.02):
        encoder.add_joints(stamp, np.array([0, stamp - 10, 0]))
    pose = encoder.see(encoder.mounts[0], 10.25, BLANK)[0]
    np.testing.assert_allclose(pose, [1.1, 0.15, 0.2, -0.5, 0.5, -0.5, 0.5], atol=1e-9)
    assert encoder.row(0, 10.98)[7] == pytest.approx(0.73)
    for stamp in (0.0, 11.5):
        assert encoder.see(encoder.mounts[0], stamp, BLANK) == {}
        assert "stamps from one clock" in encoder.problems[0]


@pytest.mark.parametrize(
    ("answer", "image", "words"),
    [
        ("None", BLANK, "does not see it"),
        ("[float('nan')] * 7", BLANK, "does not see it"),
        ("[0, 0, 1 / int(image.max())]", BLANK, "ZeroDivisionError"),
        ("[0, 0, 1]", BLANK[:90], "the image is 160 x 90"),
    ],
)
def test_an_image_that_gives_no_pose_leaves_a_reason(write_gantry, tmp_path, answer, image, words):
    encoder = encoder_giving(write_gantry, tmp_path, answer)
    encoder.add_joints(1.0, np.zeros(3))
    assert encoder.see(encoder.mounts[0], 1.0, image) == {}
    assert words in encoder.problems[0]


def test_a_function_gets_the_calibration_of_a_scaled_image(write_gantry, tmp_path):
    encoder = encoder_giving(
        write_gantry, tmp_path, "camera.rays([image.shape[1] * 0.75 - 0.5, 0])"
    )
    encoder.add_joints(1.0, np.zeros(3))
    whole, halved = (encoder.see(encoder.mounts[0], 1.0, BLANK[::n, ::n])[0] for n in (1, 2))
    np.testing.assert_allclose(halved, whole, atol=0.005)


def test_a_model_that_cannot_work_is_refused_at_the_start(write_gantry, tmp_path):
    for answer, words in (("[1, 2]", "Accepted: x, y and z"), ("[0, 0, 500]", "Accepted: metres")):
        with pytest.raises(InputError, match=rf"objects\[0\].found_by.model.*{words}"):
            encoder_giving(write_gantry, tmp_path, answer)
    for model, words in (("gone", "there is no folder"), ("gone.onnx", "cannot be loaded")):
        with pytest.raises(InputError, match=words):
            encoder_with(write_gantry, model)


@pytest.mark.parametrize(
    ("image", "axes", "white"), [("float[1,3,8,8]", "2,3", 1), ("uint8[1,H,W,3]", "1,2", 255)]
)
def test_an_onnx_file_gets_the_image_as_it_asks(write_gantry, tmp_path, image, axes, white):
    network = f"""<ir_version: 8, opset_import: ["": 13]>
    mean_colour ({image} image) => (float confidence, float[1,3] pose) {{
        white = Constant <value = float {{{white}}}> ()
        values = Cast <to = 1> (image)
        mean = ReduceMean <axes = [{axes}], keepdims = 0> (values)
        pose = Div (mean, white)
        confidence = ReduceMax <keepdims = 0> (pose)
    }}"""
    onnx.save(onnx.parser.parse_model(network), tmp_path / "own.onnx")
    encoder = encoder_with(write_gantry, tmp_path / "own.onnx")
    encoder.add_joints(1.0, np.zeros(3))
    pose = encoder.see(encoder.mounts[0], 1.0, BLANK + np.uint8([51, 0, 204]))[0]
    np.testing.assert_allclose(pose, [1.4, -0.2, 0.2, 0, 0, 0, 1], atol=1e-3)
    assert encoder.see(encoder.mounts[0], 1.0, BLANK + np.uint8([51, 0, 102])) == {}


@pytest.mark.parametrize("camera", [FIXED | {"topic": "eye/image/compressed"}, ON_LINK])
def test_a_policy_goes_where_the_camera_sees_the_object(write_gantry, tmp_path, camera):
    robot = write_seeing(write_gantry, camera | {"rate": 10}, policy=FOLLOWER)
    gap = Gap().plus(MOVED, CameraError(delay=0.15))
    run = simulate(robot, gap, EpisodePlan(0, 1.0), record=tmp_path / "run")
    assert run.stopped is None
    assert run.log.position[-1, 1] == pytest.approx(0.09, abs=0.01)
    errors = run.log.objects["ball"][:, :3] - run.objects["ball"][:, :3]
    assert 1e-5 < np.abs(errors).max() < 0.012  # also while the camera moves by 25 mm an image
    assert run.log.objects["ball"][:, 7].max() == pytest.approx(0.24)
    seen = run.sightings["ball"]
    assert (seen.images, seen.found) == (9, 9)
    assert seen.largest_error == pytest.approx(np.linalg.norm(errors, axis=1).max())
    files = image_files(images_folder(tmp_path / "run", print))
    assert len(files) == 9
    assert np.abs(middle_of_red(read_image(files[-1])) - (80, 60)).max() < 60
    with pytest.raises(InputError, match=r"no images on 'ear'.*/eye/image"):
        images_folder(tmp_path / "run:ear", print)


@pytest.mark.parametrize(
    ("effect", "words"),
    [
        (CameraError(loss=1, start=0.2), "the pose of 'ball' is stale"),
        (ObjectError(name="ball", shift=(0, 1, 0), start=0.2), "stale.*does not see it"),
    ],
)
def test_a_lost_camera_or_an_absent_object_stops_the_robot(write_gantry, effect, words):
    robot = write_seeing(write_gantry, objects=[FOUND | {"max_age": 0.15}], policy=FOLLOWER)
    run = simulate(robot, Gap().plus(effect), EpisodePlan(0, 1.0))
    assert re.search(words, run.stopped)
    seen = run.sightings["ball"]
    assert seen.found == 4 and (seen.images > 4) == isinstance(effect, ObjectError)
    assert run.log.time[run.log.in_control][-1] == pytest.approx(0.3, abs=0.015)


def test_a_robot_with_no_camera_loads_none_of_this():
    code = "import sys, nextstate.runtime.simulation; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not [m for m in loaded if re.match(r"trimesh|nextstate\.(vision|sim\.cameras)", m)]


@pytest.mark.parametrize(
    "change",
    [np.diag([1.5, 1.5, 1.5, 1]), translation_matrix([0, 0, 0.02]), euler_matrix(np.pi / 2, 0, 0)],
)
def test_a_model_of_another_mesh_is_refused(tmp_path, change):
    brick = trimesh.creation.box((0.08, 0.05, 0.02)).apply_translation((0.3, 0, 0))
    sizes = {"centre": (0.3, 0, 0), "diameter": 0.1, "distance": (0.3, 1), "crop": 64}
    card = Card(mesh="brick.ply", camera=camera_from_info(INFO), smallest=18, **sizes)
    model = Model(card, Shape((brick.vertices - card.centre) / 0.1, None, None), None, None)
    brick.export(tmp_path / "same.obj")
    brick.apply_transform(change).export(tmp_path / "other.stl")

    def check(**shape):
        check_same_mesh(model, SceneObject(name="brick", **shape), tmp_path)

    check(mesh="same.obj")
    check(mesh="other.stl", visual="same.obj")
    check(sphere=0.5, position=[1, 0, 0])
    for shape in (
        {"mesh": "other.stl"},
        {"parts": [{"mesh": "same.obj", "position": [0, 0.1, 0]}]},
    ):
        with pytest.raises(InputError, match="another size, origin or orientation"):
            check(**shape)


def test_a_rectified_topic_is_seen_through_the_projection_matrix(write_gantry):
    info = INFO | {"d": [-0.3, 0.1, 0, 0, 0], "p": [111, 0, 81, 0, 0, 112, 59, 0, 0, 0, 1, 0]}
    for topic, rectified in (
        ("direct/image_raw", False),
        ("eye/image_rect_color/compressed", True),
        ("eye/rect/image", True),
    ):
        robot = write_seeing(write_gantry, FIXED | {"topic": topic})
        mounts_of(robot)[0].info_file.write_text(json.dumps(info))
        camera = Encoder(robot).calibrations["eye"]
        assert ((camera.fx, camera.cy) == (111, 59)) is rectified is not any(camera.distortion)
    with pytest.raises(InputError, match="no projection_matrix"):
        camera_from_info(info | {"p": None}, rectified=True)


def test_an_image_that_stays_the_same_while_the_camera_moves_gives_no_pose(write_gantry, tmp_path):
    encoder = encoder_giving(write_gantry, tmp_path, "[0, 0, 0.5]")

    def sees(stamp, y, image):
        encoder.add_joints(stamp, np.array([0, y, 0]))
        return bool(encoder.see(encoder.mounts[0], stamp, image))

    assert sees(1, 0, BLANK) and sees(2, 0.006, BLANK)
    assert not sees(3, 0.012, BLANK) and "frozen" in encoder.problems[0]
    assert sees(4, 0.1, BLANK + 1)
