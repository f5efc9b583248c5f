"""From the log as it is read to the hypothesis that explains it best, one mistake at a time."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from nextstate.core.arrays import Array
from nextstate.robot.robot import Robot
from nextstate.sysid.audit.bodies import TILT, level_axes
from nextstate.sysid.audit.explanation import Explainer, Explanation
from nextstate.sysid.audit.hypothesis import Hypothesis, neighbours

_MOST_MISTAKES = 5
_MOST_TURNS = 6
_FINALISTS = 5
_MOST_SUSPECTS = 7  # joints that are tried one by one and in pairs, which bounds the time
# Torque constants in this range could as well be weak motors, or links lighter than described.
_LIKE_A_GAIN = 0.1, 2.2


def without_mistakes(explain: Explainer) -> Explanation:
    """The log as it is read, from a mount that may be slightly tilted."""
    fits = _settling(explain, explain(Hypothesis.as_read(explain.samples)))
    return min((fit for fit in fits if not fit.mistakes), key=Explanation.cost)


def best_explanation(robot: Robot, explain: Explainer) -> Explanation:
    """A greedy search, which ends when no further mistake pays for itself."""
    best = explain(Hypothesis.as_read(explain.samples))
    for _ in range(_MOST_MISTAKES):
        now = best.hypothesis
        suspects = np.argsort(-best.error / best.spread - best.impossible)[:_MOST_SUSPECTS]
        tried = [*neighbours(now, robot, explain.samples, suspects.tolist())]
        tried.append(replace(now, commands=_matching_commands(explain, now)))
        found = [each for each in map(explain, tried) if _is_distinct(each)]
        if not robot.has_contacts:
            found.append(min(_mountings(explain, now), key=Explanation.cost))
        found = sorted(dict.fromkeys(found), key=Explanation.cost)
        better = found[0]
        if better.mistakes > best.mistakes and better.cost() < best.cost():
            best = explain.thoroughly(now, better)
            finalists = [explain.thoroughly(each.hypothesis, better) for each in found[:_FINALISTS]]
            better = min([best, *filter(_is_distinct, finalists)], key=Explanation.cost)
        if not better.cost() < best.cost() - 1.0:
            break
        if not better.mistakes:
            return better
        best = better
    return best


def typical_gain(explanation: Explanation) -> float:
    """Command for each unit of torque, over the joints that show it."""
    solution = explanation.solution
    weights = 1 / (solution.gain_deviation**2 + 0.1**2)
    return float(np.exp(np.average(np.log(solution.gain), weights=weights)))


def _is_distinct(explanation: Explanation) -> bool:
    lowest, highest = _LIKE_A_GAIN
    return not (explanation.hypothesis.amperes and lowest < 1 / typical_gain(explanation) < highest)


def _mountings(explain: Explainer, now: Hypothesis) -> Iterator[Explanation]:
    """From this mounting and the best two square ones, follow the tilt that each fit asks for."""
    square = [explain(_turned(now, down)) for down in np.vstack([np.eye(3), -np.eye(3)])]
    for start in (explain(now), *sorted(square, key=Explanation.cost)[:2]):
        yield from _settling(explain, start)


def _settling(explain: Explainer, fit: Explanation) -> Iterator[Explanation]:
    yield fit
    for _ in range(_MOST_TURNS):
        tilt = TILT * fit.solution.values[:2]
        if not explain.knows_links or np.linalg.norm(tilt) < 0.01:
            return
        down = np.array(fit.hypothesis.down)
        yield (fit := explain(_turned(fit.hypothesis, down + tilt @ level_axes(down))))


def _turned(now: Hypothesis, down: Array) -> Hypothesis:
    x, y, z = (down / np.linalg.norm(down)).tolist()
    return replace(now, down=(x, y, z))


def _matching_commands(explain: Explainer, now: Hypothesis) -> tuple[int, ...]:
    """Any order at all: each column of commands is fitted to each joint alone."""
    samples, problem = explain.samples, explain.problem(now)
    commands = samples.command * now.command_scales
    lead = commands[:, list(now.commands)] - problem.target
    errors = []
    for joint in range(commands.shape[1]):
        target = commands - lead[:, joint, None]
        terms = np.column_stack([problem.described[:, joint], problem.own[:, joint, :4]])
        if samples.kind != "effort":  # a servo ends up near its command, so no offset is fitted
            terms = terms[:, 1:4]
        left = target - terms @ np.linalg.lstsq(terms, target, rcond=None)[0]
        errors.append(np.log(np.mean(left**2, axis=0) + 1e-18))
    return tuple(linear_sum_assignment(errors)[1].tolist())
