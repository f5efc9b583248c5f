import json
import warnings

import numpy as np
from gap_tools import make_arm, record, run

from nextstate.learning.from_identification import write_inverse_model
from nextstate.logs.log import Log
from nextstate.report import page
from nextstate_benchmarks.suites.identify.common import pendulum_urdf, robot_of


def test_identify_says_what_it_fitted_and_why(tmp_path, capsys):
    robot, table, out = make_arm(tmp_path, ["0 1 0"], [1.0]), tmp_path / "log.csv", tmp_path / "out"
    log = record(robot, seconds=4.0)
    columns = np.column_stack([log.time, log.position, log.command, 0 * log.command])
    header = "time,j1.position,j1.effort,j1.command"
    np.savetxt(table, columns, delimiter=",", header=header, comments="")
    status, text, error = run(capsys, "identify", table, "--robot", robot.path, "--out", out)
    assert status == 0 and "s of measured effort" in text
    summary, report = json.loads((out / "summary.json").read_text()), out / "report.html"
    for place in (error, summary["notes"][0], report.read_text()):
        assert "log.csv: every command is zero" in place
    assert summary["held_out"]["position_rms"]["full"][0] < 0.005
    assert "does not simulate Stribeck" in report.read_text()


def test_a_servos_measured_effort_makes_no_model(tmp_path):
    servo = robot_of(pendulum_urdf(1.0, 0.2), "position")
    time = np.arange(500) / 100
    log = Log("made", ("joint",), time, np.sin(time)[:, None], effort=np.cos(time)[:, None])
    model, told = write_inverse_model(servo, [log], tmp_path, print)
    assert model is None and "position commands" in told["why_no_model"]
    assert not any(tmp_path.iterdir())


def test_letters_that_the_font_lacks_raise_no_warning():
    figure = page.new_figure(2, 1)
    figure.add_subplot().set_title("肩関節 कंधा")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert page.data_uri(figure).startswith("data:image/png")
