"""``scene add`` makes objects and obstacles of scans, and leaves the rest of a scene alone."""

import json

import numpy as np
import pytest
import trimesh
from scipy.spatial import ConvexHull
from typer.testing import CliRunner

from nextstate.cli.app import build_app
from nextstate.core.errors import InputError
from nextstate.robot.collision.outline import piece_points
from nextstate.robot.scans import solid
from nextstate.robot.scans.importing import import_scan
from nextstate.robot.scans.placing import Supports
from nextstate.robot.scans.reading import read_scan
from nextstate.robot.spec import scene_editing
from nextstate.robot.spec.scene_file import SceneSpec, load_scene

CELL = """# Bay 3
objects:
  - {name: 'table', box: [0.6, 0.8, 0.1], position: [0.6, 0, 0.05]}  # oak
"""
SIZE = np.array([0.12, 0.08, 0.05])


def add(*words):
    result = CliRunner().invoke(
        build_app(), ["scene", "add", *map(str, words), "--json"], catch_exceptions=False
    )
    return json.loads(result.stdout)


def imported(tmp_path, geometry, kind="ply", **options):
    geometry.export(tmp_path / f"scan.{kind}")
    scan = read_scan(tmp_path / f"scan.{kind}", may_be_room=True)
    return import_scan(scan, Supports(SceneSpec(), tmp_path), **options)


def depths(found, points):
    """How far each point is outside the nearest part, at least. Negative inside."""
    planes = [ConvexHull(part.vertices).equations for part in found.parts]
    return np.min([(np.c_[points, np.ones(len(points))] @ p.T).max(axis=1) for p in planes], axis=0)


def test_objects_rest_side_by_side_on_the_table_and_comments_stay(tmp_path):
    scene = tmp_path / "cell.yaml"
    scene.write_text(CELL)
    brick = trimesh.creation.box(1000 * SIZE).apply_translation([700, -900, 40])
    brick.apply_transform(trimesh.transformations.rotation_matrix(0.2, (1, 0, 0)))
    brick.update_faces(np.arange(12) != 3)  # a hole
    brick.export(tmp_path / "my brick.stl")
    first, second = (add(tmp_path / "my brick.stl", "--to", scene, "--mass", 0.6) for _ in range(2))
    assert scene.read_text().startswith(CELL)
    assert (first["name"], second["name"], first["support"]) == ("my_brick", "my_brick_2", "table")
    _, one, other = load_scene(scene).objects
    assert one.position[2] == other.position[2] == pytest.approx(0.1)
    assert (np.abs(np.subtract(one.position, other.position)) > SIZE)[:2].any()
    moments = 0.6 / 12 * (SIZE @ SIZE - SIZE**2)
    assert np.array(one.inertia)[[0, 3, 5]] == pytest.approx(moments, rel=0.01)
    part = trimesh.load(tmp_path / one.parts[0].mesh)
    assert part.extents == pytest.approx(SIZE, abs=1e-5) and abs(part.bounds[0, 2]) < 1e-6
    assert one.center_of_mass == pytest.approx((0, 0, SIZE[2] / 2), abs=1e-5)
    assert any("taken to be in mm" in note and "1.2 m" in note for note in first["notes"])
    assert (tmp_path / first["picture"]).read_bytes().startswith(b"\x89PNG")


def test_a_glb_stands_on_its_y_axis_and_an_obstacle_is_out_of_reach(tmp_path):
    found = imported(tmp_path, trimesh.creation.box([0.1, 0.4, 0.2]), "glb")
    assert found.parts[0].extents == pytest.approx([0.1, 0.2, 0.4], abs=1e-6)
    assert found.position[0] - 0.05 >= 1.0 and "mass" not in found.fields
    assert "--position 0 0 0" in found.notes[-1]


@pytest.mark.parametrize(("length", "up"), [(0.2, "z"), (0.2, "y"), (1.2, "z")])
def test_the_position_of_a_fixed_mesh_is_its_files_origin_at_any_size(tmp_path, length, up):
    fixture = trimesh.creation.box([0.05, length, 0.1]).apply_translation([0.5, 0.2, 0.125])
    wanted = fixture.bounds + np.array([0.1, 0, 0])
    if up == "y":
        fixture.apply_transform(trimesh.transformations.rotation_matrix(-np.pi / 2, (1, 0, 0)))
    fixture.export(tmp_path / "a.stl")
    scene = tmp_path / "cell.yaml"
    summary = add(tmp_path / "a.stl", "--to", scene, "--up", up, "--position", 0.1, 0, 0)
    (added,) = load_scene(scene).objects
    corners = np.concatenate(piece_points(added, tmp_path)) + added.position
    assert np.array([corners.min(axis=0), corners.max(axis=0)]) == pytest.approx(wanted, abs=0.005)
    assert np.array(summary["bounds"]) == pytest.approx(wanted, abs=1e-5)


def test_an_uneven_underside_is_cut_flat_and_an_object_on_the_base_is_noted(tmp_path):
    stone = trimesh.creation.icosphere(1).apply_scale([0.06, 0.05, 0.02])
    found = imported(tmp_path, stone, mass=0.1, position=np.zeros(3))
    assert -1e-3 < found.points[:, 2].min() < -1e-4
    assert found.parts[0].bounds[0, 2] == pytest.approx(0, abs=1e-9)
    assert "robot's base" in found.notes[-1]


def test_a_cup_stays_hollow(tmp_path):
    outline = [(0, 0), (0.04, 0), (0.04, 0.08), (0.034, 0.08), (0.034, 0.008), (0, 0.008)]
    found = imported(tmp_path, trimesh.creation.revolve(outline, sections=6), mass=0.1)
    inside, bottom = depths(found, np.array([[0, 0, 0.04], [0, 0, 0.003]]))
    assert inside > 0.015 and bottom < 0


def test_a_missing_underside_is_closed_and_an_open_top_is_not():
    for side, has_inside in ((-1, True), (1, False)):
        shell = trimesh.creation.box(SIZE)
        shell.update_faces(shell.face_normals[:, 2] != side)
        assert (solid.closed(shell) is not None) == has_inside


@pytest.mark.parametrize("as_cloud", [False, True])
def test_a_room_is_covered_and_not_filled(tmp_path, as_cloud):
    desk = trimesh.creation.box([1.2, 0.6, 0.05]).apply_translation([1.0, 1.1, -0.5])
    room = trimesh.util.concatenate([trimesh.creation.box([4.0, 3.4, 2.5]), desk])
    room.apply_transform(trimesh.transformations.rotation_matrix(0.4, (0, 0, 1)))
    room.apply_translation([9.0, 2.0, 0.0])
    rng = np.random.default_rng(0)
    surface = trimesh.sample.sample_surface(room, 30000, seed=1)[0]
    strays = rng.uniform(-0.5, 0.5, (10, 3)) + room.centroid
    cloud = trimesh.PointCloud(np.r_[surface + rng.normal(0, 0.003, surface.shape), strays])
    found = imported(tmp_path, cloud if as_cloud else room)
    assert depths(found, trimesh.transform_points(surface[::20], found.from_file)).max() < 0.04
    assert len(found.parts) < 40 and sum(part.volume for part in found.parts) < 4.0
    arm = rng.uniform([-0.65, -0.65, 0.1], [0.65, 0.65, 1.4], (500, 3))
    assert depths(found, arm).min() > 0
    assert (found.points.min(axis=0)[:2] < -1).all() and (found.points.max(axis=0) > 1).all()


def test_a_cloud_in_the_robots_frame_stays_where_it_is(tmp_path):
    wall = trimesh.PointCloud(np.random.default_rng(0).uniform(0, 1, (3000, 3)) * [0, 1, 1])
    for x, options in ((1.4, {}), (0.6, {"position": np.zeros(3)})):
        found = imported(tmp_path, wall.copy().apply_translation([x, 0, 0]), **options)
        assert depths(found, np.array([[x, 0.5, 0.5]]))[0] < 0 and not found.position.any()


@pytest.mark.parametrize(
    ("scale", "words", "message"),
    [
        (100, [], "ambiguous.*--unit"),
        (1, ["--mass", "600"], "mass in kg"),
        (1, ["--mass", "nan"], "--mass"),
        (1, ["--name", "table"], "taken"),
        (1, ["--name", "../x"], "letters"),
        (1, ["--up", "w"], "--up"),
    ],
)
def test_a_refusal_changes_nothing(tmp_path, scale, words, message):
    (scene := tmp_path / "cell.yaml").write_text(CELL)
    trimesh.creation.box(scale * SIZE).export(tmp_path / "a.obj")
    with pytest.raises(InputError, match=message):
        add(tmp_path / "a.obj", "--to", scene, *words)
    assert scene.read_text() == CELL and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    "text",
    [
        None,
        "# to do",
        "objects: []  # to do\n",
        "floor: -1 # to do\r\nobjects:\r\n- name: a\r\n  sphere: 1\r\n  position: [2, 0, 0]\r\n",
        "objects: [{name: a, sphere: 1, position: [2, 0, 0]}]  # to do",
        "objects:\n    -   name: a  # to do\n        sphere: 1\n        position: [2, 0, 0]\n",
    ],
)
def test_any_layout_of_a_scene_file_takes_an_object(tmp_path, text):
    scene = tmp_path / "cell.yaml"
    if text is not None:
        scene.write_bytes(text.encode())
    before = scene_editing.scene_or_empty(scene).objects
    fields = {"position": [1, 0, 1e-05], "parts": [{"box": [1, 1, 1]}]}
    scene_editing.save(scene, scene_editing.with_objects(scene, {"on": fields}))
    *kept, new = load_scene(scene).objects
    assert (tuple(kept), new.name, new.position[2]) == (before, "on", 1e-5)
    assert text is None or "# to do" in scene.read_text()
