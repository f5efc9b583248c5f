"""Keeping a servo's corrections from winding up against an obstacle.

Much of what they add makes up for lateness or crosses play, and is no force at all. So they are
bounded only along an obstacle's normal: a direction in which the tool has not moved, and yet
stays short of its reference.
"""

import math
from collections import deque

import numpy as np

from nextstate.control.regressor.contact import flatness, regularised
from nextstate.core.arrays import Array
from nextstate.robot.robot import Robot

_LASTING, _SUDDEN = 1.0, 0.2  # s of the tool's path; the approach hides a normal from the first
_LASTING_GAP, _SUDDEN_GAP = 0.1, 1.0  # the least shortfall of the tool, in a flat path's rms
_SEARCH_INTERVAL = 0.035  # s
_ALIKE = 0.7  # the cosine between two normals of one obstacle
_YIELDING = 0.1  # s in which an excess is taken back
_FIRM = 0.35  # of the bound, from which a contact is reported


class ServoContactLimit:
    """Corrections are shifts of the joints' set-points beyond the trained model's, shape (J,)."""

    def __init__(self, robot: Robot, stiffness: Array) -> None:
        self._robot, self._stiffness = robot, stiffness
        self._samples: deque[Array] = deque(maxlen=round(_LASTING / robot.period) + 1)
        self._sudden = round(_SUDDEN / robot.period) + 1
        self.bound = robot.spec.safety.max_contact_force
        self.restart()

    @property
    def is_suspected(self) -> bool:
        """Whether the tool is held back, however lightly."""
        return self._normal is not None

    def restart(self) -> None:
        """Forget the path."""
        self._samples.clear()
        self._normal: Array | None = None
        self._is_lasting, self._force, self._since_search = False, 0.0, 0.0

    def follow(self, position: Array, reference: Array, noise: Array) -> None:
        """Take a tick's pose. ``noise`` is that of the positions."""
        robot = self._robot
        place, self._jacobian = robot.tool_position(position), robot.tool_jacobian(position)
        self._samples.append(np.concatenate([place, self._jacobian.dot(reference - position)]))
        self._force, self._since_search = 0.0, self._since_search + robot.period
        if self._since_search < _SEARCH_INTERVAL or len(self._samples) < self._sudden:
            return
        self._since_search = 0.0
        samples = np.array(self._samples) / flatness(robot, self._jacobian, noise)
        sudden = _find_normal(samples[-self._sudden :], _SUDDEN_GAP)
        is_full = len(samples) == self._samples.maxlen
        lasting = _find_normal(samples, _LASTING_GAP) if is_full else None
        self._is_lasting = lasting is not None and (sudden is None or sudden.dot(lasting) > _ALIKE)
        self._normal = lasting if self._is_lasting else sudden

    def excess(self, shift: Array, change: Array, load: Array) -> Array:
        """What to take off ``shift + change``. Up to ``load`` of it is known to carry a weight."""
        if (normal := self._normal) is None:
            return 0 * shift
        lever = normal.dot(self._jacobian)
        compliance = float(lever.dot(lever / self._stiffness)) + 1e-12  # m/N
        added = float(lever.dot(shift + change)) - max(float(lever.dot(load)), 0.0)  # m
        growth = max(float(lever.dot(change)), 0.0)
        excess = max(added - self.bound * compliance, 0.0)
        taken = min(excess, growth)
        if self._is_lasting:
            taken += min(self._robot.period / _YIELDING, 1.0) * (excess - taken)
            self._force = (added - taken) / compliance
        # The least joint motion along the normal, since the file's gains may be a guess.
        way = np.linalg.solve(regularised(self._jacobian @ self._jacobian.T), normal)
        return np.asarray(taken * way.dot(self._jacobian))

    def contact(self) -> Array | None:
        """The added effort that presses on an obstacle, if that is firm."""
        if self._normal is None or self._force < _FIRM * self.bound:
            return None
        return np.asarray(self._force * self._normal.dot(self._jacobian))


def _find_normal(samples: Array, least_gap: float) -> Array | None:
    """Rows are the tool's place and its shortfall, in units of a flat path's rms."""
    travel = samples[:, :3] - samples[:, :3].mean(axis=0)
    spread, axes = np.linalg.eigh(travel.T @ travel / len(travel))
    held = axes[:, spread < 1.0]
    gap = held @ (samples[:, 3:].mean(axis=0) @ held)
    size = math.hypot(*gap.tolist())
    if size < least_gap or samples[-len(samples) // 3 :, 3:].mean(axis=0).dot(gap) < size**2 / 2:
        return None  # it is on its way, or closing in
    return np.asarray(gap / size)
