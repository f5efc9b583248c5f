"""Simulates windows of a walker's log in an engine, with the floor that the description has."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Timing
from nextstate.robot.robot import Robot
from nextstate.sim.engine import BodyChanges, Drive, Engine, MassChange, make_engine
from nextstate.sim.floating.identified import command_weights
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.replay import Prediction, replay
from nextstate.sysid.offline.rigid_body import RigidBody
from nextstate.sysid.offline.support import driven_by
from nextstate.sysid.offline.windows import Windows, margins

_FARTHEST = 1e6  # a hopeless model must give a large error, not one that is no number


def predict(robot: Robot, parameters: Parameters, windows: Windows) -> Prediction:
    """On the floor if the base is free, and else in identification's own integrator."""
    if not robot.has_free_base:
        return replay(RigidBody(robot), parameters, windows)
    with closing(make_engine(robot.source_engine, driven_by(robot, parameters.drive))) as engine:
        return _replay_on_floor(engine, parameters, windows)


def _replay_on_floor(engine: Engine, parameters: Parameters, windows: Windows) -> Prediction:
    """The links keep their described masses."""
    robot, past = engine.robot, margins(windows.step)[0]
    engine.set_parameters(_body_changes(robot, parameters))
    drives = {"effort": robot.servo.gain, "velocity": parameters.damping}
    servo = replace(
        robot.servo,
        gain=drives.get(parameters.drive, parameters.stiffness),
        stiffness=parameters.stiffness,
        damping=parameters.damping,
    )
    edges = np.linspace(0.0, robot.period, engine.substeps + 1)
    ticks = max(float(parameters.delay[0]), 0.0) / robot.period
    timings = [Timing(0, lag, ticks) for lag in parameters.lag.tolist()]
    weights = np.stack([command_weights(each, robot.period, edges) for each in timings], axis=-1)
    ages = np.arange(weights.shape[1])

    def advance(window: int, step: int) -> None:
        acting = np.sum(weights * windows.command[window, past + step - ages], axis=1)
        engine.drive(Drive(acting, parameters.gain, parameters.offset, servo=servo))

    return step_through(engine, windows, advance)


def step_through(
    engine: Engine,
    windows: Windows,
    advance: Callable[[int, int], None],
    one_step: bool = False,
    placed: Callable[[int, int], None] = lambda window, step: None,
) -> Prediction:
    """From each window's first state, or with ``one_step`` from the logged one on every tick.

    ``placed`` is told whenever the engine has been put into a logged state.
    """
    position, velocity = windows.position.copy(), windows.velocity.copy()
    for window, step in np.ndindex(len(windows), windows.steps):
        if one_step or step == 0:
            engine.set_state(windows.state(window, step))
            placed(window, step)
        advance(window, step)
        state = engine.read_state()
        position[window, step + 1], velocity[window, step + 1] = state.position, state.velocity
    return Prediction(_bounded(position), _bounded(velocity))


def _bounded(values: Array) -> Array:
    return np.asarray(np.clip(np.nan_to_num(values, nan=_FARTHEST), -_FARTHEST, _FARTHEST))


def _body_changes(robot: Robot, parameters: Parameters) -> BodyChanges:
    described, base = Parameters.described(robot), robot.scene.model.body(robot.scene.base_body)
    added = parameters.trunk - described.trunk
    mass = max(base.mass[0] + added[0], 0.1 * base.mass[0]) + 1e-9
    x, y, z = ((added[1:4] - added[0] * base.ipos) / mass).tolist()
    return BodyChanges(
        masses=(MassChange(base.name, mass / (base.mass[0] + 1e-9), (x, y, z)),),
        dry_friction=parameters.coulomb - described.coulomb,
        viscous_friction=parameters.viscous - described.viscous,
        rotor_inertia=parameters.rotor_inertia,
    )
