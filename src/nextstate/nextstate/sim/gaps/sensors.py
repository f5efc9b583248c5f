"""What a simulated target's encoders, IMU and odometry report."""

import math

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Base, Imu, State
from nextstate.robot.rotations import into_body, rotation_matrix
from nextstate.sim.gaps.conditions import Conditions


def read_joints(state: State, now: Conditions, rng: np.random.Generator) -> State:
    """The encoders. A floating base is passed on as it is, as motion capture would."""
    if now.senses_exactly:
        return state
    noise = rng.standard_normal((2, len(state.position)))
    offsets, sizes = now.encoder_errors
    errors = offsets + sizes * noise
    position, velocity = state.position + errors[0], state.velocity + errors[1]
    position, velocity = (
        _quantised(position, now.position_step),
        _quantised(velocity, now.velocity_step),
    )
    return State(position, velocity, state.base)


def read_imu(base: Base, before: Base, now: Conditions, rng: np.random.Generator) -> Imu:
    """An IMU at the base's origin. Like real ones, it averages acceleration between readings."""
    gravity = now.settled_gravity
    acceleration = (base.velocity - before.velocity) / now.robot.period - gravity
    orientation, rate = base.orientation, base.angular_velocity
    acceleration = into_body(rotation_matrix(orientation), acceleration)
    if gravity[0] or gravity[1]:  # it knows which way is down, and nothing of the floor
        x, y, z = gravity.tolist()
        orientation = _product(np.array([-y, x, 0.0, math.hypot(x, y, z) - z]), orientation)
    if not now.has_exact_imu:
        turn, drift, shake = now.imu_offset + now.imu_noise[:, None] * rng.standard_normal((3, 3))
        orientation = _product(orientation, np.array([*(turn / 2).tolist(), 1.0]))
        rate, acceleration = rate + drift, acceleration + shake
    return Imu(orientation, rate, acceleration)


def _product(left: Array, right: Array) -> Array:
    """Of two quaternions, xyzw, scaled to unit length."""
    x, y, z, w = left.tolist()
    product = np.array([[w, -z, y, x], [z, w, -x, y], [-y, x, w, z], [-x, -y, -z, w]]).dot(right)
    return np.asarray(product / math.hypot(*product.tolist()))


def _quantised(values: Array, step: Array) -> Array:
    if not any(step.tolist()):
        return values
    return np.asarray(
        np.where(step > 0, np.round(values / np.maximum(step, 1e-300)) * step, values)
    )
