import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

from nextstate.cli.commands.demo import demo
from nextstate.core.errors import InputError
from nextstate.demo.insertion import hole_shift
from nextstate.logs.log import Log
from nextstate.policy.learned.goals import Goal, is_inserted
from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.report import demo_peg
from nextstate.robot.robot import load_robot
from nextstate.sim.engine import Drive, make_engine


def goes_in(network, seed):
    robot = load_robot("peg")
    policy, engine = LearnedPolicy(robot, network), make_engine("mujoco", robot)
    objects = robot.object_poses + np.pad(hole_shift(seed), (0, 4))
    engine.place_objects(objects)
    for tick in range(900):
        if is_inserted(robot, (state := engine.read_state()).position, objects):
            return True
        engine.drive(Drive(policy.act(state, Goal(tick * robot.period, *np.zeros((2, 3))))))
    return False


@pytest.mark.parametrize("seed", [0, 1])
def test_the_shipped_policy_finds_a_hole_that_pressing_alone_misses(seed):
    assert goes_in(None, seed)
    assert not goes_in(lambda seen: [0.0, 0.0, -0.75], seed)


def test_the_headline_says_what_happened():
    jammed = {"inserted": False, "stopped": True, "sideways": 2e-4, "depth": 0.007}
    beside = {"inserted": False, "stopped": False, "sideways": 0.0083, "depth": 0.0}
    text = demo_peg.headline(
        {"attempts": {"direct": beside, "nextstate": jammed}, "robot_seconds": 56.2}
    )
    assert "ends 8.3 mm beside the hole" in text and "stopped by the monitor only 7 mm deep" in text


def test_an_unknown_task_is_refused():
    with pytest.raises(InputError, match="Accepted: track, peg"):
        demo(task="pegs")


def test_the_report_films_each_attempt_until_shortly_after_the_peg_is_in(tmp_path, monkeypatch):
    monkeypatch.setattr(demo_peg, "_AFTERWARDS", 0.05)
    robot, time = load_robot("peg"), np.arange(100) / 100
    log = Log("moving", robot.joints, time, robot.home + 0.1 * time[:, None])
    attempts = {
        "direct": {"inserted": False, "stopped": False, "sideways": 0.005, "depth": 0.0},
        "nextstate": {"inserted": True, "seconds": 0.06},
    }
    summary = {"attempts": attempts, "robot_seconds": 1, "seed": 0, "engine": "", "transport": ""}
    logs = dict.fromkeys(attempts, log)
    demo_peg.write_peg_report(tmp_path / "report.html", robot, summary, logs, robot.object_poses)
    films = re.findall(r'image/webp;base64,([^"]*)', (tmp_path / "report.html").read_text())
    assert [Image.open(io.BytesIO(base64.b64decode(each))).n_frames for each in films] == [3, 3]
