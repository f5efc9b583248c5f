"""The whole stack in a scene: a user's trajectory, a policy that watches, bags and films."""

from contextlib import closing

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from nextstate.cli.app import build_app
from nextstate.core.ticks import EpisodePlan
from nextstate.logs.reading import read_log
from nextstate.policy.motion.execution import RefusalError
from nextstate.policy.motion.path import Points
from nextstate.policy.motion.planning import TrajectoryPlanner
from nextstate.policy.tracking.workspace import workspace_of
from nextstate.report.figure import FREE_COLOUR
from nextstate.report.playback import Playback
from nextstate.report.viewer import Viewer
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.scene_effects import PoseSensor

ROD = {"cylinder": [0.01, 0.1], "position": [0, 0, 0.05]}
TOOL = {"link": "z_link", "position": [0, 0, -0.1], "parts": [ROD], "mass": 0.2}
TABLE = {"name": "table", "box": [0.8, 0.8, 0.1], "position": [0.5, 0, 0.0]}
BLOCK = {"name": "block", "box": [0.1] * 3, "position": [0.6, 0, 0.1], "mass": 0.3, "topic": "b"}


def problem(robot, end):
    try:
        TrajectoryPlanner(robot).checked(Points(np.array([0.0, 3.0]), np.array([[0, 0, 0], end])))
    except RefusalError as error:
        return str(error)
    return ""


def test_only_the_tool_may_press_and_only_on_what_it_is_to_touch(write_gantry):
    shelf = {"name": "shelf", "box": [0.1] * 3, "position": [0.5, 0.2, 0.5], "touch": True}
    robot = write_gantry({"tool": TOOL, "objects": [TABLE | {"touch": True}, BLOCK, shelf]})
    assert not problem(robot, [0, 0, -0.08])
    assert not problem(robot, [0.25, 0, 0])
    assert "scene_tool collides with table" in problem(robot, [0, 0, -0.12])
    assert "z_link collides with shelf" in problem(robot, [0, 0.15, 0])
    assert workspace_of(robot).amplitude[2] < 0.05  # generated motion touches nothing
    untouched = write_gantry({"tool": TOOL, "objects": [TABLE]})
    assert "scene_tool collides with table" in problem(untouched, [0, 0, -0.06])


def test_a_pushed_block_moves_in_the_bag_and_in_the_film(write_gantry, tmp_path):
    robot = write_gantry({"tool": TOOL, "objects": [TABLE, BLOCK]})
    (tmp_path / "push.csv").write_text(
        "time,x.position,y.position,z.position\n"
        + "".join(f"{t},{0.07 * (1 - np.cos(t * np.pi / 2))},0,0\n" for t in np.arange(41) / 20)
    )
    files = {"trajectory": "push.csv", "record": "bag", "video": "film.gif"}
    options = [f"--{option}={tmp_path / name}" for option, name in files.items()]
    result = CliRunner().invoke(build_app(), ["simulate", f"--robot={robot.path}", *options])
    assert result.exit_code == 0, result.output
    log = read_log(tmp_path / "bag", robot)
    block = log.objects["block"]
    assert block[0] == pytest.approx([0.6, 0, 0.1, 0, 0, 0, 1, 0])
    assert block[-1, 0] == pytest.approx(0.56 + log.position[-1, 0], abs=0.002)
    assert block[-1, 0] > 0.68
    with closing(Viewer(robot, 8080)) as viewer:
        viewer.show(Playback(viewer, log).at(60.0))
        assert viewer._objects[1].position == pytest.approx(block[-1, :3])
    places = []
    with Image.open(tmp_path / "film.gif") as film:
        for frame in (0, film.n_frames - 1):
            film.seek(frame)
            red, _, blue = np.moveaxis(np.array(film.convert("RGB"), dtype=float), 2, 0)
            is_block = (blue > 0.8 * red * FREE_COLOUR[2] / FREE_COLOUR[0]) & (blue > 80)
            places.append(np.nonzero(is_block)[1].mean())
    assert places[1] > places[0] + 10


@pytest.mark.parametrize(("term", "stops"), [("object_pos", True), ("constant", False)])
def test_a_policy_that_observes_a_stale_pose_is_stopped(write_gantry, tmp_path, term, stops):
    (tmp_path / "still.py").write_text("def make():\n    return lambda seen: [0.0] * 3\n")
    params = {"object": "block"} if stops else {"values": [0.0]}
    policy = {"kind": "python", "entry_point": f"{tmp_path}/still.py:make", "action": {"tool": {}}}
    policy["observations"] = [{"term": term, "params": params}]
    robot = write_gantry({"objects": [TABLE, BLOCK | {"max_age": 0.1}]}, policy=policy)
    with closing(InProcessRig(robot, Gap().plus(PoseSensor(delay=0.2, start=0.3)))) as rig:
        log = rig.run_episode(EpisodePlan(duration=0.5)).log
        assert ("the pose of 'block' is stale" in rig.monitor.reason) == stops
    assert log.in_control[5:30].all()
    assert log.in_control[30] != stops
