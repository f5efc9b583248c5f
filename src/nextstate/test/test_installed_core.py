"""For ``colcon test``: the installed command finds its libraries and its shipped files."""

import json
import subprocess

import nextstate


def test_the_installed_command_reads_a_bag_of_a_shipped_robot(tmp_path):
    log = nextstate.simulate(robot="iiwa", duration=2.0, record=tmp_path / "bag")
    command = ["nextstate", "inspect", "bag", "--robot", "iiwa", "--json"]
    report = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert report["timing"]["samples"] == len(log.time) and report["trainable"]
