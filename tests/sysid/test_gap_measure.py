import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from gap_tools import make_arm, record, run, save_table

from nextstate.logs.log import Log
from nextstate.logs.reading import read_log
from nextstate.sim.gaps import effects as fx
from nextstate.sysid.gap import distances
from nextstate.sysid.gap.causes import find_causes
from nextstate.sysid.gap.returns import lemma_bound, return_gap
from nextstate.sysid.offline.holdout import excerpt_notes, fingerprint, split_logs
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.replay import Prediction
from nextstate.sysid.results.parameter_file import save_parameters


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    return make_arm(tmp_path_factory.mktemp("arm"))


def test_dtw_is_the_cheapest_of_all_alignments():
    first, second = np.random.default_rng(0).standard_normal((2, 7, 3))
    for a, b, found in zip(first.T, second.T, distances.dtw(first, second), strict=True):

        @cache
        def cheapest(i, j, a=a, b=b):
            earlier = [(i - x, j - y) for x, y in ((1, 0), (0, 1), (1, 1)) if i >= x and j >= y]
            return abs(a[i] - b[j]) + min((cheapest(*cell) for cell in earlier), default=0)

        assert found == pytest.approx(cheapest(6, 6) / 7)


def test_mmd_equals_its_definition():
    x, y = np.random.default_rng(0).standard_normal((2, 20, 2)) * [1, 5]
    a, b = x / x.std(0), (y + 1) / x.std(0)
    width = np.median([np.linalg.norm(a[i] - a[j]) for i in range(20) for j in range(i)])

    def mean(ps, qs):
        return np.mean([np.exp(-np.sum((p - q) ** 2) / (2 * width**2)) for p in ps for q in qs])

    assert distances.mmd(x, y + 1) ** 2 == pytest.approx(mean(a, a) + mean(b, b) - 2 * mean(a, b))
    assert distances.mmd(x, x[::-1]) < 1e-6


def test_each_distance_belongs_to_its_joint():
    position, velocity = np.random.default_rng(0).standard_normal((2, 6, 11, 2))
    drift = np.arange(11)[:, None] * [0, 0.01]
    drifted = Prediction(position + drift, velocity + np.array([0, 0.5]))
    found = distances.distances(Prediction(position, velocity), drifted)
    assert all(values[0] < 1e-6 < values[1] for values in found.values())
    exact = [found[metric][1] for metric in ("one_step", "multi_step", "wasserstein")]
    assert exact == pytest.approx([0.01, 0.1, 0.5])


@pytest.mark.parametrize(
    ("effects", "cause"),
    [
        ([], "none"),
        ([fx.Friction(dry=0.2)], "friction"),
        ([fx.MotorGain(gain=0.85)], "motor gain"),
        ([fx.Delay(seconds=0.02)], "delay"),
        ([fx.EncoderOffset(offset=[0.0, 0.08, 0.0])], "encoder zeros"),
        ([fx.Payload(mass=0.5), fx.MotorGain(gain=0.9), fx.Friction(dry=0.05)], "payload"),
    ],
)
def test_the_cause_is_named(arm, effects, cause):
    split = split_logs([record(arm, effects, 8.0)], arm, "effort")
    windows = split.fitted, split.held_out
    assert find_causes(arm, Parameters.described(arm), *windows)[0] == cause


def test_a_long_log_is_cut_down_and_nothing_held_out_is_fitted(arm):
    time = np.arange(0, 2000, 0.02)
    position = np.sin(time[:, None] * [1, 2, 3]) * (time[:, None] % 100 > 60)
    logs = [Log("long", arm.joints, time, position, command=position)]
    split = split_logs(logs, arm, "effort")
    seen, held = split.fitted_logs(logs)[0].time, split.held_out
    assert excerpt_notes(logs) and len(seen) * 0.02 < 300 and held.time.max() > 1300
    assert np.median(np.abs(held.position[:, 0, 0] - np.sin(held.time))) < 1e-3
    span = held.steps * held.step
    assert (np.searchsorted(seen, held.time) == np.searchsorted(seen, held.time + span)).all()
    assert np.abs(split.fitted.time[:, None] - held.time).min() > span - 1e-6


def test_the_lemma_bounds_a_gap_in_return(arm):
    assert lemma_bound(0.5, 3) == pytest.approx((0 + 0.5 + 0.75) / 3)
    described = Parameters.described(arm)
    found = return_gap(
        arm, described, replace(described, offset=np.full(3, 1e-3)), np.full(3, 0.05)
    )
    assert 0 < abs(found["gap"]) < found["bound"] < 0.5 < found["simulator"]


def test_the_command_finds_a_payload_with_no_settings(arm, tmp_path, capsys):
    table = save_table(record(arm, [fx.Payload(mass=0.5)], 8.0), tmp_path / "<b>.csv")
    out = tmp_path / "gap"
    status, text, _ = run(capsys, "gap", table, "--robot", arm.path, "--out", out, "--json")
    summary = json.loads(text)
    assert status == 0 and summary == json.loads((out / "summary.json").read_text())
    assert summary["likeliest_cause"] == "payload" and not summary["warnings"]
    assert float(summary["causes"][0]["fit"].split()[0]) == pytest.approx(0.5, rel=0.05)
    before, after = summary["overall"]["before"], summary["overall"]["after"]
    assert all(after[metric] < 0.1 * before[metric] for metric in distances.METRICS)
    page = (out / "report.html").read_text()
    assert page.count("data:image/png") == 4 and "&lt;b&gt;.csv" in page and "http:" not in page
    assert "already exists" in run(capsys, "gap", table, "--robot", arm.path, "--out", out)[2]


def test_an_identification_that_saw_the_log_is_pointed_out(tmp_path, capsys):
    robot = make_arm(tmp_path, ["0 1 0"], [1.0])
    table = save_table(record(robot, [fx.MotorGain(gain=0.7)], 5.0), tmp_path / "log.csv")
    weak = replace(Parameters.described(robot), gain=np.array([0.7]))
    save_parameters(weak, robot, tmp_path / "parameters.json", [fingerprint(read_log(table))])
    copy = table.rename(tmp_path / "copy.csv")
    save_table(record(robot, seconds=5.0, seed=2), table)
    status, _, error = run(capsys, "gap", table, "--robot", robot.path, "--identified", tmp_path)
    assert status == 0 and "fitted to this log" not in error
    arguments = "gap", copy, "--robot", robot.path, "--identified", tmp_path
    status, text, error = run(capsys, *arguments, "--policy", "tracker")
    assert status == 0 and "fitted to this log" in error and "simulation lemma" in text
    assert "Accepted: tracker" in run(capsys, *arguments, "--policy", "walker")[2]


def test_a_motion_too_short_to_identify_is_still_measured(tmp_path, capsys):
    robot = make_arm(tmp_path, ["0 1 0"], [1.0])
    time = 0.01 * np.arange(28_000)
    swing = np.sin(np.clip(time - 100, 0, 2) / 2)[:, None]  # 2 s of motion, and else at rest
    log = Log("short", robot.joints, time, swing, command=-1.5 * np.sin(swing))  # its weight
    table, out = save_table(log, tmp_path / "log.csv"), tmp_path / "gap"
    options = "--robot", robot.path, "--out", out, "--policy", "tracker"
    status, text, error = run(capsys, "gap", table, *options)
    assert status == 0 and "Nothing was identified" in error and "multi-step" in text
    summary = json.loads((out / "summary.json").read_text())
    assert list(summary["overall"]) == ["before"] and "return" not in summary
    assert "Nothing was identified" in (out / "report.html").read_text()


def test_a_robot_at_rest_is_refused(arm, tmp_path, capsys):
    still = np.zeros((500, 3))
    log = Log("still", arm.joints, 0.01 * np.arange(500), still, command=still + 1)
    arguments = save_table(log, tmp_path / "log.csv"), "--robot", arm.path, "--out", tmp_path / "o"
    status, _, error = run(capsys, "gap", *arguments)
    assert status == 2 and "too short a time" in error and not (tmp_path / "o").exists()


def test_identify_ranks_the_causes_and_puts_a_load_on_the_link_that_carries_it(
    arm, tmp_path, capsys
):
    table = save_table(record(arm, [fx.Payload(mass=1.0)], 8.0), tmp_path / "log.csv")
    text = run(capsys, "identify", table, "--robot", arm.path, "--out", tmp_path / "out", "--json")[
        1
    ]
    summary = json.loads(text)
    assert summary["causes"][0]["cause"] == "payload"
    added = [body["mass"] - body["described_mass"] for body in summary["bodies"]]
    assert added == pytest.approx([0, 0, 1.0], abs=0.1)
