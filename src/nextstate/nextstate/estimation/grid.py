"""Measurements on an even grid of ticks, which differences and fixed-step filters need."""

from nextstate.core.kernels import Vector, kernel
from nextstate.core.ticks import Measurement, State

_FURTHEST = 0.85  # periods from the grid; a state further off has skipped a tick
_PULL = 0.05  # of its distance from each stamp, by which the grid follows the robot's clock
_JUMP = 0.1  # rad or m in one tick that the velocity does not explain


class TickGrid:
    """A driver whose rate is no multiple of the robot file's gives ticks of uneven length."""

    def __init__(self, period: float) -> None:
        self._period = period
        self._last: tuple[float, State] | None = None

    def place(self, measurement: Measurement) -> tuple[State, bool]:
        """The state at the nearest grid time, and whether it follows the last without a break."""
        state, last = measurement.state, self._last
        self._last = measurement.stamp, state
        if last is None:
            return state, False
        late = measurement.stamp - last[0] - self._period
        if not abs(late) < _FURTHEST * self._period:
            return state, False
        if abs(late) > 1e-6:
            late *= 1 - _PULL
            state = State(state.position - late * state.velocity, state.velocity)
            self._last = measurement.stamp - late, state
        return state, _follows(last[1].position, state.position, state.velocity, self._period)


@kernel
def _follows(before: Vector, position: Vector, velocity: Vector, period: float) -> bool:
    follows = True
    for j in range(len(position)):
        follows &= abs(position[j] - before[j] - period * velocity[j]) < _JUMP
    return follows
