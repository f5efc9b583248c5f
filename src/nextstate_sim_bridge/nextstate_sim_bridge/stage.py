"""The true state on its way from the bridge to its cameras. No other node may read it."""

import numpy as np
from std_msgs.msg import Float64MultiArray

from nextstate.robot.robot import Robot
from nextstate.sim.gaps.scene_sensors import Stage
from nextstate_ros.topics import EVERY_TICK, Topic

# ROS's tools hide a name with a part that starts with an underscore.
STAGE = Topic("sim_bridge/_stage", Float64MultiArray, EVERY_TICK, drives_ticks=True)
_HALF = 2**32  # a seed goes in two parts, since a float64 holds only 53 bits


def stage_message(stage: Stage) -> Float64MultiArray:
    """As one row of numbers."""
    counts = [stage.tick, *divmod(stage.seed, _HALF)]
    return Float64MultiArray(data=np.r_[counts, stage.position, stage.objects.ravel()].tolist())


def stage_of(robot: Robot, message: Float64MultiArray) -> Stage:
    """The reverse."""
    counts, position, objects = np.split(np.array(message.data), [3, 3 + len(robot.joints)])
    tick, high, low = map(int, counts)
    return Stage(tick, high * _HALF + low, position, objects.reshape(-1, 7))
