import numpy as np
import pytest

from nextstate.core.ticks import Measurement, State, Timing
from nextstate.estimation.joints import JointEstimator
from nextstate.estimation.noise import RunningNoise, measure_noise
from nextstate.sim.motor import acting_weights

PERIOD = 0.01
TIME = PERIOD * np.arange(1500)[:, None]
POSITION, VELOCITY = 0.4 * np.sin(2 * TIME), 0.8 * np.cos(2 * TIME)


def noisy(position, velocity):
    rng = np.random.default_rng(0)
    return POSITION + rng.normal(0, position, TIME.shape), VELOCITY + rng.normal(
        0, velocity, TIME.shape
    )


def running(positions, velocities):
    sensors = RunningNoise(1, PERIOD)
    states = []
    for state in map(State, positions, velocities):
        sensors.read(state, True)
        states.append(sensors.corrected(state))
    return sensors.noise, np.array([state.velocity for state in states])


def test_noise_is_told_from_motion_online_and_offline():
    readings = noisy(2e-4, 0.03)
    for noise in (measure_noise([readings], PERIOD), running(*readings)[0]):
        assert noise.position == pytest.approx(2e-4, rel=0.2)
        assert noise.velocity == pytest.approx(0.03, rel=0.2)


def test_a_coarse_encoder_is_still_coarse_at_rest():
    counts = np.round(np.vstack([POSITION, POSITION[-1:].repeat(900, 0)]) / 0.0015) * 0.0015
    noise, _ = running(counts, 0 * counts)
    assert noise.position_step == pytest.approx(0.0015)
    assert noise.position > 0.0015 / 4 and noise.velocity > 0.02


def test_a_smooth_but_late_velocity_is_not_trusted_and_an_offset_is_removed():
    late = 0.8 * np.cos(2 * (TIME - 0.03))
    assert running(POSITION, late)[0].velocity > 0.02 > running(POSITION, VELOCITY)[0].velocity
    corrected = running(POSITION, VELOCITY + 0.05)[1]
    assert np.abs(corrected - VELOCITY)[-100:].max() < 0.002


def test_the_filter_weighs_each_sensor_by_its_noise():
    for position, velocity, gain in [(1e-5, 0.05, 20), (1e-3, 0.05, 1.8)]:
        estimator, errors = JointEstimator(1, PERIOD), []
        for tick, state in enumerate(map(State, *noisy(position, velocity))):
            estimator.observe(Measurement(tick, PERIOD * tick, state), Timing(), np.zeros(1))
            errors.append(estimator.state.velocity - VELOCITY[tick])
            estimator.expect(-1.6 * np.sin(2 * (TIME[tick] + PERIOD / 2)), 1.0)
        assert np.std(errors[200:]) < velocity / gain


@pytest.mark.parametrize("timing", [Timing(3), Timing(1, 0.02)])
def test_prediction_gives_the_state_that_motors_without_lateness_would_have(timing):
    commands = np.random.default_rng(1).normal(0, 5, 60)
    acting = np.convolve(commands, acting_weights(timing, PERIOD))[:60]

    def reached(accelerations):
        speeds = PERIOD * np.cumsum(accelerations)
        return PERIOD * (speeds - PERIOD / 2 * accelerations).sum(), speeds[-1]

    estimator = JointEstimator(1, PERIOD)
    for command in commands:
        estimator.expect(np.array([command]), 1.0)
    now = State(*(np.array([value]) for value in reached(acting)))
    predicted, (position, velocity) = estimator.predict(now, timing, np.zeros(1)), reached(commands)
    assert predicted.velocity == pytest.approx(velocity, abs=1e-6)
    assert predicted.position == pytest.approx(position, abs=1e-9 + 3 * timing.lag**2)
