"""Which points bear the robot, and what they say about the motion of its base.

With no contact sensors, a point counts by how low it is and how little its velocity changed over
the tick. That change needs no estimate, so a wrong one cannot shut out its own correction.
"""

import math
from typing import NamedTuple

from nextstate.estimation.base.footing import Point, Vector
from nextstate.estimation.base.springs import Spring

_LEAST_LOAD = 1.0  # m/s^2 of support, below which the robot may be in flight
_TOUCH = 0.002  # m above the floor, or above the lowest point, that may still be touching
_MOST_SHOCK = 1.5  # m/s of change in a tick, beyond which a point has landed or left within it
_MOST_SLIDE = 2.0  # m/s
_HEIGHT_NOISE = 0.001  # m
_DEPTH_ERROR = 0.4  # share of a depth that comes from the source's contact law
_SHOCK_TIME = (
    0.01  # m of standard deviation in height for each m/s by which a point's velocity changed
)
_SLIDE_TIME = 0.005  # the same for each m/s of its speed along the floor
_VELOCITY_NOISE = 0.02  # m/s
_HARD_SHOCK = 0.25  # m/s of change in a tick, above which it grows with its square
_CREEP_ERROR = 0.2  # share of the creep that comes from the source's contact law
_CONE_SLIP = 0.2  # m/s expected of a foot at the edge of its friction cone


class BaseMotion(NamedTuple):
    """The estimate over the last tick."""

    time: float  # s that it lasted
    height: float  # m, of the base at its end
    velocity: Vector  # m/s, of the base at its end
    velocity_before: Vector
    load: Vector  # the floor's mean force, in m/s^2 of the whole robot
    softness: float  # 1 on a floor that yields as the source's does, 0 on a rigid one


class Miss(NamedTuple):
    """How much more a quantity is than estimated."""

    error: float
    variance: float
    creep: float  # how much of the error one more unit of softness would explain


class Stance(NamedTuple):
    """The errors of the estimate as the feet see them."""

    height: Miss  # m
    lead: float  # s: an error in vertical velocity shows in ``height``, times this
    velocity: tuple[Miss, Miss]  # m/s along x and y
    unsteadiness: float  # the variance of ``velocity`` if its size is no sign of slipping


class _Foot(NamedTuple):
    """A point that was down for the whole tick."""

    gap: float  # m that the base has to sink before it bears any load
    spring: Spring
    yielded: float  # m of that which come from its motion
    slide: tuple[float, float]  # m/s
    swerve: Vector  # m by which MuJoCo's law differs from a spring and damper on that point
    shock: float  # m/s by which its velocity changed


def read_stance(points: list[Point], motion: BaseMotion) -> Stance | None:
    """None in flight, and until a foot has been down for a whole tick."""
    if not points or motion.load[2] < _LEAST_LOAD:
        return None
    ceiling = max(motion.height + points[0].height, -points[0].spring.slack) + _TOUCH
    feet = sorted(foot for point in points if (foot := _foot(point, motion, ceiling)))
    if not feet:
        return None
    # Lower the base until the points that it presses in bear the load between them.
    stiffness = moment = grip = sink = 0.0
    for foot in feet:
        if stiffness and foot.gap >= sink:
            break
        stiffness, grip = stiffness + foot.spring.stiffness, grip + foot.spring.grip
        moment += foot.spring.stiffness * foot.gap
        sink = (motion.load[2] + moment) / stiffness
    lead = feet[0].spring.damping_time - motion.time / 2
    return Stance(_height(feet, motion, sink, stiffness), lead, *_velocity(feet, motion, grip))


def _foot(point: Point, motion: BaseMotion, ceiling: float) -> _Foot | None:
    time, spring, (x, y, z) = motion.time, point.spring, point.velocity
    (ex, ey, ez), (ox, oy, oz) = motion.velocity, motion.velocity_before
    (bx, by, bz), (hx, hy, hz) = point.velocity_before, point.velocity_held
    x, y, z = x + ex, y + ey, z + ez
    dx, dy, dz = x - bx - ox, y - by - oy, z - bz - oz
    above, rise = motion.height + point.height, z - dz / 2
    if above > ceiling or above - time * rise > ceiling + _TOUCH:
        return None
    shock, inertia = math.hypot(dx, dy, dz), spring.inertia_time / time
    if shock > _MOST_SHOCK or math.hypot(x, y) > _MOST_SLIDE:
        return None
    # MuJoCo leaves centripetal acceleration out of its law, and holds a sunken sole halfway down.
    lever, (roll, pitch, _) = spring.damping_time * max(-above, 0.0) / 2, point.spin
    swerve = (
        inertia * (hx - bx) - lever * pitch,
        inertia * (hy - by) + lever * roll,
        inertia * (hz - bz),
    )
    # The law is linear, so it holds for the means over the tick.
    yielded = spring.damping_time * rise + inertia * dz - time / 2 * (z - dz / 4)
    gap = above + spring.slack + yielded - motion.softness * swerve[2]
    ahead = inertia / spring.damping_time - 0.5
    slide = (x + ahead * dx, y + ahead * dy)
    return _Foot(gap, spring, yielded, slide, swerve, shock)


def _height(feet: list[_Foot], motion: BaseMotion, sink: float, stiffness: float) -> Miss:
    load = motion.load[2]
    variance, creep = _HEIGHT_NOISE**2 + (_DEPTH_ERROR * load / stiffness) ** 2, 0.0
    for foot in feet:
        if foot.gap < sink:
            slid = _SLIDE_TIME * math.hypot(*foot.slide)
            deviation = math.hypot(_SHOCK_TIME * foot.shock, slid, _DEPTH_ERROR * foot.yielded)
            variance += foot.spring.stiffness * (sink - foot.gap) / load * deviation**2
            creep -= foot.spring.stiffness / stiffness * foot.swerve[2]
    return Miss(-sink, variance, creep)


def _velocity(
    feet: list[_Foot], motion: BaseMotion, grip: float
) -> tuple[tuple[Miss, Miss], float]:
    """Feet err together, so their mean is taken as no better than the best of them."""
    load_x, load_y, load = motion.load
    strain = math.hypot(load_x, load_y) / (feet[0].spring.friction * load + 1e-9)
    noise = math.hypot(_VELOCITY_NOISE, _CONE_SLIP * min(strain, 1.0) ** 2)
    total = mean_x = mean_y = mean_creep_x = mean_creep_y = 0.0
    least = steadiest = math.inf
    for foot in feet:
        creep_x = (load_x / grip - foot.swerve[0]) / foot.spring.damping_time
        creep_y = (load_y / grip - foot.swerve[1]) / foot.spring.damping_time
        x, y = foot.slide[0] + motion.softness * creep_x, foot.slide[1] + motion.softness * creep_y
        shaken = foot.shock * (1 + foot.shock / _HARD_SHOCK)
        steady = math.hypot(noise, shaken, _CREEP_ERROR * creep_x, _CREEP_ERROR * creep_y) ** 2
        variance = steady + x * x + y * y  # a foot that seems to slip probably does
        total, mean_x, mean_y = total + 1 / variance, mean_x + x / variance, mean_y + y / variance
        mean_creep_x += creep_x / variance
        mean_creep_y += creep_y / variance
        least, steadiest = min(least, variance), min(steadiest, steady)
    along_x = Miss(-mean_x / total, least, mean_creep_x / total)
    return (along_x, Miss(-mean_y / total, least, mean_creep_y / total)), steadiest
