"""What feedback on noisy sensors must not teach a fit, and what the closed-loop trial drops."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from nextstate.control.model_files import load_model, save_model
from nextstate.control.physics import PhysicsLayer
from nextstate.core.ticks import DIRECT, EpisodePlan, Layers
from nextstate.learning.excerpts import excerpts
from nextstate.learning.fit import fit_model
from nextstate.learning.scoring import rms, tracking_errors
from nextstate.learning.trial import try_model
from nextstate.logs.log import Segment
from nextstate.logs.segments import to_segments
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.suites.harm.robots import edited, with_joints

FAST = {"engine": "mujoco", "physics_step": 0.002}
NOISE = fx.SensorNoise(position=1e-4, velocity=0.03)


def record(robot, effects, layers, seeds=(1, 2), seconds=6.0):
    with closing(InProcessRig(robot, Gap(effects=effects))) as rig:
        return [rig.run_episode(EpisodePlan(seed, seconds, layers=layers)).log for seed in seeds]


def segments_of(robot, logs):
    return [segment for log in logs for segment in to_segments(log, robot)]


@pytest.mark.parametrize(
    ("effects", "lateness"),
    [
        ([NOISE], 0.0),
        ([fx.Quantisation(position=0.0015, velocity=0.08)], 0.0),
        ([NOISE, fx.MotorNoise(effort=0.3), fx.Lag(time_constant=0.016)], 0.016),
        ([NOISE, fx.Backlash(play=0.003), fx.Delay(seconds=0.014)], 0.014),
    ],
)
def test_feedback_on_noise_passes_neither_for_lag_nor_for_light_joints(iiwa, effects, lateness):
    robot = edited(iiwa, simulation=FAST)
    model = fit_model(robot, segments_of(robot, record(robot, effects, DIRECT)))
    assert model.timing.seconds(robot.period) == pytest.approx(lateness, abs=0.005)
    # The truth is zero. Twelve noisy seconds leave some rotors in doubt by a tenth of the inertia.
    rotors = PhysicsLayer(robot).rotor_inertia
    assert (model.values[rotors] > -0.1 * robot.inertia).all()
    assert (model.values[rotors] < 3 * np.sqrt(model.covariance.diagonal())[rotors]).all()


def test_a_servos_damping_is_told_from_its_delay(iiwa):
    gains = with_joints(iiwa, stiffness=[2000.0] * 7, damping=[120.0] * 7)
    robot = edited(gains, command={"kind": "position"}, simulation=FAST)
    logs = record(robot, [NOISE, fx.Delay(seconds=0.02)], Layers())
    model = fit_model(robot, segments_of(robot, logs))
    assert model.timing.seconds(robot.period) == pytest.approx(0.02, abs=0.005)


def test_the_trial_foresees_the_errors_and_a_dropped_layer_is_stored(iiwa, tmp_path):
    robot, effects = edited(iiwa, simulation=FAST), [NOISE, fx.Payload(mass=1.5)]
    *fitted, held_out = segments_of(robot, record(robot, effects, Layers(), (1, 2, 3), 4.0))
    model = fit_model(robot, fitted)
    trial = try_model(robot, model, [held_out], 0)
    [direct] = record(robot, effects, DIRECT, [0], 4.0)
    assert trial.errors["direct"] == pytest.approx(rms(tracking_errors(direct, 2.0)), rel=0.2)
    assert max(trial.errors["model"], trial.errors["no_model"]) < trial.errors["direct"] / 10
    assert trial.errors["model"] < 1.2 * trial.errors["no_model"]  # both are near the noise
    assert trial.layers == {"estimator", "physics", "observer"}
    save_model(replace(model, layers=trial.layers), robot, tmp_path / "model")
    assert load_model(tmp_path / "model", robot).layers == trial.layers


def test_a_long_log_is_cut_to_its_liveliest_pieces():
    time = 0.01 * np.arange(40_000)
    position = (np.sin(time) * (time % 40 < 4))[:, None]
    pieces = excerpts([Segment("long", time, position, position, position)], 2000)
    assert sum(len(piece.time) for piece in pieces) == 2000
    assert pieces[0].time[0] < 10 and pieces[-1].time[0] > 380
    assert sum(piece.position.any() for piece in pieces) >= 10
