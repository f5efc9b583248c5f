"""The targets of ``bench identify`` on real robots' logs."""

import pytest

from nextstate.core.errors import InputError
from nextstate_benchmarks.suites import Request, identify
from nextstate_benchmarks.suites.identify import mujoco_sysid


@pytest.fixture
def bench(shared_data, monkeypatch):
    monkeypatch.setattr(mujoco_sysid, "is_installed", lambda: False)  # it takes minutes

    def figures(task):
        rows = identify.run(Request(quick=True, task=task, data=shared_data))["rows"]
        return {(row["method"], row["metric"], row["gap"]): row["value"] for row in rows}

    return figures


def pick(figures, method, metric):
    found = [value for key, value in figures.items() if key[0] == method and metric in key[1]]
    assert found
    return max(found)


def test_the_double_pendulums_urdf_halves_the_published_error(bench):
    figures = bench("double_pendulum")
    assert pick(figures, "identified_urdf", "angle") <= pick(figures, "published", "angle") / 2


def test_the_single_pendulum_is_physical_and_warned_about(bench):
    flags = [value for key, value in bench("single_pendulum").items() if key[1] != "joint_inertia"]
    assert flags == [1, 1, 1, 1]


def test_the_servo_beats_both_published_models(bench):
    figures = bench("xl330")
    published = min(pick(figures, f"published_{name}", "position") for name in ("m1", "m6"))
    assert pick(figures, "nextstate", "position") <= published


def test_a_task_without_its_data_says_what_it_needs():
    with pytest.raises(InputError, match="joint_logs/figaroh_staubli_tx40"):
        identify.run(Request(task="tx40"))
