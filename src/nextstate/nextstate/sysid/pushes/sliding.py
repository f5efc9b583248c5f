"""How an object slides when a tool pushes it slowly: quasi-static, with Coulomb friction.

Its weight rests on points of its support. It takes the motion that the push allows at the least
power of friction (Peshkin and Sanderson, 1989), which reweighted least squares finds. Neither its
mass nor its support's coefficient changes that motion; they only set the force.
"""

import math

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.kernels import Matrix, Stack, Vector, kernel

_CREEP = 0.02  # of the push's speed; a slower point has viscous friction, to keep it smooth


@kernel
def nearest_side(sides: Stack, x: float, y: float) -> tuple[float, float, float]:
    """How far a point is outside convex polygons, and the inward normal there.

    ``sides`` has shape (polygons, sides, 3): an outward normal and an offset.
    """
    gap, inward_x, inward_y = math.inf, 0.0, 0.0
    for polygon in sides:
        farthest, chosen = -math.inf, 0
        for index in range(len(polygon)):
            outside = polygon[index, 0] * x + polygon[index, 1] * y + polygon[index, 2]
            if outside > farthest:
                farthest, chosen = outside, index
        if farthest < gap:
            gap, inward_x, inward_y = farthest, -polygon[chosen, 0], -polygon[chosen, 1]
    return gap, inward_x, inward_y


@kernel
def _limit_surface(feet: Matrix, twist: Vector, creep: float) -> tuple[float, float, float, float]:
    """Near a twist, friction is viscous: its centre, its squared radius and its coefficient."""
    total, x, y, square = 0.0, 0.0, 0.0, 0.0
    for index in range(len(feet)):
        foot_x, foot_y = feet[index, 0], feet[index, 1]
        along, across = twist[0] - twist[2] * foot_y, twist[1] + twist[2] * foot_x
        weight = feet[index, 2] / math.sqrt(along**2 + across**2 + creep**2)
        total, x, y = total + weight, x + weight * foot_x, y + weight * foot_y
        square += weight * (foot_x**2 + foot_y**2)
    x, y = x / total, y / total
    return x, y, max(square / total - x**2 - y**2, 1e-10), total


@kernel
def slide(
    start: Vector, path: Matrix, sides: Stack, feet: Matrix, radius: float, friction: float
) -> tuple[Array, Array]:
    """The object's x, y and yaw after a round tool has followed ``path`` (K, 2), in small steps.

    Also the force on it at each step (K, 2), as a share of that which drags it without turning.
    ``feet`` (N, 3) are x, y and a share of the weight. ``friction`` is the tool's on the object.
    """
    pose, twist, forces = start.copy(), np.zeros(3), np.zeros((len(path), 2))
    for step in range(1, len(path)):
        cos, sin = math.cos(pose[2]), math.sin(pose[2])
        apart_x, apart_y = path[step, 0] - pose[0], path[step, 1] - pose[1]
        tool_x, tool_y = cos * apart_x + sin * apart_y, cos * apart_y - sin * apart_x
        gap, normal_x, normal_y = nearest_side(sides, tool_x, tool_y)
        depth = radius - gap
        if depth <= 0:
            continue
        x, y = tool_x + radius * normal_x, tool_y + radius * normal_y
        world_x, world_y = cos * normal_x - sin * normal_y, sin * normal_x + cos * normal_y
        move_x, move_y = path[step, 0] - path[step - 1, 0], path[step, 1] - path[step - 1, 1]
        inward = max(move_x * world_x + move_y * world_y, depth)
        sideways = (move_y * world_x - move_x * world_y) * depth / inward
        for _ in range(3 if twist[0] or twist[1] else 12):
            centre_x, centre_y, square, drag = _limit_surface(feet, twist, _CREEP * depth)
            lever = (x - centre_x) * normal_y - (y - centre_y) * normal_x
            reach = (x - centre_x) * normal_x + (y - centre_y) * normal_y
            # How the point of contact yields to a force along the normal, and across it.
            along, both, across = square + lever**2, lever * reach, square + reach**2
            pressing = max(across * depth - both * sideways, 1e-30)
            slant = min(max((along * sideways - both * depth) / pressing, -friction), friction)
            size = depth * square / max(along + slant * both, 0.1 * along)
            twist[2] = size * (lever + slant * reach) / square
            twist[0] = size * (normal_x - slant * normal_y) + twist[2] * centre_y
            twist[1] = size * (normal_y + slant * normal_x) - twist[2] * centre_x
        forces[step, 0] = drag * size * (world_x - slant * world_y)
        forces[step, 1] = drag * size * (world_y + slant * world_x)
        pose[0] += cos * twist[0] - sin * twist[1]
        pose[1] += sin * twist[0] + cos * twist[1]
        pose[2] += twist[2]
    return pose, forces
