"""From images to poses, with each kind of model, and in a simulation."""

import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
import trimesh
from camera_tools import BALL, FIXED, FOLLOWER, FOUND, INFO, ON_LINK, middle_of_red, write_seeing

from nextstate.core.errors import InputError
from nextstate.core.ticks import EpisodePlan
from nextstate.logs.bags.images import images_folder
from nextstate.runtime.perception.encoder import Encoder
from nextstate.runtime.simulation import simulate
from nextstate.sim.gaps.camera_effects import CameraError
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.scene_effects import ObjectError
from nextstate.vision.camera import camera_from_info
from nextstate.vision.images import image_files, read_image
from nextstate.vision.model import Card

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
    encoder = encoder_giving(write_gantry, tmp_path, "[0.1, 0, 0.5, 0, 0, 0, 2]")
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
    assert run.log.time[run.log.in_control][-1] == pytest.approx(0.3, abs=0.015)


def test_a_robot_with_no_camera_loads_none_of_this():
    code = "import sys, nextstate.runtime.simulation; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not [m for m in loaded if re.match(r"trimesh|nextstate\.(vision|sim\.cameras)", m)]


@pytest.mark.parametrize(
    ("scale", "shift", "words"),
    [(1.5, 0, "another size or origin"), (1, 0.02, "another size or origin"), (1, 0, "damaged")],
)
def test_a_model_of_another_mesh_is_refused(write_gantry, tmp_path, scale, shift, words):
    """The model is an empty one, which only the right mesh gets as far as loading."""
    ball = trimesh.creation.icosphere(1, 0.05 * scale).apply_translation((0, 0, shift))
    ball.export(tmp_path / "ball.obj")
    sizes = {"centre": (0, 0, 0), "diameter": 0.1, "distance": (0.3, 1), "crop": 64, "smallest": 18}
    card = Card(mesh="ball.ply", camera=camera_from_info(INFO), **sizes)
    (model := tmp_path / "model").mkdir()
    (model / "model.json").write_text(card.model_dump_json())
    for name in ("network.onnx", "shape.npz"):
        (model / name).touch()
    found = {"name": "ball", "mesh": str(tmp_path / "ball.obj"), "position": [0.9, 0, 0.1]}
    found["found_by"] = {"camera": "eye", "model": str(model)}
    with pytest.raises(InputError, match=words):
        Encoder(write_seeing(write_gantry, AHEAD, [found]))


def test_an_image_that_stays_the_same_while_the_camera_moves_gives_no_pose(write_gantry, tmp_path):
    encoder = encoder_giving(write_gantry, tmp_path, "[0, 0, 0.5]")

    def sees(stamp, y, image):
        encoder.add_joints(stamp, np.array([0, y, 0]))
        return bool(encoder.see(encoder.mounts[0], stamp, image))

    assert sees(1, 0, BLANK) and sees(2, 0.006, BLANK)
    assert not sees(3, 0.012, BLANK) and "frozen" in encoder.problems[0]
    assert sees(4, 0.1, BLANK + 1)
