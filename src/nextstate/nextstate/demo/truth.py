"""Identified parameters beside the gap's true ones. For reports only: nothing learns from it."""

from typing import Any

import numpy as np

from nextstate.control.model import Model
from nextstate.control.physics import PhysicsLayer
from nextstate.robot.robot import Robot
from nextstate.sim.gaps.gap import Gap


def compare_with_truth(robot: Robot, model: Model, gap: Gap) -> dict[str, dict[str, Any]]:
    """For each quantity: true, identified and, where the fit gives one, its standard deviation."""
    physics, truth = PhysicsLayer(robot), gap.conditions(robot, 0.0)
    values, deviations = model.values, np.sqrt(np.diag(model.covariance))
    gain, mass, friction = (
        1 / (1 + values[physics.weakness]),
        physics.payload.start,
        physics.dry_friction,
    )
    rows = {
        "payload_kg": (sum(load.mass for load in truth.loads), values[mass], deviations[mass]),
        "motor_gain": (truth.motor_gain, gain, deviations[physics.weakness] * gain**2),
        # The layer holds friction as the command that overcomes it.
        "dry_friction": (truth.dry_friction, values[friction] * gain, deviations[friction] * gain),
        "delay_s": (truth.delay, model.timing.delay * robot.period),
        "lag_s": (truth.lag, model.timing.lag),
    }
    keys = ("true", "identified", "deviation")
    return {
        name: {key: np.asarray(value).tolist() for key, value in zip(keys, row, strict=False)}
        for name, row in rows.items()
    }
