"""What has been learned about one robot."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from nextstate.control.calibration import Calibration
from nextstate.control.network import Coverage, Network
from nextstate.control.physics import PhysicsLayer
from nextstate.control.prior import effort_scale, prior
from nextstate.core.arrays import Array
from nextstate.core.ticks import Estimate, Layers, Timing
from nextstate.robot.robot import Robot
from nextstate.sim.floating.body_parameters import BodyParameters

LAYERS = frozenset({"estimator", "physics", "network", "observer"})
UNKNOWN_TIMING, _TRAINED_TIMING = 0.04, 0.003  # s, standard deviations


def parameter_names(robot: Robot) -> Sequence[str]:
    """What a model's values mean."""
    return BodyParameters(robot).names if robot.inverts_simulator else PhysicsLayer(robot).names


@dataclass(frozen=True, eq=False)
class Model:
    """The physics layer's parameters, the motors' timing and, if it helped, a network."""

    id: str  # empty for the description alone
    values: Array  # shape (P,)
    covariance: Array  # shape (P, P)
    noise: Array  # shape (J,): the error that the fit left, in N m, or rad/s on a floating base
    timing: Timing = field(default_factory=Timing)
    coverage: Coverage | None = None
    network: Network | None = None
    calibration: Calibration | None = None
    data: tuple[tuple[str, float], ...] = ()  # each log's name and seconds
    layers: frozenset[str] = LAYERS  # those that training kept; with none, transfer is direct

    @classmethod
    def untrained(cls, robot: Robot) -> "Model":
        """The description, with the uncertainty that online identification starts from."""
        if robot.inverts_simulator:
            deviations = BodyParameters(robot).deviations
            return cls("", 0 * deviations, np.diag(deviations**2), np.ones(len(robot.joints)))
        values, deviations = prior(robot, PhysicsLayer(robot))
        return cls("", values, np.diag(deviations**2), 0.1 * effort_scale(robot))

    def estimate(self) -> Estimate:
        """What online identification starts from."""
        deviations = np.sqrt(np.abs(np.diag(self.covariance)))
        timing = _TRAINED_TIMING if self.id else UNKNOWN_TIMING
        return Estimate(0, self.id, self.values, deviations, self.timing, timing)

    def allowed(self, layers: Layers) -> Layers:
        """The layers without those that training dropped."""
        dropped: dict[str, Any] = dict.fromkeys(LAYERS - self.layers, False)
        return replace(layers, **dropped) if dropped else layers

    def familiarity(self, windows: Array) -> Array:
        """How well the training data covers each window's present state, from 0 to 1."""
        if self.coverage is None:
            return np.ones(windows.shape[:-2])
        return self.coverage.familiarity(windows[..., -2, :])

    def network_effort(self, windows: Array) -> Array:
        """The faded network's share of the effort, from shape (N, 4, 2 J) to (N, J)."""
        if self.network is None:
            return np.zeros((len(windows), len(self.noise)))
        return self.network(windows) * self.familiarity(windows)[:, None]

    def network_share(self, window: Array) -> tuple[Array, float]:
        """``network_effort`` and ``familiarity`` of one window. The effort must not be changed."""
        return _network_share(self, window.tobytes(), len(window))


@lru_cache(maxsize=2)  # in one process, three parts of the loop ask about each transition
def _network_share(model: Model, content: bytes, rows: int) -> tuple[Array, float]:
    window = np.frombuffer(content).reshape(1, rows, -1)
    familiarity = 1.0 if model.coverage is None else model.coverage.familiarity_of(window[0, -2])
    if model.network is None:
        return np.zeros(len(model.noise)), familiarity
    effort = model.network(window)[0]
    return effort if familiarity == 1.0 else familiarity * effort, familiarity
