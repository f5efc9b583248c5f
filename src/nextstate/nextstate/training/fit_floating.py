"""From a floating robot's logs to its model."""

import hashlib
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from nextstate.arrays import Array
from nextstate.engines.identified import IdentifiedSimulator
from nextstate.errors import InputError
from nextstate.identification.floating import typical_error
from nextstate.identification.floating_fit import Belief, FloatingFit, Transition, finish
from nextstate.inverse.model import Model
from nextstate.logs.log import Segment
from nextstate.robot.robot import Robot
from nextstate.ticks import Base, State

_FITTED, _CHUNK = 192, 12  # ticks: more would cost time and tell little more
_ITERATIONS = 10


def fit_floating(robot: Robot, segments: list[Segment]) -> Model:
    """Fit the identified simulator."""
    blank = Model.untrained(robot)
    with closing(IdentifiedSimulator(robot)) as simulator:
        start = Belief(blank.values, blank.timing, simulator.parameters.deviations)
        fit = FloatingFit(simulator, _spread_out(transitions_of(simulator, segments)), start)
        errors = finish(fit.run(_ITERATIONS))
    belief = fit.belief
    content = belief.values.tobytes() + repr(belief.timing).encode()
    return Model(
        id=hashlib.sha256(content).hexdigest()[:12],
        values=belief.values,
        covariance=np.diag(belief.deviations**2),
        noise=typical_error(errors[:, robot.scene.dofs]),
        timing=belief.timing,
        data=tuple((Path(s.source).name, (len(s.time) - 1) * robot.period) for s in segments),
    )


def velocity_error(robot: Robot, model: Model, segments: list[Segment]) -> Array:
    """The typical error of the joints' velocities one tick ahead, shape (J,)."""
    with closing(IdentifiedSimulator(robot)) as simulator:
        belief = Belief(model.values, model.timing, simulator.parameters.deviations)
        fit = FloatingFit(simulator, transitions_of(simulator, segments), belief)
        return typical_error(finish(fit.errors(belief))[:, robot.scene.dofs])


def transitions_of(simulator: IdentifiedSimulator, segments: list[Segment]) -> list[Transition]:
    """Every tick of the logs. Before a segment, its first command is taken to have been held."""
    transitions = []
    for segment in segments:
        if segment.base is None:
            raise InputError(
                f"{segment.source}: the log has no floating base. Accepted: a bag that nextstate "
                "recorded of this robot"
            )
        rows = zip(segment.position, segment.velocity, segment.base, strict=True)
        states = [State(position, velocity, Base.of(base)) for position, velocity, base in rows]
        sent = simulator.new_history()
        for tick, command in enumerate(segment.command[:-1]):
            sent.push(command)
            assert sent.commands is not None
            velocity = simulator.velocity_of(states[tick + 1])
            transitions.append(Transition(states[tick], sent.commands, velocity, tick > 0))
    return transitions


def _spread_out(transitions: list[Transition]) -> list[Transition]:
    """Short stretches from all over the logs, in an order whose every beginning is spread too."""
    starts = np.arange(0, len(transitions), _CHUNK)
    chosen = np.random.default_rng(0).permutation(starts)[: _FITTED // _CHUNK]
    return [
        each if index else replace(each, follows=False)
        for start in chosen
        for index, each in enumerate(transitions[start : start + _CHUNK])
    ]
