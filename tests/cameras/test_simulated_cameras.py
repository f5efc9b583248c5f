"""What simulated cameras show, and what a gap does to that."""

from contextlib import closing

import numpy as np
import pytest
import trimesh
from camera_tools import BALL, EYE, FIXED, INFO, ON_LINK, middle_of_red, write_seeing
from PIL import Image

from nextstate.core.errors import InputError
from nextstate.robot.cameras import mounts_of
from nextstate.sim.cameras.cameras import Cameras
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps.camera_effects import Appearance, CameraError
from nextstate.sim.gaps.gap import Gap, load_gap
from nextstate.sim.gaps.scene_effects import ObjectError
from nextstate.sim.gaps.scene_sensors import Stage
from nextstate.sim.gaps.target import Target
from nextstate.vision.camera import load_camera

SMALL = BALL | {"sphere": 0.015, "position": [0.9, 0.15, 0.1]}  # far from the axis


def pictures(robot, *effects, engine="pybullet", ticks=(0,), seed=0, position=None):
    position = robot.home if position is None else position
    try:
        cameras = Cameras(robot, Gap().plus(*effects), engine)
    except InputError as error:
        if "cannot render" in str(error):
            pytest.skip(str(error))
        raise
    with closing(cameras):
        return [cameras.look(Stage(tick, seed, position, robot.object_poses)) for tick in ticks]


def image(robot, *effects, **options):
    return pictures(robot, *effects, **options)[0][0].image.astype(float)


def expected_pixel(robot, position, camera=None):
    (mount,) = mounts_of(robot)
    point = np.linalg.inv(mount.frame(robot, position))[:3] @ [*robot.object_poses[0, :3], 1]
    return (camera or load_camera(mount.info_file)).project(point)


@pytest.fixture(scope="module")
def robot(write_gantry):
    return write_seeing(write_gantry, objects=[SMALL])


@pytest.mark.parametrize("engine", ["pybullet", "mujoco"])
@pytest.mark.parametrize(
    ("camera", "lens"),
    [
        (FIXED, {}),
        (ON_LINK, {"d": [-0.3, 0.1, 0.01, -0.01, 0]}),
        (FIXED, {"distortion_model": "equidistant", "d": [0.05, 0, 0, 0]}),
    ],
)
def test_a_ball_appears_where_the_calibration_projects_it(write_gantry, engine, camera, lens):
    robot = write_seeing(write_gantry, camera, [SMALL], INFO | lens)
    position = np.array([-0.05, 0.03, 0.02])
    seen = middle_of_red(image(robot, engine=engine, position=position))
    np.testing.assert_allclose(seen, expected_pixel(robot, position), atol=0.3)


@pytest.mark.parametrize("engine", ["pybullet", "mujoco"])
@pytest.mark.parametrize("kind", ["vertices.ply", "texture.glb"])
def test_a_mesh_shows_its_own_colours_the_right_way_up(write_gantry, tmp_path, engine, kind):
    mesh = trimesh.creation.box([0.1] * 3)
    is_top = mesh.vertices[:, 2:] > 0
    if kind == "vertices.ply":
        mesh.visual.vertex_colors = np.where(is_top, [255, 0, 0], [0, 0, 255]).astype(np.uint8)
    else:
        halves = np.repeat(np.uint8([[[255, 0, 0]] * 8, [[0, 0, 255]] * 8]), 4, 0)
        uv = np.hstack([is_top * 0 + 0.5, 0.1 + 0.8 * is_top])
        mesh.visual = trimesh.visual.TextureVisuals(uv, image=Image.fromarray(halves))
    mesh.export(tmp_path / kind)
    cube = {"name": "cube", "box": [0.1] * 3, "position": [1, 0, 0.1]}
    camera = EYE | {"position": [1.3, 0, 0.1], "look_at": [1, 0, 0.1]}
    robot = write_seeing(write_gantry, camera, [cube | {"visual": str(tmp_path / kind)}])
    upper, lower = image(robot, engine=engine)[[33, 77], 83]
    assert upper[0] > 2 * max(upper[1:]) + 20
    assert lower[2] > 2 * max(lower[:2]) + 20


def test_three_ways_to_give_a_direction_agree(write_gantry):
    ways = [{"look_at": [2, 0, 1]}, {"rpy": [-np.pi / 2, 0, -np.pi / 2]}]
    for way in (*ways, {"orientation": [-0.5, 0.5, -0.5, 0.5]}):
        (mount,) = mounts_of(write_seeing(write_gantry, EYE | way | {"position": [1, 0, 1]}))
        np.testing.assert_allclose(
            mount.place[:3], [[0, 0, 1, 1], [-1, 0, 0, 0], [0, -1, 0, 1]], atol=1e-12
        )


def test_noise_blur_and_exposure(robot):
    clean = image(robot)
    assert np.std(image(robot, CameraError(noise=0.02)) - clean) == pytest.approx(5.1, rel=0.05)
    np.testing.assert_allclose(image(robot, CameraError(exposure=0.5)), clean / 2, atol=1)
    steepest = [
        np.abs(np.diff(x, axis=1)).max() for x in (clean, image(robot, CameraError(blur=2)))
    ]
    assert steepest[1] < 0.4 * steepest[0]


def test_a_lens_and_a_mount_differ_from_what_the_files_say(robot):
    camera = load_camera(mounts_of(robot)[0].info_file)
    bent = camera.model_copy(update={"distortion": (-0.5,), "fx": 135.0, "fy": 126.0})
    seen = middle_of_red(image(robot, CameraError(distortion=[-0.5], zoom=0.9)))
    np.testing.assert_allclose(seen, expected_pixel(robot, robot.home, bent), atol=0.3)
    assert np.abs(seen - expected_pixel(robot, robot.home)).max() > 3
    shifted = middle_of_red(image(robot, CameraError(shift=(0.02, 0, 0))))
    depth = (np.linalg.inv(mounts_of(robot)[0].place) @ [*SMALL["position"], 1])[2]
    moved = shifted - expected_pixel(robot, robot.home)
    np.testing.assert_allclose(moved, [-150 * 0.02 / depth, 0], atol=0.4)


def test_images_come_late_with_the_stamp_of_their_exposure_or_not_at_all(robot):
    late, lost = CameraError(delay=0.07), CameraError(loss=1, start=0.12)
    arrivals = enumerate(pictures(robot, late, lost, ticks=range(30)))
    stamps = {tick: round(each.stamp, 6) for tick, arrived in arrivals for each in arrived}
    assert stamps == {0: 0.0, 12: 0.05, 17: 0.1}


def test_unseen_textures_follow_the_seed_and_spare_what_is_to_be_found(write_gantry):
    robot, effect = write_seeing(write_gantry), Appearance(textures=True)
    plain = image(robot)
    first, again, other = (image(robot, effect, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert min(np.abs(first - other).mean(), np.abs(first - plain).mean()) > 10
    col, row = expected_pixel(robot, robot.home).round().astype(int)
    np.testing.assert_array_equal(first[row, col], plain[row, col])
    assert np.abs(image(robot, Appearance(light=True), seed=1) - plain).mean() > 3


def test_a_scattered_object_lies_elsewhere_in_each_run(robot):
    gap = Gap().plus(ObjectError(name="ball", scatter=(0.1, 0.1, 0), spin=1.0))
    poses = []
    with closing(Target(make_engine("pybullet", robot), gap)) as target:
        for seed in (1, 2, 1):
            target.reset(seed)
            poses.append(target.true_objects()[0] - robot.object_poses[0])
    np.testing.assert_allclose(poses[0], poses[2], atol=1e-9)
    assert np.abs(poses[0] - poses[1])[[0, 1, 5]].min() > 1e-3
    assert np.abs(np.array(poses)[:, :2]).max() <= 0.1


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"link": "wrist"}, "no link 'wrist'.*z_link"),
        ({"camera_info": "gone.yaml"}, "camera_info: there is no file"),
        ({"rpy": [0, 0, 0]}, "it has rpy and look_at"),
        ({"look_at": None}, "no direction"),
        ({"name": "other"}, "found_by.camera: there is no camera 'eye'. Accepted: other"),
    ],
)
def test_a_bad_camera_is_refused(write_gantry, change, words):
    with pytest.raises(InputError, match=words):
        mounts_of(write_seeing(write_gantry, FIXED | change))


@pytest.mark.parametrize(
    ("effect", "words"),
    [
        ("{kind: camera, name: nose, noise: 0.1}", "no camera 'nose'. Accepted: eye"),
        ("{kind: appearance, textures: [desk]}", "no 'desk'. Accepted: room, ball"),
        ("{kind: pose_sensor, delay: 0.1}", "use the kind 'camera'"),
    ],
)
def test_a_gap_that_would_do_nothing_is_refused(write_gantry, tmp_path, effect, words):
    (tmp_path / "gap.yaml").write_text(f"effects: [{effect}]")
    with pytest.raises(InputError, match=words):
        load_gap(tmp_path / "gap.yaml", write_seeing(write_gantry))
