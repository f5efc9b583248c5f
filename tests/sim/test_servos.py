"""Position and velocity servos of any gain, on every engine."""

from contextlib import closing

import numpy as np
import pytest
from engine_rigs import ARM_INERTIA, TABLE, rig, skip_unless_installed

from nextstate.core.errors import InputError
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap, load_gap
from nextstate.sim.gaps.target import Target

G = 9.81
STIFF = fx.Servo(stiffness=20_000, damping=2_000)
on_fixed_bases = pytest.mark.parametrize("name", ["pybullet", "mujoco", "gazebo"])


def follow(name, robot, effects, commands):
    """Positions and velocities after each tick, shape (N, 2, J), and the last reading."""
    skip_unless_installed(name)
    with closing(Target(make_engine(name, robot), Gap(effects=effects))) as target:
        states = []
        for command in commands:
            target.step(np.array(command, dtype=float))
            states.append([target.true_state().position, target.true_state().velocity])
        return np.array(states), target.measure()


@pytest.mark.parametrize("name", ["pybullet", "mujoco"])
@pytest.mark.parametrize("floats", [False, True])
def test_a_weight_sags_by_the_real_stiffness(name, floats, tmp_path):
    robot = rig(tmp_path, TABLE, floats, "position")
    given = fx.Servo(stiffness={"lift": 500}, damping={"lift": 30})
    scaled = fx.Servo(stiffness_scale=2, damping_scale=2)
    states, _ = follow(name, robot, [given, scaled], [[0, 0]] * 40)
    assert states[-1, 0, 1] == pytest.approx(-G / 1000, rel=0.02)


@on_fixed_bases
def test_a_stiff_servo_closes_at_its_own_pace_against_a_load_and_friction(name, tmp_path):
    robot = rig(tmp_path, TABLE, False, "position")
    effects = [STIFF, fx.Payload(link="weight", mass=1.0), fx.Friction(dry=[2.0, 0])]
    states, _ = follow(name, robot, effects, [[0.1, 0]] * 20)
    end = np.array([0.1 - 2.0 / 20_000, -2 * G / 20_000])
    assert states[-1, 0] == pytest.approx(end * -np.expm1(-2.0), rel=0.01)
    assert (np.diff(states[:, 1, 0]) < 0).all()  # no chatter


@on_fixed_bases
def test_a_stiff_servo_saturates_and_then_settles(name, tmp_path):
    robot = rig(tmp_path, TABLE, False, "position", turn={"max_effort": 2.0})
    states, _ = follow(name, robot, [STIFF, fx.MotorGain(gain=0.5)], [[0.5, 0]] * 70)
    assert states[1, 1, 0] == pytest.approx(0.02 * 1.0 / ARM_INERTIA, rel=0.01)
    assert states[-1, :, 0] == pytest.approx([0.5, 0], abs=0.01)


@on_fixed_bases
def test_a_stiff_servo_rests_on_one_flank_of_its_play(name, tmp_path):
    robot = rig(tmp_path, TABLE, False, "position")
    effects = [fx.Servo(stiffness=20_000, damping=500), fx.Backlash(play=0.02)]
    states, read = follow(name, robot, effects, [[0, 0]] * 30)
    assert read.position[1] == pytest.approx(-G / 20_000, rel=0.02)
    assert states[-1, :, 1] == pytest.approx([-G / 20_000 - 0.01, 0], abs=1e-4)


@on_fixed_bases
def test_a_stiff_velocity_servo_keeps_its_speed(name, tmp_path):
    robot = rig(tmp_path, TABLE, False, "velocity")
    states, _ = follow(name, robot, [fx.Servo(damping=2_000)], [[1.0, 0]] * 5)
    assert states[-1, 1] == pytest.approx([1.0, -G / 2_000], rel=0.01)


@pytest.mark.parametrize(
    ("kind", "words"), [("effort", "positions or velocities"), ("velocity", "has none")]
)
def test_gains_that_a_robot_lacks_are_refused(kind, words, tmp_path):
    (tmp_path / "gap.yaml").write_text("effects: [{kind: servo, stiffness: 100}]")
    with pytest.raises(InputError, match=words):
        load_gap(tmp_path / "gap.yaml", rig(tmp_path, TABLE, False, kind))
