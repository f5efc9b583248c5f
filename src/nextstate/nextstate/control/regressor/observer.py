"""Layer 3: a filtered estimate of the effort that the other layers still miss."""

import math

from nextstate.arrays import Array
from nextstate.control.regressor.physics import PhysicsLayer


class Observer:
    """Filters the features rather than the error, and applies the parameters afterwards.

    So when identification explains a load, the observer lets go of it in the same instant,
    and the two never compensate for the same thing.
    """

    def __init__(self, physics: PhysicsLayer, period: float) -> None:
        self._physics = physics
        self._period = period
        self._filtered: tuple[Array, Array] | None = None

    def reset(self) -> None:
        """Forget everything."""
        self._filtered = None

    def update(self, features: Array, effort: Array, bandwidth: float) -> None:
        """Add one transition and the effort asked for it, less the network's share."""
        share = -math.expm1(-bandwidth * self._period)
        old_features, old_effort = self._filtered or (0 * features, 0 * effort)
        self._filtered = (
            old_features + share * (features - old_features),
            old_effort + share * (effort - old_effort),
        )

    def missing_effort(self, weights: Array) -> Array | float:
        """What to add to the physics layer's effort under the parameters with these weights."""
        if self._filtered is None:
            return 0.0
        features, effort = self._filtered
        return effort - self._physics.weigh(features, weights)
