"""What a floating robot meets that its simulator does not know of: an obstacle, or a load."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from nextstate.control.simulator.budget import CorrectionBudget
from nextstate.core.ticks import State
from nextstate.policy.prediction_skill import PredictionSkill
from nextstate.robot.robot import load_robot
from nextstate.sim.floating.balance import Balances
from nextstate.sim.floating.body_parameters import BodyParameters
from nextstate.sim.floating.identified import IdentifiedSimulator
from nextstate.sim.floating.terms import SECOND_MOMENT
from nextstate_benchmarks.playground_go1 import import_go1


def test_a_blocked_joint_is_not_predicted_to_swing_on():
    robot, rng = load_robot("hopper"), np.random.default_rng(0)
    skill, state, push = PredictionSkill(robot), robot.at_rest(), np.array([0.0, 0.5, 0.5])

    def tick(happens):
        """The change that the policy is shown, where the simulator always expects ``push``."""
        nonlocal state
        state = replace(state, velocity=state.velocity + happens + rng.normal(0, 0.005, 3))
        predicted = replace(state, velocity=state.velocity + push)
        return skill.weighted(state, predicted, 1.0, 1.0).velocity - state.velocity

    free = [tick(push) for _ in range(100)]
    blocked = [tick(push * [1, 0, 1]) for _ in range(3)]
    assert free[-1] == pytest.approx(push, abs=0.02)
    assert blocked == pytest.approx(np.tile([0.0, 0.0, 0.5], (3, 1)), abs=0.05)
    assert tick(push) == pytest.approx(push, abs=0.05)


def test_the_balance_knows_a_far_loads_rotational_inertia():
    robot, rng = load_robot("humanoid"), np.random.default_rng(0)
    parameters = BodyParameters(robot)
    load = {"payload_kg": 8.0, "payload_x": 0.3, "payload_y": -0.2, "payload_z": 0.4}
    values = np.array([load.get(name, 0.0) for name in parameters.names])
    base = replace(robot.at_rest().base, position=np.array([0, 0, 5.0]))
    start = State(
        (robot.lower + robot.upper) / 2, 0 * robot.home, replace(base, angular_velocity=np.ones(3))
    )
    torque = rng.uniform(-0.1, 0.1, len(robot.joints)) * robot.max_effort
    with closing(IdentifiedSimulator(robot)) as simulator:
        simulator.use(values, simulator.timing)
        balance = Balances(robot).over(start, simulator.follow(start, torque))
    coefficients = parameters.balance_coefficients(values)
    whole = np.linalg.norm(balance.errors(torque, coefficients))
    coefficients[SECOND_MOMENT] = 0.0
    assert whole < 0.2 * np.linalg.norm(balance.errors(torque, coefficients))


def test_servos_that_lack_a_fifth_of_their_torque_get_all_of_it(shared_data, tmp_path):
    robot = import_go1(shared_data, tmp_path / "robot")
    budget, torque = CorrectionBudget(robot), np.full(12, 4.0)
    correction = 0.25 * torque / robot.servo.gain
    for _ in range(50):
        added = budget.allowed(correction, 0 * torque, robot.home, robot.home, torque)
    assert added == pytest.approx(correction, rel=0.02)
