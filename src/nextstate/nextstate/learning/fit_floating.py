"""From a floating robot's logs to its model."""

import hashlib
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from nextstate.arrays import Array
from nextstate.control.model import Model
from nextstate.control.network import Coverage, Network, Window
from nextstate.control.simulator.inversion import Inversion
from nextstate.engines.identified import IdentifiedSimulator
from nextstate.errors import InputError
from nextstate.extras import why_no_network
from nextstate.logs.log import Segment
from nextstate.robot.robot import Robot
from nextstate.sysid.online.floating import typical_error
from nextstate.sysid.online.floating_fit import Belief, FloatingFit, Transition, finish
from nextstate.ticks import Base, State

_FITTED, _CHUNK = 192, 12  # ticks: more would cost time and tell little more
_ITERATIONS = 10
_EXPLAINED = 0.005  # rad/s of error, below which a network has nothing to learn
_WORTHWHILE = 0.85  # of the held-out error without the network


def fit_floating(
    robot: Robot, segments: list[Segment], held_out: list[Segment] | None = None, seed: int = 0
) -> Model:
    """The identified simulator and, if held-out segments vouch for it, a network."""
    blank = Model.untrained(robot)
    with closing(IdentifiedSimulator(robot)) as simulator:
        start = Belief(blank.values, blank.timing, simulator.parameters.deviations)
        fit = FloatingFit(simulator, _spread_out(_transitions(simulator, segments)), start)
        errors = finish(fit.run(_ITERATIONS))
    model = Model(
        id="",
        values=fit.belief.values,
        covariance=np.diag(fit.belief.deviations**2),
        noise=typical_error(errors[:, robot.scene.dofs]),
        timing=fit.belief.timing,
        data=tuple((Path(s.source).name, (len(s.time) - 1) * robot.period) for s in segments),
    )
    if held_out and model.noise.max() > _EXPLAINED and not why_no_network():
        model = _with_network(robot, model, segments, held_out, seed)
    content = model.values.tobytes() + repr(model.timing).encode()
    content += model.network.onnx if model.network else b""
    return replace(model, id=hashlib.sha256(content).hexdigest()[:12])


def floating_effort_error(robot: Robot, model: Model, segments: list[Segment]) -> Array:
    """The typical torque that a model leaves unexplained, shape (J,)."""
    windows, efforts = _hindsight(robot, model, segments)
    return typical_error(efforts - model.network_effort(windows))


def _with_network(
    robot: Robot, plain: Model, segments: list[Segment], held_out: list[Segment], seed: int
) -> Model:
    from nextstate.learning.fit_floating_network import train_floating_network
    from nextstate.learning.fit_network import export_onnx

    windows, efforts = _hindsight(robot, plain, segments)
    network = Network(export_onnx(train_floating_network(windows, efforts, seed)))
    full = replace(plain, network=network, coverage=Coverage.of(windows[:, -2]))
    windows, efforts = _hindsight(robot, plain, held_out)
    ratios = typical_error(efforts - full.network_effort(windows)) / typical_error(efforts)
    return full if np.exp(np.log(ratios).mean()) < _WORTHWHILE else plain


def _hindsight(robot: Robot, model: Model, segments: list[Segment]) -> tuple[Array, Array]:
    """Each tick's window, and the torque that the identified simulator lacked to end it alike."""
    windows, efforts, window = [], [], Window()
    with closing(IdentifiedSimulator(robot)) as simulator:
        simulator.use(model.values, model.timing)
        inversion = Inversion(simulator)
        for each in _transitions(simulator, segments):
            window = window if each.follows else Window()
            window.push(each.state)
            windows.append(window.followed_by(each.after))
            arrived = each.commands[model.timing.delay :]
            efforts.append(inversion.unexplained_effort(each.state, arrived, each.after))
    return np.array(windows), -np.array(efforts)


def _transitions(simulator: IdentifiedSimulator, segments: list[Segment]) -> list[Transition]:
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
            if simulator.robot.scene.has_fallen(states[tick + 1].floating_base):
                break  # the description may lack the shapes that it then lies on
            sent.push(command)
            assert sent.commands is not None
            transitions.append(Transition(states[tick], sent.commands, states[tick + 1], tick > 0))
    if not transitions:
        raise InputError(f"{segments[0].source}: the robot is down from the start of every log")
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
