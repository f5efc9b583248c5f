import json
import re
import subprocess
import sys

from nextstate.loop.ros_support import ros_unavailable_reason


def demo(*arguments):
    command = [sys.executable, "-m", "nextstate", "demo", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_short_demo_closes_the_gap(tmp_path):
    out = tmp_path / "my demo"
    done = demo("--quick", "--seed", 5, "--out", out, "--json")
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)
    assert summary == json.loads((out / "summary.json").read_text())
    assert summary["transport"] == ("in-process" if ros_unavailable_reason() else "ros")
    errors = summary["tracking_rms"]
    assert errors["nominal"] < errors["nextstate"] < errors["observer"] < errors["direct"] / 10
    assert errors["nextstate"] < errors["direct"] / 20
    assert 15 < summary["robot_seconds"] < 20
    assert len(list(out.glob("bags/*/*.mcap"))) == 4 and (out / "model" / "model.json").is_file()
    page = (out / "report.html").read_text()
    assert f"{1e3 * errors['nextstate']:.2f} mrad" in page and "<animate" in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))


def test_bad_arguments_get_a_message_and_leave_things_alone(tmp_path):
    (tmp_path / "bag.mcap").write_text("keep")
    for arguments, message in [
        (("--out", tmp_path), "already exists"),
        (("--out", tmp_path / "new", "--engine", "ode"), "Accepted: pybullet"),
    ]:
        done = demo(*arguments)
        assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["bag.mcap"]
