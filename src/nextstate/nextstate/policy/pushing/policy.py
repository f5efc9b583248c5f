"""A written policy that pushes an object to a pose, one push after another.

A push that sticks moves the object along an arc, by the ellipsoidal limit surface (Lynch, Maekawa
and Tanie, 1992). The policy takes the arc that ends nearest the goal, steers by the measured pose,
and goes around the object when another side serves much better. It needs no mass and no friction.

It observes ``tool_pos``, the goal's x, y and yaw, and the term ``contacts``, at 20 Hz. It
gives the tool's position in the base frame.
"""

import numpy as np

from nextstate.core.arrays import Array
from nextstate.policy.pushing.contacts import RAYS, Contacts
from nextstate.robot.collision.outline import turned

_PERIOD = 0.05  # s
_LEVER = 0.1  # m that a radian counts for, which makes 1 cm as bad as 6 degrees
_DONE, _UNDONE = 0.003, 0.007  # m of error at which it stops, and starts again
_LOST = 0.4  # m from the goal; the object has fallen or been taken, and is left alone
_SLANTS = np.radians([-14.0, -7.0, 0.0, 7.0, 14.0])  # off the normal; friction of 0.25 holds them
_LENGTHS = np.geomspace(0.0005, 0.15, 20)  # m of the arcs that are tried
_WORTHWHILE = 0.2  # of the best push's gain; down to that, going around costs more than it saves
_TRAVEL, _APPROACH, _FASTEST, _SLOWEST = 0.2, 0.04, 0.05, 0.008  # m/s
_STANDOFF, _TOUCHING, _DETACHED = 0.015, 0.002, 0.008  # m between the tool and the object
_LEAD = 0.055  # m that the set-point may be ahead of the tool; at more the push has jammed
_ANGLES = np.linspace(0, 2 * np.pi, RAYS, endpoint=False)
_RAYS = np.c_[np.cos(_ANGLES), np.sin(_ANGLES)]


class Push:
    """Each push has three phases: travel to its start, approach, and push."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Start from wherever the tool is."""
        self._arcs: _Arcs | None = None
        self._route: list[Array] = []
        self._heading: Array | None = None  # of the approach, in the base frame
        self._is_pushing = self._is_done = False

    def __call__(self, seen: Array) -> Array:
        tool, goal, contacts = seen[:3], seen[3:6], Contacts.of(seen[6:])
        if not contacts.spread:  # the trial on zeros, when a policy is loaded
            return tool
        if self._arcs is None:
            self._arcs, self._pose, self._point = _Arcs(contacts), contacts.pose, tool.copy()
        arcs = self._arcs
        # A still object's pose can be averaged for longer.
        self._pose = self._pose + (0.6 if self._is_pushing else 0.2) * _apart(
            contacts.pose, self._pose
        )
        error = _apart(np.r_[goal[:2] + turned(contacts.centre, goal[2]), goal[2]], self._pose)
        error = np.r_[turned(error[:2], -self._pose[2]), _LEVER * error[2]]
        if self._route:
            self._travel()
        elif self._heading is not None:
            if not self._push(arcs, tool, error):
                self._heading, self._is_pushing = None, False
                self._point[:2] = tool[:2]
                ray = arcs.locate(self._in_object(tool))[0]
                self._route = [self._in_base(arcs.clear[ray], contacts.height)]
        else:
            size = np.linalg.norm(error)
            self._is_done = bool(size < (_UNDONE if self._is_done else 1.5 * _DONE))
            if not self._is_done and np.hypot(*error[:2]) < _LOST:
                self._plan(arcs, error, contacts.height)
        return self._point.copy()

    def _plan(self, arcs: "_Arcs", error: Array, height: float) -> None:
        """The route to the best push, the short way around."""
        here = arcs.locate(self._in_object(self._point))[0]
        steps = (np.arange(RAYS) - here + RAYS // 2) % RAYS - RAYS // 2
        best = int((arcs.gains(error).max(axis=(1, 2)) * arcs.is_start).argmax())
        way = np.linspace(here, here + steps[best], abs(steps[best]) // 5 + 2).round().astype(int)
        points = [*arcs.clear[way % RAYS], arcs.points[best] - _STANDOFF * arcs.normals[best]]
        if self._point[2] > height + _STANDOFF:  # from above, it comes down beside the object
            points = [arcs.clear[best], points[-1]]
            self._route.append(self._in_base(points[0], self._point[2]))
        self._route += [self._in_base(point, height) for point in points]
        self._route += self._route[-1:] * 4  # for the tool to catch up
        self._heading = turned(arcs.normals[best], self._pose[2])

    def _travel(self) -> None:
        ahead = self._route[0] - self._point
        distance = np.linalg.norm(ahead)
        if distance <= _TRAVEL * _PERIOD:
            self._point = self._route.pop(0).copy()
        else:
            self._point += ahead * _TRAVEL * _PERIOD / distance

    def _push(self, arcs: "_Arcs", tool: Array, error: Array) -> bool:
        """Advance the set-point, or say that this push is over."""
        ray, gap = arcs.locate(self._in_object(tool))
        if np.linalg.norm(self._point[:2] - tool[:2]) > _LEAD:
            return False
        if not self._is_pushing and gap > _TOUCHING:
            speed = min(_APPROACH, _SLOWEST + 3 * gap)
            self._point[:2] += np.asarray(self._heading) * speed * _PERIOD
            return gap < 3 * _STANDOFF
        self._is_pushing, gains = True, arcs.gains(error)
        slant, length = np.unravel_index(gains[ray].argmax(), gains[ray].shape)
        enough = max(_WORTHWHILE * gains[arcs.is_start].max(), 1e-4)
        if gains[ray].max() < enough or gap > _DETACHED or np.linalg.norm(error) < _DONE / 2:
            return False
        speed = min(max(1.5 * float(_LENGTHS[length]), _SLOWEST), _FASTEST)
        self._point[:2] += turned(arcs.headings[ray, slant], self._pose[2]) * speed * _PERIOD
        return True

    def _in_object(self, point: Array) -> Array:
        return turned(point[:2] - self._pose[:2], -self._pose[2])

    def _in_base(self, point: Array, height: float) -> Array:
        return np.append(self._pose[:2] + turned(point, self._pose[2]), height)


class _Arcs:
    """What every push would do, about the centre of mass and in the object's level frame."""

    def __init__(self, contacts: Contacts) -> None:
        self.normals, self.points = contacts.normals, contacts.radii[:, None] * _RAYS
        # A push starts where a miss by a ray or two changes little: not at a corner or a step.
        around = (np.arange(RAYS)[:, None] + np.arange(-2, 3)) % RAYS
        is_flat = np.einsum("rni,ri->rn", self.normals[around], self.normals).min(axis=1) > 0.85
        self.is_start = is_flat & (np.ptp(contacts.radii[around], axis=1) < 2 * _STANDOFF)
        wide = (np.arange(RAYS)[:, None] + np.arange(-8, 9)) % RAYS
        self.clear = (contacts.radii[wide].max(axis=1) + _STANDOFF)[:, None] * _RAYS
        forces = turned(self.normals[:, None], _SLANTS)  # (R, S, 2)
        levers = turned(self.points, np.pi / 2)[:, None]
        spins = (levers * forces).sum(axis=-1, keepdims=True) / contacts.spread**2
        moves = forces + spins * levers
        speeds = np.maximum(np.linalg.norm(moves, axis=-1, keepdims=True), 1e-9)
        self.headings = moves / speeds
        turns = spins / speeds * _LENGTHS  # (R, S, L)
        chords = (forces / speeds)[:, :, None] * (_LENGTHS * np.sinc(turns / 2 / np.pi))[..., None]
        self._ends = np.concatenate([turned(chords, turns / 2), _LEVER * turns[..., None]], axis=-1)
        self._squares = np.square(self._ends).sum(axis=-1)

    def gains(self, error: Array) -> Array:
        """By how many m each ray, slant and length would shrink the error, shape (R, S, L)."""
        left = error @ error - 2 * self._ends @ error + self._squares
        return np.asarray(np.linalg.norm(error) - np.sqrt(np.maximum(left, 0.0)))

    def locate(self, point: Array) -> tuple[int, float]:
        """The contact that is nearest a point, and how far the point is outside it."""
        offsets = point - self.points
        ray = int(np.square(offsets).sum(axis=1).argmin())
        inward = self.normals[ray] if self.normals[ray].any() else -_RAYS[ray]
        return ray, float(-offsets[ray] @ inward)


def _apart(pose: Array, other: Array) -> Array:
    """The difference of two of x, y and yaw."""
    return np.append(pose[:2] - other[:2], (pose[2] - other[2] + np.pi) % (2 * np.pi) - np.pi)
