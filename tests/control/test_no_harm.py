"""With ordinary sensors, wrong servo gains or a wrong model, direct is the worst that happens."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from nextstate.control.model import Model
from nextstate.control.physics import PhysicsLayer
from nextstate.core.ticks import ADAPT, DIRECT, Cycle, EpisodePlan, Layers, Outcome, Timing
from nextstate.learning.scoring import rms, tracking_errors
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.suites.harm.robots import edited, with_joints

FAST = {"engine": "mujoco", "physics_step": 0.002}
NOISE = fx.SensorNoise(position=1e-4, velocity=5e-3)


@pytest.fixture(scope="module")
def arm(iiwa):
    return edited(iiwa, simulation=FAST)


def servo_arm(iiwa, stiffness, damping):
    gains = with_joints(iiwa, stiffness=[stiffness] * 7, damping=[damping] * 7)
    return edited(gains, command={"kind": "position"}, simulation=FAST)


def run(robot, effects, layers, model=None, **plan):
    """The log, and each tick's word on the adaptation."""
    with closing(InProcessRig(robot, Gap(effects=effects))) as rig:
        rig.use_model(model)
        said, propose = [], rig.controller.propose
        rig.controller.propose = lambda d: (propose(d), said.append(rig.controller.status()))[0]
        episode = rig.run_episode(EpisodePlan(6, 4.0, layers=layers, **plan))
    assert episode.outcome is Outcome.COMPLETED
    return episode.log, [status["adaptation"] for status in said]


def error(log):
    return rms(tracking_errors(log, 2.0))


def jitter(log):
    return rms(np.diff(log.command[200:-2], 2, axis=0))


def standing(robot):
    still = ((0.0,) * len(robot.joints),)
    return Cycle(1.0, tuple(robot.home), still, still)


def frozen(robot, **changes):
    """A model that is sure of itself, so that identification does not mend it."""
    blank = Model.untrained(robot)
    return replace(blank, id="frozen", covariance=1e-12 * blank.covariance, **changes)


@pytest.mark.parametrize(
    "effects",
    [
        [fx.SensorNoise(velocity=0.04)],
        [fx.Quantisation(position=0.0015, velocity=0.08)],
        [NOISE, fx.Backlash(play=0.004), fx.Stiction(effort=0.2), fx.Delay(seconds=0.01)],
    ],
)
def test_poor_sensors_and_gears_cost_neither_accuracy_nor_smoothness(arm, effects):
    direct, ours = (run(arm, effects, layers)[0] for layers in (DIRECT, Layers()))
    assert error(ours) < error(direct)
    assert jitter(ours) < 1.5 * jitter(direct)


def test_a_standing_arm_does_not_hunt_between_counts(arm):
    effects = [fx.Quantisation(position=0.0015, velocity=0.08), fx.Stiction(effort=0.3)]
    log, _ = run(arm, effects, Layers(), cycle=standing(arm))
    assert np.ptp(log.position[200:], axis=0).max() < 0.0016


@pytest.mark.parametrize(("guess", "real"), [(20.0, 8000.0), (50_000.0, 1500.0)])
def test_a_servo_gain_that_is_guessed_wrong_scales_nothing(iiwa, guess, real):
    robot = servo_arm(iiwa, guess, guess / 10)
    effects = [NOISE, fx.Servo(stiffness=real, damping=real / 25), fx.Delay(seconds=0.02)]
    direct, ours = (run(robot, effects, layers)[0] for layers in (DIRECT, Layers()))
    np.testing.assert_allclose(direct.command[1:-3], direct.reference[2:-2], atol=1e-5)
    assert error(ours) < error(direct) / 5


def test_no_command_leaves_the_range_further_than_the_policys(iiwa):
    upper = iiwa.upper.tolist()
    upper[3] = float(iiwa.home[3]) + 0.02  # holding the elbow up takes a lead of more than that
    robot = with_joints(servo_arm(iiwa, 300.0, 40.0), upper=upper)
    robot = edited(robot, safety={"braking_time": 0.0})
    with closing(InProcessRig(robot, Gap())) as rig:
        steps = list(rig.steps(EpisodePlan(0, 2.5, cycle=standing(robot))))
    proposed = np.array([step.proposed for step in steps])
    assert (proposed <= robot.upper).all() and (proposed == robot.upper).any()


def test_a_model_that_makes_the_arm_oscillate_is_backed_off_within_a_second(arm):
    values = Model.untrained(arm).values
    values[PhysicsLayer(arm).rotor_inertia] = [0, 0, 0, 0, 0, 0, 0.5]
    effects, wrong = [NOISE, fx.Delay(seconds=0.02)], frozen(arm, values=values)
    log, said = run(arm, effects, Layers(), wrong)
    assert any(each.startswith("backing off") for each in said[:100])
    assert np.abs(log.velocity).max() < 3.0
    with closing(InProcessRig(arm, Gap(effects=effects))) as rig:
        rig.use_model(wrong)
        unguarded = rig.run_episode(EpisodePlan(6, 4.0, layers=Layers(backoff=False)))
    assert unguarded.outcome is Outcome.INTERRUPTED


def test_a_model_that_only_tracks_worse_is_backed_off_too(arm):
    wrong = frozen(arm, timing=Timing(8), layers=frozenset({"estimator"}))
    _, said = run(arm, [NOISE], Layers(), wrong)
    assert any(each.startswith("backing off to 0 %: the corrections track worse") for each in said)


@pytest.mark.parametrize("by_position", [False, True])
def test_shadow_and_a_model_without_layers_send_what_direct_does(iiwa, arm, by_position):
    robot = servo_arm(iiwa, 2000.0, 100.0) if by_position else arm
    effects = [NOISE, fx.Payload(mass=1.0), fx.Delay(seconds=0.01)]
    off, said_off = run(robot, effects, ADAPT["off"])
    shadow, said = run(robot, effects, ADAPT["shadow"])
    empty, said_empty = run(robot, effects, Layers(), frozen(robot, layers=frozenset()))
    np.testing.assert_array_equal(shadow.command, off.command)
    np.testing.assert_array_equal(empty.command, off.command)
    assert said_off[-1] == "off" and "no layer" in said_empty[-1]
    assert float(said[-1].split()[6]) > (0.005 if by_position else 1.0)


def test_rotors_that_the_file_lacks_are_found_with_no_model(arm):
    effects = [NOISE, fx.RotorInertia(inertia=[1.5, 1.5, 0.8, 0.8, 0.3, 0.12, 0.12])]
    direct, ours = (run(arm, effects, layers)[0] for layers in (DIRECT, Layers()))
    assert error(ours) < error(direct) / 3


def test_damping_on_a_light_joint_does_not_make_the_prediction_diverge(iiwa):
    robot = edited(with_joints(iiwa, rotor_inertia=[0.0005] * 7), simulation=FAST, rate=50.0)
    with closing(InProcessRig(robot, Gap(effects=[NOISE, fx.Delay(seconds=0.02)]))) as rig:
        assert robot.dynamics.damping[6] * robot.period > 2 * robot.inertia[6]
        predicted, desire = [], rig.planner.desire
        rig.planner.desire = lambda m: (d := desire(m), predicted.append(d.start.velocity))[0]
        rig.run_episode(EpisodePlan(6, 3.0))
    assert len(predicted) >= 150 and np.abs(predicted).max() < 3.0
