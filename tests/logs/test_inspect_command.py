import json

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from nextstate.cli.commands.inspect import register

TIME = np.arange(500) / 100
WAVE = np.sin(1.3 * TIME)


def run(*arguments):
    app = typer.Typer()
    register(app)
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


@pytest.fixture
def inspect(tmp_path):
    def of_columns(time=TIME, **signals):
        signals = {"position": WAVE, "command": WAVE[::-1]} | signals
        header = ",".join(["time", *(f"a.{name}" for name in signals)])
        table = np.column_stack([time, *signals.values()])
        np.savetxt(tmp_path / "log.csv", table, delimiter=",", header=header)
        return json.loads(run(tmp_path / "log.csv", "--json"))

    return of_columns


def test_a_sound_log_has_no_problems(inspect):
    found = inspect(velocity=1.3 * np.cos(1.3 * TIME))
    assert (found["messages"], found["problems"], found["trainable"]) == (500, [], True)
    assert found["timing"]["rate"] == pytest.approx(100)
    assert found["usable_seconds"] == pytest.approx(4.99)


@pytest.mark.parametrize(
    ("columns", "problem"),
    [
        ({"time": TIME + 0.3 * (TIME > 2)}, "gaps between samples: 1, the longest 0.31 s"),
        ({"time": TIME - 0.5 * (TIME > 2)}, "steps backward in time: 1"),
        ({"time": np.append(0, TIME[:-1])}, "repeat the stamp"),
        ({"command": np.where(TIME == 1, np.inf, WAVE[::-1])}, "NaN or infinite command"),
        ({"command": np.clip(3 * np.cos(TIME), -2, 2)}, "saturation"),
        ({"position": (3 * TIME) % (2 * np.pi)}, "wrapped angles"),
        ({"position": WAVE + (TIME > 2)}, "jumps in position"),
        ({"velocity": np.degrees(np.cos(1.3 * TIME))}, "disagree in unit or sign"),
        ({"velocity": -np.cos(1.3 * TIME)}, "disagree in unit or sign"),
    ],
)
def test_each_fault_is_reported_alone(inspect, columns, problem):
    (found,) = inspect(**columns)["problems"]
    assert problem in found


@pytest.mark.parametrize(
    ("columns", "reason"),
    [
        ({"position": 0 * WAVE}, "no joint moves"),
        ({"command": 0 * WAVE}, "all zero"),
        ({"command": np.nan * WAVE}, "lacks commands"),
        ({"position": np.nan * WAVE}, "no positions"),
        ({"time": TIME / 10}, "1 s is the least"),
        ({"time": TIME[:1], "position": WAVE[:1], "command": WAVE[:1]}, "1 samples"),
    ],
)
def test_a_log_that_cannot_train_says_why(inspect, columns, reason):
    found = inspect(**columns)
    assert not found["trainable"]
    assert reason in found["verdict"]


def test_a_bag_is_judged_against_the_robot_and_the_recorders_clock(foreign_bag, iiwa):
    bag = foreign_bag()
    for at, angle in zip(TIME[:200], WAVE[:200], strict=True):
        degrees = np.full(7, np.degrees(angle) / 10)
        bag.joint_state("/joint_states", 9 + 1.1 * at, iiwa.joints, degrees, stamp=at)
    bag.array("/forward_effort_controller/commands", 1.0, iiwa.max_effort)
    found = json.loads(run(bag.write(), "--robot", "iiwa", "--json"))
    assert found["timing"]["clock_drift"] == pytest.approx(0.2, abs=0.01)
    assert [text.split()[0] for text in found["problems"]] == ["clock", "saturation:", "positions"]


def test_a_bag_without_joint_states_is_still_counted(foreign_bag):
    bag = foreign_bag()
    bag.array("/chatter", 1.0, [1.0])
    found = json.loads(run(bag.write(), "--json"))
    assert (found["messages"], found["trainable"]) == (1, False)
    assert "'/chatter'" in found["verdict"]


def test_names_stay_text(foreign_bag):
    bag = foreign_bag()
    bag.joint_state("/joint_states", 1.0, ["[red]a\x1b[2J"], [1.0])
    shown = run(bag.write())
    assert r"[red]a\x1b[2J" in shown
    assert "\x1b" not in shown
