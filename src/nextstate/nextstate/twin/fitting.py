"""The stages of a fit, and the choice of the terms that the data supports."""

from dataclasses import dataclass, replace

import numpy as np

from nextstate.arrays import Array, Mask
from nextstate.robot.robot import Robot
from nextstate.twin.objective import PredictionErrors, TorqueErrors
from nextstate.twin.parameters import Parameters
from nextstate.twin.rigid_body import RigidBody
from nextstate.twin.solver import Fit, refine
from nextstate.twin.space import Space
from nextstate.twin.windows import Windows

# Terms that stay out unless the data shows them.
OPTIONAL = (
    "load_friction",
    "stribeck",
    "offset",
    "gain",
    "saturation",
    "lag",
    "delay",
    "backlash",
    "log_stiffness",
)
_SERVO_TERMS = {"effort": (), "velocity": ("damping",), "position": ("stiffness", "damping")}
_EVIDENCE = 3.5  # standard deviations from absent
_TORQUE_STEPS, _PREDICTION_STEPS = 6000, 4000  # the most that are used, which bounds the time
_LEAST_PREDICTIONS = 40  # windows, however long they are


@dataclass(frozen=True)
class Evidence:
    """Both kinds of error on the same windows."""

    torque: TorqueErrors
    prediction: PredictionErrors

    @classmethod
    def of(cls, rigid: RigidBody, windows: Windows, start: Parameters) -> "Evidence":
        """From as many of the windows as are worth the time."""
        predicted = max(_PREDICTION_STEPS // windows.steps, _LEAST_PREDICTIONS)
        return cls(
            TorqueErrors(rigid, windows.at_most(_TORQUE_STEPS // windows.steps), start),
            PredictionErrors(rigid, windows.at_most(predicted)),
        )

    def refine(self, fit: Fit, rounds: int) -> Fit:
        """Lower the errors of prediction."""
        return refine(fit, [self.prediction], rounds)


def fit_full(robot: Robot, start: Parameters, evidence: Evidence) -> Fit:
    """Every term that the data supports."""
    torque = evidence.torque
    everything = evidence.refine(with_optional_terms(fit_torques(robot, start, torque), torque), 10)
    return evidence.refine(without_unsupported_terms(everything, torque), 6)


def fit_restricted(full: Fit, evidence: Evidence, rotors: bool, keep_timing: bool) -> Fit:
    """The best of a simpler model. Its terms have to stand in for those that it lacks."""
    cut_down = restricted(full, rotors, keep_timing)
    if np.array_equal(cut_down.free, full.free):
        return full
    starts = [cut_down, refine(cut_down, [evidence.torque], 5)]
    size = evidence.prediction.size + 1e-3 * evidence.prediction.size.max()
    errors = [np.mean(np.abs(evidence.prediction.values(s.parameters)) / size) for s in starts]
    return evidence.refine(starts[int(np.argmin(errors))], 8)


def fit_torques(robot: Robot, start: Parameters, torque: TorqueErrors) -> Fit:
    """A first fit of the terms that every robot has, from the description."""
    space = Space(robot, start, torque.parts)
    free = space.mask("bodies", "rotor_inertia", "coulomb", "viscous", *_SERVO_TERMS[start.drive])
    free |= _per_log(space)
    return refine(Fit(space, np.zeros(len(free)), free, start.vector()), [torque], rounds=10)


def with_optional_terms(fit: Fit, torque: TorqueErrors) -> Fit:
    """Free every term that this kind of robot can have."""
    space = fit.space
    free = fit.free | space.mask(*OPTIONAL[:-1], "stribeck_speed")
    if space.start.drive != "effort":
        free &= ~space.mask("gain")  # a servo's own gains hold it
    coordinates = fit.coordinates.copy()
    # A limit that is never reached has no slope to follow.
    for index, peak in enumerate(_peaks(fit, torque), space.places["saturation"].start):
        coordinates[index] = space.coordinate(index, 0.9 * peak)
    return replace(fit, free=free, coordinates=coordinates)


def without_unsupported_terms(fit: Fit, torque: TorqueErrors) -> Fit:
    """Drop optional entries, the least certain first, until the rest all stand out."""
    space, free = fit.space, fit.free.copy()
    absent = fit.held.copy()
    absent[space.places["saturation"]] = _peaks(fit, torque)
    distance, covariance = fit.values - absent, fit.covariance()
    limits = space.places["saturation"]
    distance[limits] = np.minimum(distance[limits], 0.0)
    while len(candidates := np.flatnonzero(free & space.mask(*OPTIONAL))):
        deviations = np.sqrt(np.maximum(np.diag(covariance)[candidates], 1e-300))
        scores = np.abs(distance[candidates]) / deviations
        if scores.min() >= _EVIDENCE:
            break
        index = candidates[scores.argmin()]
        free[index] = False
        if distance[index] or not space.mask("saturation")[index]:
            # The others take up its part: condition their Gaussian on its absence.
            pull = covariance[:, index] / deviations[scores.argmin()] ** 2
            distance = distance - pull * distance[index]
            covariance = covariance - np.outer(pull, covariance[index])
    free[space.places["stribeck_speed"]] = free[space.places["stribeck"]]
    return replace(fit, free=free)


def restricted(fit: Fit, rotors: bool, keep_timing: bool) -> Fit:
    """Only what a URDF holds, with a robot file's servo gains and, if asked, its rotors.

    ``keep_timing`` is for measured effort, whose delay is the log's and not the robot's.
    """
    space, held = fit.space, fit.held.copy()
    free = space.mask("bodies", "coulomb", "viscous", *_SERVO_TERMS[space.start.drive])
    free |= fit.free & space.mask("log_stiffness", *(("delay", "lag") if keep_timing else ()))
    free[space.places["rotor_inertia"]] = rotors
    held[space.mask("rotor_inertia")] = 0.0
    held[space.mask("gain")] = 1.0
    for term in ("rotor_inertia", "coulomb", "viscous"):
        free[space.places[term]][len(space.start.bodies) :] = False  # motors shared by joints
    return Fit(space, fit.coordinates, free, held)


def _per_log(space: Space) -> Mask:
    """People often record a servo at several gains."""
    free = space.mask("log_stiffness") & (space.start.drive == "position")
    free[space.places["log_stiffness"].start] = False
    return free


def _peaks(fit: Fit, torque: TorqueErrors) -> Array:
    batch = fit.parameters.batch()
    peaks = np.max([np.abs(part.asked(batch)).max(axis=(0, 2)) for part in torque.parts], axis=0)
    return np.asarray(np.maximum(peaks, 1e-9))
