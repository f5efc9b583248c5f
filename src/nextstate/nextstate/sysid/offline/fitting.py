"""The first fit, and the refits for what each kind of file can hold."""

from dataclasses import dataclass, replace
from xml.etree import ElementTree

import numpy as np

from nextstate.core.arrays import Array, Mask
from nextstate.robot.description import urdf
from nextstate.robot.description.urdf_inertia import Inertial
from nextstate.robot.robot import Robot
from nextstate.sysid.offline import inertias
from nextstate.sysid.offline.objective import Errors, ErrorScale, PredictionErrors, TorqueErrors
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.replay import replay
from nextstate.sysid.offline.rigid_body import RigidBody
from nextstate.sysid.offline.solver import Fit, refine
from nextstate.sysid.offline.space import Anchors, Space
from nextstate.sysid.offline.windows import Windows

NOT_IN_MJCF = ("load_friction", "stribeck", "stribeck_speed", "backlash")
_TORQUE_STEPS, _PREDICTION_STEPS = 6000, 4000  # the most that are used, which bounds the time
_LEAST_PREDICTIONS = 40  # windows, however long they are
_REPETITIVE = 0.6  # share of the windows that are new
_MEASURED_SHARE = 0.8  # measured effort's noise never moved the robot, so it misleads a replay
# Far from the answer, errors look like heavy noise, and the prior would hold everything still.
_BOLD = 10.0  # times that the data counts then
_CLEAN_TORQUE = 0.08  # error over signal; errors in the accelerations bias a fit by its square


@dataclass(frozen=True)
class FitErrors:
    """Both kinds of error on the same windows."""

    torque: TorqueErrors
    prediction: PredictionErrors
    torque_share: float = 0.0  # of the objective; with none, torque errors only give a start
    imagined: PredictionErrors | None = None  # on motion that a fuller model predicts

    @classmethod
    def of(cls, rigid: RigidBody, windows: Windows, start: Parameters) -> "FitErrors":
        """From as many of the windows as are worth the time."""
        predicted = max(_PREDICTION_STEPS // windows.steps, _LEAST_PREDICTIONS)
        torque = TorqueErrors(rigid, windows.at_most(_TORQUE_STEPS // windows.steps), start)
        return cls(torque, PredictionErrors(rigid, windows.at_most(predicted), torque.chains))

    def judged_by(self, fit: Fit, measured: bool) -> "FitErrors":
        """With torque errors counting if a first fit leaves small ones on varied motion."""
        if fit.space.is_legged and fit.space.start.drive != "effort":
            return self  # a leg's friction is large beside its inertia, and spoils each reversal
        size = self.torque.size + 0.01 * self.torque.size.max() + 1e-12
        for torque in () if self._is_repetitive() else (self.torque.sharpened(), self.torque):
            deviation = ErrorScale.of(torque, torque.values(fit.parameters)).deviation
            if np.mean(deviation / size) < _CLEAN_TORQUE:
                return replace(
                    self, torque=torque, torque_share=_MEASURED_SHARE if measured else 0.5
                )
        return self

    def refine(self, fit: Fit, rounds: int) -> Fit:
        """Lower the errors that count."""
        kinds: dict[Errors, float] = {self.prediction: 1 - self.torque_share}
        if self.torque_share:
            kinds[self.torque] = self.torque_share
        if self.imagined:
            kinds = {kind: share / 2 for kind, share in {**kinds, self.imagined: 1.0}.items()}
        return refine(fit, kinds, rounds)

    def broadened(self, rigid: RigidBody, full: Fit) -> "FitErrors":
        """For a log that repeats one cycle: also what the full model does from other speeds.

        On a single cycle, a simple model's friction can mimic a delay, and is then wrong elsewhere.
        """
        windows = self.prediction.windows
        if full.space.start.drive != "effort" or not self._is_repetitive():
            return self
        factors = np.random.default_rng(0).uniform(-1, 1, windows.velocity[:, :1].shape)
        windows = replace(windows, velocity=factors * windows.velocity)
        delayed = self.refine(replace(full, free=full.free | full.space.mask("delay")), 3)
        motion = replay(rigid, delayed.parameters, windows)
        windows = replace(windows, position=motion.position, velocity=motion.velocity)
        return replace(self, imagined=PredictionErrors(rigid, windows, self.torque.chains))

    def clear_of_play(self, parameters: Parameters) -> "FitErrors":
        """Without what backlash spoils: within the play, the log hides how the motor moves."""
        loose, windows = parameters.backlash > 0, self.prediction.windows
        if not loose.any():
            return self
        speed = np.abs(windows.velocity[..., loose])
        clearance = np.min(speed[:, 0] / (speed.mean(axis=(0, 1)) + 1e-12), axis=1)
        clear = self.prediction.only(clearance >= np.median(clearance))
        return replace(self, prediction=clear, torque_share=0.0)

    def misses(self, parameters: Parameters) -> Array:
        """Each joint's mean error of prediction over how far it moves, shape (J,)."""
        size = self.prediction.size + 0.01 * self.prediction.size.max()
        return np.asarray(np.mean(np.abs(self.prediction.values(parameters)), axis=0) / size)

    def miss(self, parameters: Parameters) -> float:
        """The mean of ``misses``."""
        return float(self.misses(parameters).mean())

    def _is_repetitive(self) -> bool:
        return bool(np.mean(self.prediction.counted**2) < _REPETITIVE)


def fit_torques(
    robot: Robot, start: Parameters, torque: TorqueErrors, anchors: Anchors | None = None
) -> Fit:
    """A first fit of the terms that every robot has, from the description."""
    space = Space(robot, start, torque.parts, anchors)
    free = space.mask("rotor_inertia", "coulomb", "viscous", *space.motor_terms)
    free[space.places["bodies"]] = not space.is_legged  # a leg's can move so little, they come last
    # People often record a servo at several gains.
    free[space.places["log_stiffness"]][1:] = "stiffness" in space.motor_terms
    return refine(Fit(space, np.zeros(len(free)), free, start.vector()), {torque: _BOLD}, 12)


def fit_source(full: Fit, evidence: FitErrors, measured: bool) -> Fit:
    """The best that a URDF holds together with a robot file's rotors and servo gains."""
    free = _plain_terms(full, measured)
    free[full.space.places["rotor_inertia"]][: len(full.space.start.bodies)] = True
    if np.array_equal(free, full.free):
        return full
    return _refit(replace(full, free=free), evidence)


def fit_urdf(robot: Robot, full: Fit, evidence: FitErrors, measured: bool) -> Fit:
    """The best that a URDF holds alone. Its links start with their rotors' inertia added."""
    start, rotors = full.space.start, full.parameters.axes.T**2 @ full.parameters.rotor_inertia
    start = replace(
        start, bodies=start.bodies + _rings(robot, rotors), rotor_inertia=0 * start.rotor_inertia
    )
    space = Space(robot, start, evidence.torque.parts)
    coordinates, values = full.coordinates.copy(), full.values
    for index in np.flatnonzero((full.space.narrowing != 1) & space.mask("coulomb", "viscous")):
        coordinates[index] = space.coordinate(int(index), values[index])
    return _refit(Fit(space, coordinates, _plain_terms(full, measured), start.vector()), evidence)


def fit_mjcf(full: Fit, evidence: FitErrors) -> Parameters:
    """The full model, with plain friction refitted to stand in for the terms that MuJoCo lacks."""
    lacking = full.space.mask(*NOT_IN_MJCF)
    if not full.free[lacking].any():
        return full.parameters
    held = np.where(lacking, full.held, full.values)
    return _refit(
        replace(full, free=full.space.mask("coulomb", "viscous"), held=held), evidence
    ).parameters


def _plain_terms(full: Fit, measured: bool) -> Mask:
    """The timing of measured effort is the log's, not the robot's, so it may stay."""
    space = full.space
    free = space.mask("bodies", *(term for term in space.motor_terms if term != "gain"))
    for term in ("coulomb", "viscous"):
        free[space.places[term]][: len(space.start.bodies)] = True
    return free | (full.free & space.mask("log_stiffness", *("delay", "lag") * measured))


def _refit(cut_down: Fit, evidence: FitErrors) -> Fit:
    """A simpler model's terms have to stand in for those that it lacks."""
    if cut_down.space.is_legged:  # little was cut, since its links stay near the description
        return evidence.refine(cut_down, 1)
    starts = cut_down, refine(cut_down, {evidence.torque: _BOLD}, 5)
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
