"""Reading camera_info and images, and the lens models."""

import numpy as np
import pytest
from PIL import Image
from vision_tools import CAMERA, CAMERA_INFO

from nextstate.core.errors import InputError
from nextstate.vision.camera import Camera, load_camera
from nextstate.vision.images import read_image

ECHOED = """header: {frame_id: camera}
height: 240
width: 320
distortion_model: plumb_bob
d: [-0.25, 8e-2, 0.0, 0.0, 0.0]
k: [290.0, 0.0, 163.0, 0.0, 292.0, 118.0, 0.0, 0.0, 1.0]
---
"""
OPENCV = "%YAML:1.0\n---\n" + CAMERA_INFO.replace(
    "camera_matrix:", "camera_matrix: !!opencv-matrix"
)


@pytest.mark.parametrize("text", [CAMERA_INFO, 2 * ECHOED, OPENCV], ids=["file", "echo", "opencv"])
def test_each_form_of_camera_info_gives_the_same_camera(tmp_path, text):
    (tmp_path / "camera.yaml").write_text(text)
    wanted = CAMERA.model_copy(update={"distortion": (-0.25, 0.08, 0, 0, 0)})
    assert load_camera(tmp_path / "camera.yaml") == wanted


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("290, 0, 163, 0, 292, 118, 0, 0, 1", "0, 0, 0, 0, 0, 0, 0, 0, 0", "not calibrated"),
        ("290, 0, 163, 0, 292, 118, 0, 0, 1", "290, 0, 0, 0, 292, 0, 163, 118, 1", "row by row"),
        ("118, 0, 0, 1", "118", "got 6 numbers"),
        ("image_width: 320", "", "image_width is missing"),
        ("plumb_bob", "double_sphere", "rational_polynomial"),
    ],
)
def test_a_wrong_calibration_is_named(tmp_path, old, new, message):
    (tmp_path / "camera.yaml").write_text(CAMERA_INFO.replace(old, new))
    with pytest.raises(InputError, match=message):
        load_camera(tmp_path / "camera.yaml")


@pytest.mark.parametrize(
    ("model", "coefficients", "by_opencv"),
    [
        ("plumb_bob", (-0.28, 0.09, 0.001, -0.002, -0.01), (525.3869, 104.4988)),
        (
            "rational_polynomial",
            (0.4, -0.3, 0.001, -0.002, 0.05, 0.7, -0.2, 0.03),
            (524.1727, 105.3113),
        ),
        ("equidistant", (-0.02, 0.04, -0.01, 0.003), (523.7603, 105.6335)),
    ],
)
def test_lenses_agree_with_opencv_and_can_be_inverted(model, coefficients, by_opencv):
    sizes = {"width": 640, "height": 480, "fx": 520, "fy": 522, "cx": 318.5, "cy": 243}
    camera = Camera(**sizes, distortion_model=model, distortion=coefficients)
    assert camera.project(np.array([0.3, -0.2, 0.7])) == pytest.approx(by_opencv, abs=1e-3)
    corners = np.array([[0.0, 0], [639, 479], [318.5, 243]])
    assert camera.project(camera.rays(corners)) == pytest.approx(corners, abs=1e-4)


def test_a_scaled_image_keeps_its_view_and_a_cropped_one_is_refused():
    corner = np.array([-0.5, 239.5])
    assert CAMERA.resized(640, 480).rays(np.array([-0.5, 479.5])) == pytest.approx(
        CAMERA.rays(corner)
    )
    with pytest.raises(InputError, match="calibrated for 320 x 240"):
        CAMERA.resized(320, 180)


def test_twelve_bit_grey_keeps_its_brightness_and_text_is_refused(tmp_path):
    Image.fromarray(np.array([[0, 2048, 4095]], np.uint16)).save(tmp_path / "grey.png")
    assert read_image(tmp_path / "grey.png")[0].tolist() == [[0] * 3, [128] * 3, [255] * 3]
    (tmp_path / "text.png").write_text("no image")
    with pytest.raises(InputError, match=r"text\.png: cannot be read"):
        read_image(tmp_path / "text.png")


def test_a_window_of_the_sensor_moves_the_principal_point(tmp_path):
    def with_roi(roi):
        (tmp_path / "camera.yaml").write_text(ECHOED.replace("---", f"roi: {roi}"))
        return load_camera(tmp_path / "camera.yaml")

    assert with_roi("{x_offset: 0, y_offset: 0, height: 0, width: 0}").matrix[0, 2] == 163
    window = with_roi("{x_offset: 80, y_offset: 60, height: 120, width: 160}")
    assert (window.width, window.height, window.fx, window.cx, window.cy) == (160, 120, 290, 83, 58)
