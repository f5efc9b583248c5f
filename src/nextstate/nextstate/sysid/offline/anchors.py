"""What the multi-step fit takes from ``train``'s fit, as its prior.

A slow torque that no term describes, such as a cable's, looks like inertia or friction to a
simulation. ``train``'s fit lets a filter absorb it, and so keeps those terms true.
"""

import numpy as np

from nextstate.control.model import Model
from nextstate.control.physics import PhysicsLayer
from nextstate.core.arrays import Array
from nextstate.robot.robot import Robot
from nextstate.sysid.offline.fitting import FitErrors
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.space import Anchors

_TIMING = 0.002  # s, a standard deviation
_UNEXPLAINED = 0.06  # of a joint's travel; the real pendulums and servo stay near 0.02
_MOVING = 0.1  # of the largest travel
_ALIKE = 0.25  # of a friction
_PRECISE = 0.1  # of a stiffness


def are_called_for(anchors: Anchors, evidence: FitErrors, found: Parameters) -> bool:
    """Whether a full fit misses some joints badly, and bears the anchors out on the others."""
    size = evidence.prediction.size
    moving, missed = size > _MOVING * size.max(), evidence.misses(found) > _UNEXPLAINED
    sound = moving & ~missed
    if not ((moving & missed).any() and sound.any()):
        return False
    late = anchors["delay"][0] + anchors["lag"][0] - found.delay - found.lag
    ours, theirs = found.coulomb / found.gain, anchors["coulomb"][0] / anchors["gain"][0]
    apart = np.abs(ours - theirs) / (np.maximum(ours, theirs) + 0.05 * evidence.torque.size)
    return bool(np.median(np.abs(late[sound])) < 3 * _TIMING and np.median(apart[sound]) < _ALIKE)


def are_overruled(evidence: FitErrors, free: Parameters, anchored: Parameters) -> bool:
    """Judged on the sound joints. On the others, wrong terms mimic the missing torque."""
    before, after = evidence.misses(free), evidence.misses(anchored)
    sound = before <= _UNEXPLAINED
    return bool(after[sound].mean() > 2 * before[sound].mean() + _UNEXPLAINED / 10)


def stiffness_anchor(robot: Robot, model: Model, found: Parameters) -> Anchors:
    """Only the masses set a servo's scale, and ``train``'s fit keeps them nearer the description.

    It is empty unless the model is precise, and roughly agrees with what a first fit has ``found``.
    """
    place = PhysicsLayer(robot).weakness
    share = np.maximum(1 + model.values[place], 1e-9)
    stiffness = robot.servo.stiffness / share
    spread = np.sqrt(np.abs(model.covariance.diagonal()[place])) / share
    apart = np.abs(np.log(np.outer(found.log_stiffness, found.stiffness) / stiffness))
    return {"stiffness": (stiffness, spread)} if max(spread.max(), apart.max()) < _PRECISE else {}


def anchors_of(robot: Robot, model: Model, start: Parameters, with_gain: bool = True) -> Anchors:
    """From a model of the same effort commands. Without a gain, torques are in their unit."""
    physics, values, one = PhysicsLayer(robot), model.values, np.ones(len(robot.joints))
    deviations = np.sqrt(np.abs(model.covariance.diagonal()))
    gain = 1 / (1 + values[physics.weakness])
    unit = one if with_gain else 1 / gain

    def term(described: Array, place: slice, scale: Array) -> tuple[Array, Array]:
        found = np.maximum(described + scale * values[place], 0.0)
        return unit * found, unit * scale * deviations[place]

    return {
        "delay": (np.array([model.timing.delay_time(robot.period)]), np.array([_TIMING])),
        "lag": (model.timing.lag * one, _TIMING * one),
        "gain": (gain, gain * deviations[physics.weakness]),
        "rotor_inertia": term(start.rotor_inertia, physics.rotor_inertia, one),
        "coulomb": term(start.coulomb, physics.dry_friction, gain),
        "viscous": term(start.viscous, physics.viscous_friction, gain),
    }
