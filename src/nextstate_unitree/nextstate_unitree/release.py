"""Whether taking the vendor's controller away would drop the robot."""

import numpy as np

from nextstate_unitree.low_state import LowState
from nextstate_unitree.models import Model

_STILL = 0.5  # rad/s
_LIMP = 2.0  # N m; a standing Go2's knees give about 6, and a G1's more
_FOLDED = -2.4  # rad of a Go2's calves, which stand at -1.5 and end at -2.7


def why_it_would_drop(model: Model, state: LowState) -> str | None:
    """None if it rests with its legs folded, or with motors that carry nothing."""
    position, speed, torque = (state.motors(name)[: model.legs] for name in ("q", "dq", "tau_est"))
    if not np.abs(speed).max() < _STILL:
        return f"{model.motors[int(np.abs(speed).argmax())]} is moving"
    calves = [at for name, at in zip(model.motors, position, strict=False) if "calf" in name]
    if (calves and max(calves) < _FOLDED) or np.abs(torque).max() < _LIMP:
        return None
    worst = int(np.abs(torque).argmax())
    return f"{model.motors[worst]} gives {abs(torque[worst]):.1f} N m, so the robot may be standing"
