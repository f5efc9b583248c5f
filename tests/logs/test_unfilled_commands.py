import numpy as np
import pytest

from nextstate.logs.reading import read_log

TIME = np.arange(500) / 100
SWING = np.sin(3 * TIME)[:, None] * np.ones(7)
NOISE = np.random.default_rng(0).standard_normal(SWING.shape)


@pytest.mark.parametrize(
    ("settings", "position", "effort", "command", "dropped"),
    [
        ({}, SWING, 10 * SWING + NOISE, 0, True),
        ({"adds_gravity": True}, SWING, 10 * SWING, 0, True),
        ({"kind": "position"}, SWING, 10 * SWING, 0, True),
        ({"kind": "position"}, 0.01 * SWING, 10 * SWING, 0, False),  # pushed while it holds
        ({}, SWING, 10 * SWING, 0.1, False),
        ({}, SWING, 0 * SWING, 0, False),  # free swings, as three drivers log them
        ({}, SWING, 5 * NOISE, 0, False),
        ({}, SWING, 0.02 * SWING + 0.05, 0, False),
    ],
)
def test_zeros_are_commands_unless_the_motors_worked(
    tmp_path, arm, settings, position, effort, command, dropped
):
    robot, path = arm(**settings), tmp_path / "log.csv"
    names = [f"{j}.{signal}" for signal in ("position", "effort", "command") for j in robot.joints]
    table = np.column_stack([TIME, position, effort, command * SWING])
    np.savetxt(path, table, delimiter=",", header=",".join(["time", *names]), comments="")
    log = read_log(path, robot)
    assert (log.command is None) == dropped
    assert any("every command is zero" in note for note in log.notes) == dropped
