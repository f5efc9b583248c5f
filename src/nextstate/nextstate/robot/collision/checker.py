"""Distances from a robot's links to each other and to their surroundings, by Coal."""

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.robot.collision.obstacles import obstacles
from nextstate.robot.collision.shapes import FIXED, Shape, Skeleton, coal, transform
from nextstate.robot.description import urdf
from nextstate.robot.description.bodies import TOOL
from nextstate.robot.robot import Robot
from nextstate.robot.spec.scene_file import FLOOR, PLANE, SceneSpec

TRACKING_ERROR = 0.04  # rad on any one joint, for which a pair's margin allows
PRESSING = 0.05  # m by which a user's motion may aim the tool into a surface, to press on it
_EXACT = 2.0  # margins, within which a distance is computed and not only bounded
_TOUCHING = 1e-4  # m
_FLUSH = 1e-3  # m
_POSES = 24  # from all over the joints' ranges, which show how far apart a pair can get


class CollisionChecker:
    """Each *pair* is two shapes that could meet. Arrays of shape (P,) have a value for each.

    Shapes on one body, or on the two sides of one joint, are no pair. Not thread-safe.
    """

    def __init__(self, robot: Robot, scene: SceneSpec) -> None:
        self._dynamics = robot.dynamics.copy()
        skeleton = Skeleton(robot)
        self._own = len(skeleton.shapes)  # the obstacles come after these
        self._shapes = shapes = skeleton.shapes + obstacles(robot, skeleton, scene)
        self.stand_ins = list(dict.fromkeys(shape.name for shape in shapes if shape.is_guess))
        self.obstacles = list(dict.fromkeys(shape.name for shape in shapes[self._own :]))
        self._bodies = np.array([shape.body for shape in shapes], dtype=int)
        self._frames = np.array([shape.frame for shape in shapes]).reshape(-1, 4, 4)
        self._bound()
        self._request, self._result = coal.DistanceRequest(), coal.DistanceResult()
        levers = np.array([_levers(robot, skeleton, shape) for shape in shapes])
        ignored = self._ignored(scene) if robot.collides else set()
        self._list_pairs(levers.reshape(len(shapes), len(robot.joints)), ignored)
        self._beneath: dict[int, Array] = {}
        self._fit_margins(robot)
        # Shape (P,): the m of an overlap that may be a guessed capsule's own, or is meant.
        radii = np.array([shape.solid.radius if shape.is_guess else 0.0 for shape in shapes])
        self.thickness: Array = radii[self._pairs].sum(axis=1) + self._allow_pressing(robot, scene)

    def distances(self, position: Array, within: float = _EXACT) -> Array:
        """In m, and negative in an overlap. Beyond ``within`` margins it is only a lower bound."""
        frames = self._body_frames(position)[self._bodies]
        centres = np.einsum("sij,sj->si", frames[:, :3], self._centres)
        placed = frames @ self._frames
        # From a sphere around the first shape to a box around the second.
        first, second = self._pairs.T
        apart = np.einsum("pij,pi->pj", placed[second, :3, :3], centres[first] - centres[second])
        outside = np.maximum(np.abs(apart) - self._halves[second], 0.0)
        found: Array = np.linalg.norm(outside, axis=1) - self._radii[first]
        near = np.flatnonzero(found < within * self.margins)
        pairs = self._pairs[near].tolist()
        places = {s: transform(placed[s]) for s in {s for pair in pairs for s in pair}}
        found[near] = [self._distance(a, places[a], b, places[b]) for a, b in pairs]
        if pressed := [pair for pair in self._beneath if found[pair] < 0]:
            found += np.max([-found[pair] * self._beneath[pair] for pair in pressed], axis=0)
        return found

    def distance(self, position: Array, pair: int) -> float:
        """Of one pair, however far apart it is."""
        frames, (a, b) = self._body_frames(position), self._pairs[pair]
        first, second = (transform(frames[self._bodies[s]] @ self._frames[s]) for s in (a, b))
        return self._distance(a, first, b, second)

    def intrusion(self, position: Array) -> float:
        """The share of its margin by which the worst pair is too near: below 0 is clear, to -1."""
        return float(np.max(1 - self.distances(position) / self.margins, initial=-1.0))

    def problem(self, position: Array, least: Array | None = None) -> str:
        """Names a pair that is nearer than ``least``, by default its margin. Empty if none is."""
        distances = self.distances(position, within=1.0)
        lack = ((self.margins if least is None else least) - distances) / self.margins
        if not (lack > 0).any():
            return ""
        pair = int(lack.argmax())
        first, second = self._names(pair)
        if distances[pair] <= 0:
            return f"{first} collides with {second}"
        return (
            f"{first} is {1e3 * distances[pair]:.0f} mm from {second}, "
            f"where the margin is {1e3 * self.margins[pair]:.0f} mm"
        )

    def caveats(self) -> list[str]:
        """What the robot's owner should know of these checks, a sentence each."""
        around = urdf.listing(["the robot itself", *self.obstacles])
        lines = [f"Generated motion keeps clear of: {around}. Put anything else in a scene file"]
        if PLANE not in self.obstacles:
            lines.append(
                "The robot is taken to hang or be held in the air, with no plane under its base. "
                "If there is one, set mounting_plane in a scene file"
            )
        if self.blind.any():
            lines.append(
                "Joints stay within policy.blind_amplitude of home, since capsules stand in for "
                f"the missing collision shapes of: {urdf.listing(self.stand_ins)}"
            )
        if self.unchecked:
            pairs = urdf.listing(" and ".join(pair) for pair in self.unchecked)
            lines.append(f"These overlap by design or by a guess, and are not checked: {pairs}")
        return lines

    def _bound(self) -> None:
        """Each shape's bounding box, with its own axes, and a sphere about that box's centre."""
        self._centres, self._halves = (
            np.ones((len(self._shapes), 4)),
            np.zeros((len(self._shapes), 3)),
        )
        self._radii = np.zeros(len(self._shapes))
        for index, shape in enumerate(self._shapes):
            turned = shape.points @ shape.frame[:3, :3]
            middle = (turned.min(axis=0) + turned.max(axis=0)) / 2
            self._centres[index, :3] = shape.frame[:3, :3] @ middle
            self._halves[index] = np.ptp(turned, axis=0) / 2
            self._radii[index] = np.linalg.norm(turned - middle, axis=1).max()

    def _allow_pressing(self, robot: Robot, scene: SceneSpec) -> Array | float:
        """The tool may press into what it is to touch. What is free gives way altogether.

        A surface stops the tool, which then stays as far from what lies beneath that surface.
        """
        is_set = any(each is not None for each in robot.spec.compliance.stiffness)
        depth = PRESSING if robot.servo.is_identity or is_set else _FLUSH  # servos do not give way
        touched = {o.name: np.inf if o.mass else depth for o in scene.objects if o.is_touched}
        if not touched:
            return 0.0
        is_tool = np.array([shape.name == TOOL for shape in self._shapes])
        is_tool = is_tool if is_tool.any() else self._bodies == robot.tool_frame[0]
        depths = np.array([touched.get(shape.name, 0.0) for shape in self._shapes])
        first, second = self._pairs.T
        by_tool = is_tool[first] & (second >= self._own)
        tops = np.array([shape.points[:, 2].max() for shape in self._shapes])[second]
        for pair in np.flatnonzero(by_tool & (depths[second] == depth)).tolist():
            self._beneath[pair] = by_tool & (depths[second] == 0) & (tops < tops[pair] + _FLUSH)
        return np.where(by_tool, depths[second], 0.0)

    def _ignored(self, scene: SceneSpec) -> set[frozenset[str]]:
        names = list(dict.fromkeys([*(shape.name for shape in self._shapes), PLANE, FLOOR]))
        for name in (name for pair in scene.ignore for name in pair if name not in names):
            raise InputError(
                f"the scene's ignore: '{name}' has no shape. Accepted: {urdf.listing(names, 60)}"
            )
        return {frozenset(pair) for pair in scene.ignore}

    def _list_pairs(self, levers: Array, ignored: set[frozenset[str]]) -> None:
        moves, shapes = levers > 0, self._shapes
        pairs = [
            (a, b)
            for a in range(self._own)
            for b in range(a + 1, len(shapes))
            if np.count_nonzero(moves[a] ^ moves[b]) >= (1 if b >= self._own else 2)
            and frozenset((shapes[a].name, shapes[b].name)) not in ignored
        ]
        self._pairs = np.array(pairs, dtype=int).reshape(-1, 2)
        first, second = self._pairs.T
        # Shape (P, J): the most m by which a radian of each joint changes the pair's distance.
        self.levers: Array = (levers[first] + levers[second]) * (moves[first] ^ moves[second])
        self.margins: Array = TRACKING_ERROR * self.levers.max(axis=1)  # m

    def _fit_margins(self, robot: Robot) -> None:
        """Narrow the margins of pairs that are near by design, and drop those that never part."""
        low = np.maximum(robot.lower, robot.home - np.pi)
        high = np.minimum(robot.upper, robot.home + np.pi)
        poses = np.random.default_rng(0).uniform(low, high, (_POSES, len(low)))
        at_home = self.distances(robot.home)
        widest = np.max([at_home, *map(self.distances, poses)], axis=0)
        is_own = self._pairs[:, 1] < self._own
        is_guess = np.array([shape.is_guess for shape in self._shapes], dtype=bool)
        is_guess = is_guess[self._pairs].any(axis=1)
        # Shape (J,): which joints could bring a guessed shape against something.
        self.blind = self.levers[is_guess].any(axis=0)
        # Only a first link can be sunk in an object by design. Otherwise the scene is wrong.
        is_plane = np.array([self._shapes[b].name == PLANE for b in self._pairs[:, 1]], dtype=bool)
        may_touch = is_own | is_plane | (np.count_nonzero(self.levers, axis=1) == 1)
        # A capsule is too rough to say that the robot cannot be where its owner puts it.
        usual = np.where(is_own & (is_guess | (at_home > _TOUCHING)), at_home, widest)
        keep = (usual > _TOUCHING) | ~may_touch
        self.unchecked = list(dict.fromkeys(map(self._names, np.flatnonzero(~keep).tolist())))
        fitted = np.where(may_touch, np.minimum(self.margins, usual / 2), self.margins)
        self._pairs, self.levers, self.margins = self._pairs[keep], self.levers[keep], fitted[keep]

    def _names(self, pair: int) -> tuple[str, str]:
        first, second = self._pairs[pair]
        return self._shapes[first].name, self._shapes[second].name

    def _body_frames(self, position: Array) -> Array:
        """Shape (J + 1, 4, 4). The last, which FIXED indexes, is the room's."""
        return np.concatenate([self._dynamics.joint_frames(position), np.eye(4)[None]])

    def _distance(self, a: int, a_place: object, b: int, b_place: object) -> float:
        self._result.clear()
        first, second = self._shapes[a].solid, self._shapes[b].solid
        found = float(coal.distance(first, a_place, second, b_place, self._request, self._result))
        return found if found > -1e9 else -_TOUCHING  # HPP-FCL can fail to measure an overlap


def _levers(robot: Robot, skeleton: Skeleton, shape: Shape) -> Array:
    """Shape (J,): the most m that a radian of each joint moves any point of a shape."""
    levers = np.zeros(len(robot.joints))
    reach = 0.0 if shape.body == FIXED else np.linalg.norm(shape.points, axis=1).max()
    for joint in skeleton.joints_above(shape.body):
        levers[joint] = reach if robot.revolute[joint] else robot.radian[joint]
        reach += np.linalg.norm(skeleton.parents[joint][1][:3, 3])
        if not robot.revolute[joint]:
            reach += min(max(-robot.lower[joint], robot.upper[joint]), skeleton.length)
    return levers
