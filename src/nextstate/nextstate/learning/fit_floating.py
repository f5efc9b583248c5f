"""From a floating robot's logs to its model."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from nextstate.control.model import Model
from nextstate.control.network import Coverage, Network, StateHistory
from nextstate.control.simulator.observer import unexplained_effort
from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.extras import why_no_network
from nextstate.core.ticks import Base, State
from nextstate.estimation.base.ground_balances import GroundBalances
from nextstate.learning.identified_walker import estimate_of
from nextstate.logs.log import Segment
from nextstate.robot.robot import Robot
from nextstate.sim.floating.balance import Balance
from nextstate.sim.motor import history_length
from nextstate.sysid.offline.identification import Identification
from nextstate.sysid.online.floating_regression import BalanceRegression, FloatingEstimate

_MOST_TICKS, _STRETCH = 2000, 100  # more would cost time and tell little more
_MOST_NETWORK_TICKS = 20_000
_PASSES = 5
_EXPLAINED = 0.001  # of the effort limit; with less left, a network has nothing to learn
_WORTHWHILE = 0.85  # of the held-out error without the network


@dataclass(frozen=True)
class LoggedTick:
    """One logged tick."""

    state: State
    commands: Array  # shape (H, J), newest first, from the one that was sent on seeing ``state``
    after: State
    follows: bool  # whether the transition before it in a list is the tick before


def fit_floating(
    robot: Robot,
    segments: list[Segment],
    held_out: list[Segment] | None = None,
    seed: int = 0,
    found: Identification | None = None,
) -> Model:
    """The identified simulator and, if held-out segments vouch for it, a network.

    Its parameters are those ``found``, or else a regression's. A robot that hung needs the former.
    """
    blank = Model.untrained(robot)
    belief = described = FloatingEstimate(
        blank.values, blank.timing, np.sqrt(np.diag(blank.covariance))
    )
    belief, noise = estimate_of(robot, found) if found else belief, blank.noise
    if not found or found.robot.has_free_base:
        balance, regression = _regression(robot, logged_transitions(robot, segments))
        for _ in range(0 if found else _PASSES):
            belief = regression.improved(belief, described)
        noise = typical_error(_efforts(robot, balance, regression.errors(belief)))
    model = Model(
        id="",
        values=belief.values,
        covariance=np.diag(belief.deviations**2),
        noise=noise,
        timing=belief.timing,
        data=tuple((Path(s.source).name, (len(s.time) - 1) * robot.period) for s in segments),
    )
    if held_out and (model.noise / robot.max_effort).max() > _EXPLAINED and not why_no_network():
        model = _with_network(robot, model, segments, held_out, seed)
    content = model.values.tobytes() + repr(model.timing).encode()
    content += model.network.onnx if model.network else b""
    return replace(model, id=hashlib.sha256(content).hexdigest()[:12])


def floating_effort_error(robot: Robot, model: Model, segments: list[Segment]) -> Array:
    """The typical torque that a model leaves unexplained, shape (J,)."""
    windows, efforts = hindsight(robot, model, logged_transitions(robot, segments))
    return typical_error(efforts - model.network_effort(windows))


def typical_error(errors: Array) -> Array:
    """For each column, the size that the landing of a foot does not decide."""
    return np.asarray(np.quantile(np.abs(errors), 0.7, axis=0) + 1e-9)


def hindsight(robot: Robot, model: Model, transitions: list[LoggedTick]) -> tuple[Array, Array]:
    """Each tick's window, and the torque that the identified robot would have needed on top."""
    windows, window = [], StateHistory()
    for each in transitions:
        window = window if each.follows else StateHistory()
        window.push(each.state)
        windows.append(window.followed_by(each.after))
    balance, regression = _regression(robot, transitions)
    errors = regression.errors(FloatingEstimate(model.values, model.timing, np.empty(0)))
    return np.array(windows), -_efforts(robot, balance, errors)


def logged_transitions(
    robot: Robot, segments: list[Segment], most: int = _MOST_TICKS
) -> list[LoggedTick]:
    """The logs' ticks up to a fall, or of long logs the stretches that move most of those near."""
    stretches = []
    for segment in segments:
        if segment.base is None:
            raise InputError(
                f"{segment.source}: the log has no floating base. Accepted: a bag that nextstate "
                "recorded of this robot"
            )
        # The description may lack the shapes that a fallen robot lies on.
        fallen = np.flatnonzero(robot.scene.has_fallen(Base.of(segment.base[1:])))
        end = int(fallen[0]) if len(fallen) else len(segment.time) - 1
        stretches += [(segment, at, min(at + _STRETCH, end)) for at in range(0, end, _STRETCH)]
    if not stretches:
        raise InputError(f"{segments[0].source}: the robot is down from the start of every log")
    if sum(end - start for _, start, end in stretches) > most:
        motion = np.array([np.abs(s.velocity[start:end]).sum() for s, start, end in stretches])
        groups = np.array_split(np.arange(len(stretches)), most // _STRETCH)
        stretches = [stretches[group[motion[group].argmax()]] for group in groups]
    return [each for stretch in stretches for each in _transitions(robot, *stretch)]


def _transitions(robot: Robot, segment: Segment, start: int, end: int) -> list[LoggedTick]:
    """Before a segment, its first command is taken to have been held."""
    position, velocity, base = segment.position, segment.velocity, cast(Array, segment.base)
    states = [State(position[t], velocity[t], Base.of(base[t])) for t in range(start, end + 1)]
    ages = np.arange(history_length(robot.period))
    commands = segment.command[np.maximum(np.arange(start, end)[:, None] - ages, 0)]
    return [LoggedTick(states[i], commands[i], states[i + 1], i > 0) for i in range(end - start)]


def _regression(robot: Robot, transitions: list[LoggedTick]) -> tuple[Balance, BalanceRegression]:
    balances = GroundBalances(robot)
    balance = Balance.stack([balances.over(each.state, each.after) for each in transitions])
    commands = np.array([each.commands for each in transitions])
    return balance, BalanceRegression(robot, balance, commands)


def _efforts(robot: Robot, balance: Balance, errors: Array) -> Array:
    pairs = zip(balance.actuation, errors, strict=True)
    return np.array([unexplained_effort(robot, *pair) for pair in pairs])


def _with_network(
    robot: Robot, plain: Model, segments: list[Segment], held_out: list[Segment], seed: int
) -> Model:
    from nextstate.learning.fit_floating_network import train_floating_network
    from nextstate.learning.fit_network import export_onnx

    windows, efforts = hindsight(
        robot, plain, logged_transitions(robot, segments, _MOST_NETWORK_TICKS)
    )
    trained = train_floating_network(windows, efforts, typical_error(efforts), seed)
    network = Network(export_onnx(trained))
    full = replace(plain, network=network, coverage=Coverage.of(windows[:, -2]))
    windows, efforts = hindsight(robot, plain, logged_transitions(robot, held_out))
    ratios = typical_error(efforts - full.network_effort(windows)) / typical_error(efforts)
    return full if np.exp(np.log(ratios).mean()) < _WORTHWHILE else plain
