"""Encoders whose zero is not the description's. That changes the log, and no parameter."""

from dataclasses import replace

import numpy as np
from scipy import optimize

from nextstate.core.arrays import Array, rms
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.replay import replay
from nextstate.sysid.offline.rigid_body import RigidBody
from nextstate.sysid.offline.windows import Windows

_MOST = 0.3  # rad


def fit_zeros(rigid: RigidBody, described: Parameters, windows: Windows) -> Array:
    """By how much each encoder reads too high, shape (J,)."""
    none = np.zeros_like(described.gain)
    unit = rms(misses(rigid, described, windows, none)) + 1e-12

    def errors(zeros: Array) -> Array:
        # The second part keeps a zero that nothing depends on, such as a first joint's, at zero.
        return np.append(misses(rigid, described, windows, zeros) / unit, zeros)

    found = optimize.least_squares(errors, none, bounds=(-_MOST, _MOST), ftol=0.02, max_nfev=4)
    return np.asarray(found.x)


def misses(rigid: RigidBody, described: Parameters, windows: Windows, zeros: Array) -> Array:
    """The errors at the windows' ends, shape (W, J), once the log is corrected."""
    command = windows.command - zeros * (described.drive == "position")
    corrected = replace(windows, position=windows.position - zeros, command=command)
    return (replay(rigid, described, corrected).position - corrected.position)[:, -1]
