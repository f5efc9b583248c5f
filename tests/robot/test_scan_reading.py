"""Meshes and clouds are read in metres, whatever wrote them."""

import numpy as np
import pytest
import trimesh
from PIL import Image

from nextstate.core.errors import InputError
from nextstate.robot.scans.reading import read_scan

SIZE = np.array([0.12, 0.08, 0.05])


def box(scale=1.0):
    return trimesh.creation.box(SIZE).apply_translation([3.0, 0, 0]).apply_scale(scale)


@pytest.mark.parametrize("kind", ["obj", "ply", "STL", "glb"])
@pytest.mark.parametrize(("scale", "unit"), [(1, "m"), (1000, "mm")])
def test_the_size_tells_metres_from_millimetres(tmp_path, kind, scale, unit):
    box(scale).export(tmp_path / f"a.{kind}")
    scan = read_scan(tmp_path / f"a.{kind}")
    assert (scan.unit, scan.up) == (unit, "y" if kind == "glb" else "z")
    assert scan.surface.extents == pytest.approx(SIZE, abs=1e-5)
    assert scan.points.mean(axis=0)[0] == pytest.approx(3.0)
    assert scan.surface.is_watertight


def test_a_size_that_could_be_in_several_units_asks_for_one(tmp_path):
    box(100).export(tmp_path / "a.stl")
    with pytest.raises(InputError, match=r"ambiguous.*--unit"):
        read_scan(tmp_path / "a.stl", may_be_room=True)
    assert read_scan(tmp_path / "a.stl", "cm").surface.extents == pytest.approx(SIZE, abs=1e-5)


def test_a_texture_is_kept_and_a_missing_one_is_no_colour(tmp_path):
    mesh = box()
    red = Image.new("RGB", (8, 8), (200, 0, 0))
    mesh.visual = trimesh.visual.TextureVisuals(np.full((8, 2), 0.5), image=red)
    mesh.export(tmp_path / "a.obj")
    (piece,) = read_scan(tmp_path / "a.obj").pieces
    assert piece.visual.to_color().vertex_colors[0, :3].tolist() == [200, 0, 0]
    (tmp_path / "material.mtl").unlink()
    assert not read_scan(tmp_path / "a.obj").has_colours


def test_a_cloud_loses_its_empty_returns(tmp_path):
    points = np.r_[box().sample(500), np.full((5, 3), np.nan)]
    header = "ply\nformat ascii 1.0\nelement vertex 505\n"
    header += "".join(f"property float {axis}\n" for axis in "xyz") + "end_header"
    np.savetxt(tmp_path / "a.ply", points, header=header, comments="")
    scan = read_scan(tmp_path / "a.ply")
    assert not scan.pieces and scan.points.shape == (500, 3)


@pytest.mark.parametrize("kind", ["obj", "ply", "stl", "glb", "step"])
@pytest.mark.parametrize("content", [b"", b"no mesh\n", bytes(range(256))])
def test_what_is_no_mesh_is_refused(tmp_path, kind, content):
    (tmp_path / f"a.{kind}").write_bytes(content)
    with pytest.raises(InputError, match=f"a.{kind}"):
        read_scan(tmp_path / f"a.{kind}")
