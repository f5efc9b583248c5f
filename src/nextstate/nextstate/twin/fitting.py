"""The stages of a fit, and the choice of the terms that the data supports."""

from dataclasses import dataclass, replace
from xml.etree import ElementTree

import numpy as np

from nextstate.arrays import Array, Mask
from nextstate.robot import urdf
from nextstate.robot.robot import Robot
from nextstate.robot.urdf_inertia import Inertial
from nextstate.twin import inertias
from nextstate.twin.objective import Errors, Noise, PredictionErrors, TorqueErrors
from nextstate.twin.parameters import Parameters
from nextstate.twin.rigid_body import RigidBody
from nextstate.twin.solver import Fit, refine
from nextstate.twin.space import Space
from nextstate.twin.windows import Windows

# Terms that stay out unless the data shows them.
OPTIONAL = ("load_friction", "stribeck", "offset", "gain", "saturation", "lag", "delay", "backlash")
_SERVO_TERMS = {"effort": (), "velocity": ("damping",), "position": ("stiffness", "damping")}
_EVIDENCE = 3.5  # standard deviations from absent
_TORQUE_STEPS, _PREDICTION_STEPS = 6000, 4000  # the most that are used, which bounds the time
_LEAST_PREDICTIONS = 40  # windows, however long they are
_CLEAN_TORQUE = 0.08  # error over signal; errors in the accelerations bias a fit by its square


@dataclass(frozen=True)
class Evidence:
    """Both kinds of error on the same windows."""

    torque: TorqueErrors
    prediction: PredictionErrors
    torque_counts: bool = False  # whether torque errors do more than give a start

    @classmethod
    def of(
        cls, rigid: RigidBody, windows: Windows, start: Parameters, torque_counts: bool = False
    ) -> "Evidence":
        """From as many of the windows as are worth the time."""
        predicted = max(_PREDICTION_STEPS // windows.steps, _LEAST_PREDICTIONS)
        return cls(
            TorqueErrors(rigid, windows.at_most(_TORQUE_STEPS // windows.steps), start),
            PredictionErrors(rigid, windows.at_most(predicted)),
            torque_counts,
        )

    def judged_by(self, fit: Fit) -> "Evidence":
        """With torque errors counting if a first fit leaves only small ones."""
        deviation = Noise.of(self.torque, self.torque.values(fit.parameters)).deviation
        share = np.sum(deviation) / np.sum(self.torque.size)
        return replace(self, torque_counts=bool(share < _CLEAN_TORQUE))

    def refine(self, fit: Fit, rounds: int) -> Fit:
        """Lower the errors that count."""
        kinds: list[Errors] = [self.prediction, *[self.torque] * self.torque_counts]
        return refine(fit, kinds, rounds)

    def miss(self, parameters: Parameters) -> float:
        """One number for the errors of prediction, in which every moving joint counts alike."""
        size = self.prediction.size + 0.01 * self.prediction.size.max()
        return float(np.mean(np.abs(self.prediction.values(parameters)) / size))


def fit_torques(robot: Robot, start: Parameters, torque: TorqueErrors) -> Fit:
    """A first fit of the terms that every robot has, from the description."""
    space = Space(robot, start, torque.parts)
    free = space.mask("bodies", "rotor_inertia", "coulomb", "viscous", *_SERVO_TERMS[start.drive])
    # People often record a servo at several gains.
    free[space.places["log_stiffness"]][1:] = start.drive == "position"
    return refine(Fit(space, np.zeros(len(free)), free, start.vector()), [torque], rounds=10)


def fit_full(first: Fit, evidence: Evidence, measured: bool) -> Fit:
    """Every term that the data supports. ``measured`` says that the input is measured effort."""
    everything = evidence.refine(with_optional_terms(first, evidence.torque, measured), 10)
    return evidence.refine(without_unsupported_terms(everything, evidence.torque), 6)


def possible_terms(start: Parameters, measured: bool) -> list[str]:
    """A servo's own gains hold the motor's, and measured effort has already saturated."""
    impossible = {"gain": start.drive != "effort", "saturation": measured}
    return [term for term in OPTIONAL if not impossible.get(term)]


def with_optional_terms(fit: Fit, torque: TorqueErrors, measured: bool) -> Fit:
    """Free every term that this kind of log can show."""
    space = fit.space
    free = fit.free | space.mask(*possible_terms(space.start, measured), "stribeck_speed")
    coordinates = fit.coordinates.copy()
    # A limit that is never reached has no slope to follow.
    for index, high in enumerate(_asked(fit, torque, 0.97), space.places["saturation"].start):
        coordinates[index] = space.coordinate(index, 0.98 * high)
    return replace(fit, free=free, coordinates=coordinates)


def without_unsupported_terms(fit: Fit, torque: TorqueErrors) -> Fit:
    """Drop optional entries, the least certain first, until the rest all stand out."""
    space, free = fit.space, fit.free.copy()
    limits, per_log = space.mask("saturation"), space.mask("log_stiffness")
    absent = fit.held.copy()
    absent[limits] = _asked(fit, torque, 1.0)
    free[limits] &= (fit.values < absent)[limits]
    distance, covariance = fit.values - absent, fit.covariance()
    while True:
        scores = np.abs(distance) / np.sqrt(np.maximum(np.diag(covariance), 1e-300))
        scores[per_log] = scores[per_log & free].max(initial=0.0)  # they stay or go together
        scores[~(free & (space.mask(*OPTIONAL) | per_log))] = np.inf
        index = int(scores.argmin())
        if scores[index] >= _EVIDENCE:
            break
        free[index] = False
        # The others take up its part: condition their Gaussian on its absence.
        pull = covariance[:, index] / max(covariance[index, index], 1e-300)
        distance = distance - pull * distance[index]
        covariance = covariance - np.outer(pull, covariance[index])
    free[space.places["stribeck_speed"]] = free[space.places["stribeck"]]
    return replace(fit, free=free)


def fit_source(full: Fit, evidence: Evidence, measured: bool) -> Fit:
    """The best that a URDF holds together with a robot file's rotors and servo gains."""
    free = _plain_terms(full, measured)
    free[full.space.places["rotor_inertia"]][: len(full.space.start.bodies)] = True
    if np.array_equal(free, full.free):
        return full
    return _refit(replace(full, free=free), evidence)


def fit_urdf(robot: Robot, full: Fit, evidence: Evidence, measured: bool) -> Fit:
    """The best that a URDF holds alone. Its links start with their rotors' inertia added."""
    start, rotors = full.space.start, full.parameters.axes.T**2 @ full.parameters.rotor_inertia
    start = replace(
        start, bodies=start.bodies + _rings(robot, rotors), rotor_inertia=0 * start.rotor_inertia
    )
    space = Space(robot, start, evidence.torque.parts)
    return _refit(
        Fit(space, full.coordinates, _plain_terms(full, measured), start.vector()), evidence
    )


def _plain_terms(full: Fit, measured: bool) -> Mask:
    """The timing of measured effort is the log's, not the robot's, so it may stay."""
    space = full.space
    free = space.mask("bodies", *_SERVO_TERMS[space.start.drive])
    for term in ("coulomb", "viscous"):
        free[space.places[term]][: len(space.start.bodies)] = True
    return free | (full.free & space.mask("log_stiffness", *("delay", "lag") * measured))


def _refit(cut_down: Fit, evidence: Evidence) -> Fit:
    """A simpler model's terms have to stand in for those that it lacks."""
    starts = cut_down, refine(cut_down, [evidence.torque], 5)
    return evidence.refine(min(starts, key=lambda fit: evidence.miss(fit.parameters)), 8)


def _rings(robot: Robot, rotors: Array) -> Array:
    """Bodies (J, 10) without mass that have the rotors' inertia about the joints' axes."""
    joints = urdf.by_name(ElementTree.fromstring(robot.description.urdf), "joint")
    rings = []
    for name, rotor in zip(robot.joints, rotors, strict=True):
        axis = urdf.numbers(joints[name].find("axis"), "xyz", (1, 0, 0))
        turns = joints[name].get("type") != "prismatic"
        inertia = turns * rotor / 2 * (np.eye(3) + np.outer(axis, axis) / (axis @ axis))
        rings.append(inertias.from_inertial(Inertial(0.0, np.zeros(3), inertia)))
    return np.array(rings)


def _asked(fit: Fit, torque: TorqueErrors, quantile: float) -> Array:
    batch = fit.parameters.batch()
    asked = np.abs(np.concatenate([part.asked(batch)[..., 0] for part in torque.parts]))
    return np.asarray(np.maximum(np.quantile(asked, quantile, axis=0), 1e-9))
