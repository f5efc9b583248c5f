import numpy as np
import pytest
from scipy.signal import lsim

from nextstate.control.network import Coverage
from nextstate.control.physics import Motion, PhysicsLayer
from nextstate.core.ticks import State, Timing
from nextstate.robot.dynamics import Dynamics
from nextstate.sim.engine import Load
from nextstate.sim.loads import add_loads
from nextstate.sim.motor import acting_weights

RNG = np.random.default_rng(0)
MOTION = Motion(State(*RNG.uniform(-1, 1, (2, 7))), RNG.uniform(-5, 5, 7))
ARGUMENTS = (MOTION.state.position, MOTION.state.velocity, MOTION.acceleration)


def test_zero_parameters_give_the_source_effort(iiwa):
    physics = PhysicsLayer(iiwa)
    effort = physics.effort(physics.features(MOTION), np.zeros(len(physics.names)))
    np.testing.assert_allclose(effort, iiwa.dynamics.inverse(*ARGUMENTS))


def test_payload_and_weakness_match_a_description_that_has_them(iiwa):
    urdf = iiwa.description.simulation_urdf(iiwa.joints)
    loaded = add_loads(urdf, [Load("lbr_iiwa_link_7", 2.0, (0.0, 0.0, 0.1))])
    truth = Dynamics(loaded, iiwa.joints, iiwa.rotor_inertia).inverse(*ARGUMENTS) / 0.8
    physics = PhysicsLayer(iiwa)
    named = {"payload.m": 2.0, "payload.mz": 0.2, "payload.Ixx": 0.02, "payload.Iyy": 0.02}
    values = np.array([named.get(name, 0.0) for name in physics.names])
    values[physics.weakness] = 0.25
    np.testing.assert_allclose(physics.effort(physics.features(MOTION), values), truth, atol=1e-6)


def test_the_jacobian_matches_finite_differences(iiwa):
    physics = PhysicsLayer(iiwa)
    features, values = physics.features(MOTION), RNG.normal(0, 0.2, len(physics.names))
    columns = [
        (physics.effort(features, values + step) - physics.effort(features, values - step)) / 2e-6
        for step in 1e-6 * np.eye(len(values))
    ]
    np.testing.assert_allclose(physics.jacobian(features, values), np.transpose(columns), atol=1e-6)


@pytest.mark.parametrize("timing", [Timing(0, 0.004), Timing(2, 0.03)])
def test_motor_weights_match_a_continuous_simulation(timing):
    commands = np.r_[np.zeros(5), RNG.normal(size=20)]
    fine = np.repeat(np.r_[np.zeros(timing.delay), commands][: len(commands)], 200)
    _, motor, _ = lsim(([1], [timing.lag, 1]), fine, np.arange(len(fine)) * 5e-5, interp=False)
    ours = np.convolve(commands, acting_weights(timing, 0.01))[: len(commands)]
    np.testing.assert_allclose(ours, motor.reshape(-1, 200).mean(1), atol=0.01)


def test_familiarity_fades_away_from_the_data():
    states = RNG.uniform(-1, 1, (2000, 4))
    coverage = Coverage.of(states)
    assert coverage.familiarity(states).min() == 1
    outward = coverage.familiarity(np.outer(np.linspace(0, 8, 50), [1, 0, 0, 0]))
    assert outward[-1] == 0 and (np.diff(outward) <= 0).all() and np.diff(outward).min() > -0.2
