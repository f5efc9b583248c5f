"""States as rows: joint positions, joint velocities and, if there is one, the floating base."""

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Base, State
from nextstate.logs.log import Segment


def to_rows(state: State) -> Array:
    """Shape (..., R)."""
    base = [] if state.base is None else [state.base.row()]
    return np.concatenate([state.position, state.velocity, *base], axis=-1)


def to_state(rows: Array, joints: int) -> State:
    """The reverse of ``to_rows``. It shares their memory."""
    base = Base.of(rows[..., 2 * joints :]) if rows.shape[-1] > 2 * joints else None
    return State(rows[..., :joints], rows[..., joints : 2 * joints], base)


def segment_rows(segment: Segment) -> Array:
    """A log's states, shape (N, R)."""
    base = [] if segment.base is None else [segment.base]
    return np.concatenate([segment.position, segment.velocity, *base], axis=-1)


def velocities(rows: Array, joints: int) -> Array:
    """The joints' velocities, then the base's six."""
    return np.concatenate([rows[..., joints : 2 * joints], rows[..., 2 * joints + 7 :]], axis=-1)
