"""The full model: every term that the data supports, and no other."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import special

from nextstate.core.arrays import Array
from nextstate.sysid.offline.fitting import FitErrors
from nextstate.sysid.offline.solver import Fit
from nextstate.sysid.offline.space import Space

OPTIONAL = ("load_friction", "stribeck", "offset", "gain", "lag", "delay", "backlash", "saturation")
# Only their ratios show, so dropping some would pin the others' scale by accident.
_TOGETHER = ("gain", "log_stiffness")
_EVIDENCE = 3.5  # standard deviations from absent
_DELAY_EVIDENCE = 2.0  # nearly every robot has some
_CLEARLY = 0.75  # of a joint's error, the most that a torque limit may leave
_LESS_DAMPED = 0.85  # of the robot file's damping, below which that is not believed


def fit_full(first: Fit, evidence: FitErrors, measured: bool) -> Fit:
    """``measured`` says that the input is measured effort."""
    found = _fit_and_prune(first, evidence, measured)
    found = with_less_damping(found, lambda fit: evidence.refine(fit, 4))
    limited = None if measured else _with_limits(found, evidence)
    return found if limited is None else _fit_and_prune(limited, evidence, measured)


def with_less_damping(fit: Fit, refined: Callable[[Fit], Fit]) -> Fit:
    """Viscous friction takes up more damping than a servo was given, but nothing takes up less."""
    space, found = fit.space, fit.parameters
    if found.drive != "position" or "gain" not in space.motor_terms or np.median(found.viscous):
        return fit
    viscous = space.mask("viscous")
    trial = replace(fit, free=fit.free & ~viscous, held=np.where(viscous, 0.0, fit.held))
    trial = refined(trial.with_free("damping"))
    return trial if np.median(trial.parameters.damping / found.damping) < _LESS_DAMPED else fit


def possible_terms(space: Space, measured: bool) -> list[str]:
    """A fitted servo's gains hold the motor's, and measured effort has already saturated."""
    in_servo = space.start.drive != "effort" and "gain" not in space.motor_terms
    impossible = {"gain": in_servo, "saturation": measured}
    return [term for term in OPTIONAL if not impossible.get(term)]


def with_optional_terms(fit: Fit, measured: bool) -> Fit:
    """Free every term that this kind of log can show, but for torque limits."""
    terms = set(possible_terms(fit.space, measured)) - {"saturation"}
    return with_free_lag(fit).with_free(*terms, "stribeck_speed")


def with_free_lag(fit: Fit) -> Fit:
    """Near zero, a lag acts just like a delay, and no slope would lead from one to the other."""
    coordinates = np.where(fit.space.mask("lag") & ~fit.free, 0.5, fit.coordinates)
    return replace(fit, coordinates=coordinates).with_free("lag")


def without_unsupported_terms(fit: Fit) -> Fit:
    """Drop optional entries, the least certain first, until the rest all stand out."""
    free, places = fit.free.copy(), fit.space.places
    distance, covariance = fit.values - fit.held, fit.covariance()
    groups = _candidates(fit)
    while groups:
        scores = np.array([_score(distance[g], covariance[np.ix_(g, g)]) for g, _ in groups])
        scores[scores >= [need for _, need in groups]] = np.inf
        if np.isinf(scores).all():
            break
        for index in groups.pop(int(scores.argmin()))[0]:
            free[index] = False
            # The others take up its part: condition their Gaussian on its absence.
            pull = covariance[:, index] / max(covariance[index, index], 1e-300)
            distance = distance - pull * distance[index]
            covariance = covariance - np.outer(pull, covariance[index])
    free[places["stribeck_speed"]] = free[places["stribeck"]]
    return replace(fit, free=free)


def _fit_and_prune(fit: Fit, evidence: FitErrors, measured: bool) -> Fit:
    everything = evidence.refine(with_optional_terms(fit, measured), 7)
    pruned = without_unsupported_terms(everything)
    if pruned.parameters.backlash.any():
        evidence = evidence.clear_of_play(pruned.parameters)
        pruned = without_unsupported_terms(evidence.refine(everything, 5))
    return evidence.refine(pruned.with_widened_families(), 4)


def _candidates(fit: Fit) -> list[tuple[NDArray[np.intp], float]]:
    """Entries that stay or go as one, with the evidence that they need."""
    groups = []
    # A trainer needs a range for a legged robot's gain and delay, also where none is found.
    kept = ("gain", "delay") if fit.space.is_legged else ()
    for term in [each for each in (*OPTIONAL[:-1], "log_stiffness") if each not in kept]:
        entries = np.flatnonzero(fit.free & fit.space.mask(term))
        need = _DELAY_EVIDENCE if term == "delay" else _EVIDENCE
        together = term in _TOGETHER or (term == "lag" and fit.space.is_legged)  # like drives
        each = [entries] if together else list(entries[:, None])
        groups += [(group, need) for group in each if len(group)]
    return groups


def _score(distance: Array, covariance: Array) -> float:
    """How unlikely a distance is by chance, as standard deviations of one normal variable."""
    chi_square = abs(distance @ np.linalg.pinv(covariance) @ distance)
    return float(-special.ndtri(special.chdtrc(len(distance), chi_square) / 2))


def _with_limits(fit: Fit, evidence: FitErrors) -> Fit | None:
    """A limit can reshape a smooth command into whatever is missing, so it has to help clearly."""
    space, batch = fit.space, fit.parameters.batch()
    asked = np.abs(np.concatenate([part.asked(batch)[..., 0] for part in evidence.torque.parts]))
    coordinates, limits = fit.coordinates.copy(), space.places["saturation"]
    # A limit that is never reached has no slope to follow.
    for index, high in enumerate(np.quantile(asked, 0.95, axis=0), limits.start):
        coordinates[index] = space.coordinate(index, 0.98 * high + 1e-9)
    free = fit.free | space.mask("saturation")
    trial = evidence.refine(replace(fit, free=free, coordinates=coordinates), 3)
    helps = evidence.misses(trial.parameters) < _CLEARLY * evidence.misses(fit.parameters)
    helps &= np.mean(asked > trial.parameters.saturation, axis=0) > 0.005
    helps &= space.felt[limits]
    free[limits] = helps
    return replace(trial, free=free) if helps.any() else None
