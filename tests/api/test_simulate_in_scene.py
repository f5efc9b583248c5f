"""What ``simulate`` says of a run among objects."""

import json

import pytest
from typer.testing import CliRunner

from nextstate.cli.app import build_app


def simulate(*words):
    words = ["simulate", "--robot", "iiwa", "--scene", "examples/table.yaml", *words]
    return CliRunner().invoke(build_app(), words, catch_exceptions=False).stdout


def test_a_push_reports_the_blocks_friction_and_where_it_ended():
    summary = json.loads(simulate("--trajectory", "examples/push.csv", "--json"))
    assert summary["stopped"] is None and summary["tracking_rms"] < 0.02
    force, friction = summary["tool_force"], 0.4 * 0.3 * 9.81
    assert force["peak"] > force["mean"] == pytest.approx(friction, rel=0.25)
    assert force["estimated_mean"] == pytest.approx(friction, rel=0.5)
    assert 1 < force["seconds"] < 4
    assert list(summary["objects"]) == ["block"]
    assert summary["objects"]["block"]["position"] == pytest.approx([0.6, 0.13, 0.23], abs=0.02)


def test_a_run_that_ends_before_the_push_says_so():
    text = simulate("--trajectory", "examples/push.csv", "--duration", "0.05")
    assert "the tool touched nothing" in text
    assert "'block' ended at [0.600, 0.000, 0.230] m, rpy [0.000, 0.000, 0.000] rad" in text
