"""A gantry that looks at a red ball, and a model that finds it by its colour."""

import numpy as np
import yaml

from nextstate.robot.robot import load_robot

INFO = {"width": 160, "height": 120, "k": [150, 0, 83.5, 0, 140, 55.0, 0, 0, 1]}
BALL = {"name": "ball", "sphere": 0.04, "position": [0.9, 0.05, 0.1], "colour": "red"}
FOUND = BALL | {"found_by": {"camera": "eye", "model": "find.py:red_ball"}}
EYE = {"name": "eye", "camera_info": "eye.yaml", "rate": 20}
FIXED = EYE | {"position": [1.2, 0.2, 0.3], "look_at": [0.88, 0.0, 0.1]}
ON_LINK = EYE | {"link": "z_link", "position": [0.1, 0, 0], "look_at": [0.4, 0.0, -0.1]}
FOLLOWER = {
    "kind": "python",
    "entry_point": "find.py:follow",
    "observations": [{"term": "object_pos", "params": {"object": "ball"}}],
    "action": {"tool": {"moves": ["y"], "relative_to": "base"}},
}
_CODE = """import numpy as np

def red_ball(image, camera):
    rows, cols = np.nonzero(image[..., 0] > 2.0 * image[..., 1] + 10)
    if len(rows) < 10:
        return None
    ray = camera.rays(np.array([cols.mean(), rows.mean()]))
    slope = np.sqrt(len(rows) * ray[2] ** 3 / (np.pi * camera.fx * camera.fy))
    return ray * 0.04 * np.hypot(1, 1 / slope)

def follow():
    return lambda seen: [seen[1]]
"""


def write_seeing(write_gantry, camera=FIXED, objects=(FOUND,), info=INFO, **changes):
    robot = write_gantry({"cameras": [camera], "objects": list(objects)}, **changes)
    (robot.path.parent / "eye.yaml").write_text(yaml.safe_dump(info))
    (robot.path.parent / "find.py").write_text(_CODE)
    return load_robot(robot.path)


def middle_of_red(image):
    red = np.clip(image[..., 0].astype(float) - image[..., 1], 0, 60)
    rows, cols = np.indices(red.shape)
    return np.array([(cols * red).sum(), (rows * red).sum()]) / red.sum()
