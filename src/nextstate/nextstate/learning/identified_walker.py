"""A floating robot's identification, as the parameters of its model for control."""

import numpy as np

from nextstate.core.ticks import Timing
from nextstate.robot.robot import Robot
from nextstate.sim.floating.body_parameters import BodyParameters
from nextstate.sim.floating.terms import ROTOR, TERMS
from nextstate.sysid.offline.identification import Identification
from nextstate.sysid.online.floating_regression import FloatingEstimate, longest_delay

_LONGEST_LAG = 0.1  # s
_SIGNIFICANT = 2.0  # standard deviations; predicting through a delay that is not there adds noise


def estimate_of(robot: Robot, result: Identification) -> FloatingEstimate:
    """Control's simulator has one friction and one rotor for all joints, so it gets their means."""
    found, described, spread = result.full.parameters, result.full.space.start, result.deviations
    parameters, carrier = BodyParameters(robot), robot.scene.model.body(robot.payload_link)
    added = found.trunk - described.trunk if len(found.trunk) else np.zeros(10)
    moment = (added[1:4] - added[0] * carrier.ipos) * (carrier.id == robot.scene.base_body)
    viscous = found.viscous - robot.scene.model.dof_damping[robot.scene.dofs]
    joints = (
        (found.coulomb - described.coulomb) / robot.max_effort,
        viscous * robot.max_velocity / robot.max_effort,
        (found.rotor_inertia - described.rotor_inertia) / robot.inertia,
    )
    coefficients = np.zeros(TERMS)
    coefficients[: ROTOR + 1] = np.r_[added[0], moment, np.mean(joints, axis=1)]
    gain = found.gain
    if found.drive == "position":
        gain = gain * found.stiffness / described.stiffness
    shared = float(np.median(gain))
    values = parameters.values_of(coefficients, shared, gain / shared)
    deviations = parameters.deviations.copy()
    deviations[0] = np.median(spread.gain / found.gain) or deviations[0]
    if len(spread.trunk):
        deviations[parameters.names.index("payload_kg")] = spread.trunk[0]
    delay = found.delay[0] * (found.delay[0] > _SIGNIFICANT * spread.delay[0])
    ticks, fraction = divmod(min(abs(delay) / robot.period, longest_delay(robot.period)), 1.0)
    lag = min(float(found.lag.mean()), _LONGEST_LAG)
    return FloatingEstimate(values, Timing(int(ticks), lag, float(fraction)), deviations)
