from contextlib import closing

import numpy as np
import pytest

from nextstate.core.errors import InputError
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap, demo_gap, load_gap
from nextstate.sim.gaps.target import Target


def wrist_speeds(robot, *effects):
    """The last joint's velocity after each tick of a 1 N m step on top of holding still."""
    with closing(Target(make_engine("pybullet", robot), Gap(effects=list(effects)))) as target:
        hold = robot.dynamics.gravity(robot.home)
        target.step(hold)
        speeds = []
        for _ in range(4):
            target.step(hold + np.eye(7)[6])
            speeds.append(target.true_state().velocity[6])
    return np.array(speeds)


def test_delay_shifts_the_response(iiwa):
    late = wrist_speeds(iiwa, fx.Delay(seconds=0.02))
    np.testing.assert_allclose(late, [0, 0, *wrist_speeds(iiwa)[:2]], atol=1e-6)


def test_lag_is_first_order(iiwa):
    first_tick = 1 - 2 * (1 - np.exp(-0.5))
    lagging = wrist_speeds(iiwa, fx.Lag(time_constant=0.02))
    assert lagging[0] / wrist_speeds(iiwa)[0] == pytest.approx(first_tick, rel=0.03)


def test_an_effect_can_start_in_mid_episode(iiwa):
    weak = wrist_speeds(iiwa, fx.MotorGain(gain={"lbr_iiwa_joint_7": 0.5}, start=0.03))
    gained, normally = np.diff(weak, prepend=0), np.diff(wrist_speeds(iiwa), prepend=0)
    np.testing.assert_allclose(gained / normally, [1, 1, 0.5, 0.5], atol=0.1)


def test_a_cable_pulls_only_when_taut(iiwa):
    def cable(slack):
        return fx.Cable(radius={"lbr_iiwa_joint_7": 0.05}, stiffness=1000, slack=slack)

    np.testing.assert_array_equal(wrist_speeds(iiwa, cable(0.01)), wrist_speeds(iiwa))
    assert wrist_speeds(iiwa, cable(-0.04))[-1] < 0  # 2 N m against 1


def test_brakes_hold_until_the_first_command_and_then_the_last_is_held(iiwa):
    with closing(Target(make_engine("pybullet", iiwa), Gap())) as target:
        target.step(None)
        np.testing.assert_array_equal(target.measure().position, iiwa.home)
        target.step(iiwa.dynamics.gravity(iiwa.home) + np.eye(7)[6])
        speed = target.measure().velocity[6]
        target.step(None)
        assert target.measure().velocity[6] > 1.9 * speed > 0


def test_the_demo_gap_stays_in_its_ranges_and_survives_a_file(iiwa, tmp_path):
    masses = set()
    for seed in range(20):
        now = demo_gap(iiwa, seed).conditions(iiwa, 0.0)
        assert 1.5 <= now.loads[0].mass <= 2.5 and now.delay == 0.01
        assert ((now.motor_gain >= 0.8) & (now.motor_gain <= 0.9)).all()
        masses.add(now.loads[0].mass)
    assert len(masses) == 20
    (tmp_path / "gap.yaml").write_text(demo_gap(iiwa, 3).to_yaml())
    assert load_gap(tmp_path / "gap.yaml", iiwa) == demo_gap(iiwa, 3)


@pytest.mark.parametrize(
    ("effect", "message"),
    [
        ("{kind: paylod, mass: 1}", r"effects\[0\].*'payload'"),
        ("{kind: payload, mass: -1}", r"effects\[0\].*mass.*greater than 0"),
        ("{kind: payload, mass: yes}", r"effects\[0\].*mass: got a yes or no"),
        ("{kind: payload, mass: 1, start: 5, end: 2}", r"effects\[0\].*end .* after start"),
        ("{kind: payload, mass: 1, link: hand}", r"effects\[0\].link.*lbr_iiwa_link_7"),
        ("{kind: tilt, start: 2}", r"effects\[0\]: changes nothing. Give one of: roll, pitch"),
        ("{kind: backlash, play: -0.1}", r"effects\[0\].play: got -0.1. Accepted: zero or more"),
        ("{kind: stiction, effort: some}", r"effects\[0\].*effort: .*one number, a list"),
        ("{kind: stiction, effort: {lbr_iiwa_joint_1: yes}}", r"effects\[0\].*effort: .*a list"),
        ("{kind: ground_friction, scale: 0.5}", r"effects\[0\].kind.*needs .* floating base"),
        ("{kind: motor_gain, gain: [1, 1]}", r"effects\[0\].gain: got 2 values"),
        ("{kind: friction, dry: {elbow: 1}}", r"effects\[0\].dry: no joint 'elbow'"),
    ],
)
def test_a_wrong_gap_file_names_the_field(iiwa, tmp_path, effect, message):
    (tmp_path / "gap.yaml").write_text(f"effects: [{effect}]")
    with pytest.raises(InputError, match=f"gap.yaml: {message}"):
        load_gap(tmp_path / "gap.yaml", iiwa)
