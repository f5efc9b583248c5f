"""How the harm benchmark draws, runs, judges and resumes its cases."""

from dataclasses import replace

import numpy as np
import pytest

from nextstate.core.errors import InputError
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.suites import harm
from nextstate_benchmarks.suites.harm import runs, summary
from nextstate_benchmarks.suites.harm.cases import robot_name
from nextstate_benchmarks.suites.harm.results import Result, RunFigures, Score, append_result

SHORT = harm.Lengths(moving=1.5, standing=0.5, logs=6.0)


def arm(error, jitter=1.0, stops=(), lateness=None):
    return Score(RunFigures(1, list(stops), error, jitter), RunFigures(1, [], 0.0, 1.0), lateness)


def walker(falls):
    return Score(RunFigures(4, ["it fell"] * falls, None, 1.0), RunFigures(1, [], None, 1.0))


def result(number=0, is_walker=False, **scores):
    name = robot_name("report", number, None)
    return Result("report", number, name, 100.0, is_walker, 0.5, ["delay"], 0.04, 0.1, scores)


def figures(*results):
    rows = harm.summarise("report", results)
    return {(row["gap"], row["method"], row["metric"]): row["value"] for row in rows}


def test_a_case_repeats_and_the_sets_share_no_gap_or_seed():
    report, development = (
        [harm.draw_case(name, number, None) for number in range(12)] for name in harm.TASKS
    )
    assert harm.draw_case("report", 3, None).gap == report[3].gap
    assert len({case.gap.to_yaml() for case in report + development}) == 24
    assert len({case.seed(i) for case in report + development for i in range(100)}) == 2400
    assert {case.name for case in report} - {case.name for case in development} == {
        "a1_leg/effort",
        "a1_leg/position",
    }
    for case in report:
        now = case.gap.conditions(case.robot, 0.0)
        assert now.velocity_noise.all() and now.position_step.all()
    assert "ur5e" in harm.notes("development", None)[0]


def test_with_the_data_every_robot_is_drawn_and_can_hold_its_load(shared_data):
    names = {robot_name("report", number, shared_data) for number in range(25)}
    assert len(names) == 2 * 9 + 3 and not harm.notes("report", shared_data)
    for number in range(40):
        if not harm.is_walker("report", number, shared_data):
            robot = (case := harm.draw_case("report", number, shared_data)).robot
            now = case.gap.conditions(robot, 0.0)
            weight = [0, 0, 9.81 * sum(load.mass for load in now.loads)]
            held = weight @ robot.dynamics.jacobian(robot.home, robot.payload_link)
            held += robot.dynamics.gravity(robot.home)
            assert (np.abs(held) < now.motor_gain * robot.max_effort).all()


def test_error_is_judged_on_the_true_state_and_jitter_on_the_command():
    case = harm.draw_case("development", 0, None)

    def standing(*effects):
        changed = replace(case, gap=Gap(effects=list(effects)))
        lengths = replace(SHORT, moving=0.3, standing=2.0)
        return harm.run_case(changed, ["direct"], lengths).scores["direct"].standing

    assert standing(fx.EncoderOffset(offset=0.002)).error > 0.001
    quiet, noisy = (standing(fx.SensorNoise(velocity=size)).jitter for size in (0.002, 0.004))
    assert noisy == pytest.approx(2 * quiet, rel=0.1)


def test_a_stop_is_counted_and_a_refusal_fails_the_case(monkeypatch):
    def refuse(*_):
        raise InputError("the log is wrong")

    monkeypatch.setattr(runs, "train_from_logs", refuse)
    monkeypatch.setattr(runs, "record_logs", lambda *_: [])
    case = replace(harm.draw_case("development", 0, None), gap=Gap().plus(fx.MotorGain(gain=0.0)))
    found = harm.run_case(case, ["direct", "model"], replace(SHORT, moving=3.0))
    assert len(found.scores["direct"].moving.stops) == 1
    assert found.scores["direct"].moving.jitter is None
    assert summary.misses(found) == ["model harms", "model jitters", "timing"]
    assert "refused: the log is wrong" in harm.line(found)


def test_a_model_is_trained_and_its_timing_is_read(without_network):
    case = harm.draw_case("development", 2, None)
    case = replace(case, gap=Gap().plus(fx.Delay(seconds=0.02), fx.Payload(mass=1.0)))
    found = harm.run_case(case, ["direct", "model"], SHORT)
    assert found.scores["model"].lateness == pytest.approx(found.lateness, abs=0.01)
    assert found.scores["model"].moving.error < 0.5 * found.scores["direct"].moving.error


@pytest.mark.parametrize(
    ("ours", "broken"),
    [
        (arm(0.0111, jitter=1.59), []),
        (arm(0.0113), ["no_model harms"]),
        (arm(0.001, jitter=1.61), ["no_model jitters"]),
        (arm(0.001, jitter=None, stops=["why"]), ["no_model harms", "no_model jitters"]),
    ],
)
def test_an_arm_is_held_to_directs_error_jitter_and_stops(ours, broken):
    assert summary.misses(result(direct=arm(0.01), no_model=ours)) == broken


def test_the_rows_count_each_group_of_cases():
    rows = figures(
        result(direct=arm(0.1), model=arm(0.01, lateness=0.047)),
        result(direct=arm(0.1), model=arm(0.025, lateness=0.049)),
        result(direct=arm(0.1), model=arm(0.001, stops=["why"], lateness=0.04)),
        result(direct=arm(0.01), model=arm(0.0001, lateness=0.04)),
        result(is_walker=True, direct=walker(3), model=walker(1)),
        result(is_walker=True, direct=walker(1), model=walker(2)),
        result(is_walker=True, direct=walker(0), model=walker(4)),
        result(is_walker=True, direct=walker(4), model=Score(refusal="no")),
    )
    assert rows["all", "model", "harmed_cases"] == 3
    assert rows["all", "model", "timing_within_share"] == 3 / 8
    assert rows["costly_arms", "model", "median_improvement"] == pytest.approx(4)
    assert rows["falling_walkers", "model", "falls"] == 1 + 5
    assert rows["falling_walkers", "model", "direct_falls"] == 7


def test_a_run_resumes_from_a_file_that_was_cut_off(tmp_path, monkeypatch):
    file, asked = tmp_path / "harm.jsonl", []

    def run_case(case, methods):
        asked.append((case.number, *methods))
        return result(case.number, **dict.fromkeys(methods, arm(0.02)))

    monkeypatch.setattr(harm, "run_case", run_case)
    append_result(file, result(0, direct=arm(0.01), model=arm(0.01)))
    append_result(file, result(1, model=arm(0.01)))
    file.write_text(file.read_text() + file.read_text()[:60])
    done = list(harm.run_cases("report", range(3), None, ["direct", "model"], file))
    assert asked == [(1, "direct"), (2, "direct", "model")]
    assert done[1].scores == {"direct": arm(0.02), "model": arm(0.01)}
    assert list(harm.read_results(file, "report").values()) == done
    assert not harm.read_results(file, "development")


def test_another_file_is_refused_and_left_as_it_is(tmp_path):
    (file := tmp_path / "notes.txt").write_text("my notes\n")
    with pytest.raises(InputError, match="line 1"):
        list(harm.run_cases("report", [0], None, file=file))
    assert file.read_text() == "my notes\n"
