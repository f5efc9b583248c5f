"""What makes a bag nextstate's own. The recorder and the reader both follow this."""

from collections.abc import Mapping

from nextstate.core.errors import InputError

FORMAT_VERSION = 1
METADATA_NAME = "nextstate"  # of the MCAP metadata record
VERSION_KEY = "nextstate_format_version"
ROBOT_KEY = "nextstate_robot"

STATE_TOPIC = "/joint_states"
COMMAND_TOPIC = "/command"
REFERENCE_TOPIC = "/reference"
MODE_TOPIC = "/monitor/mode"
ALARM_TOPIC = "/monitor/alarm"
CONTACT_TOPIC = "/monitor/contact"  # whether the tool presses on something, when that changes
TOUCH_TOPIC = "/monitor/touch"  # whether it is at a surface that it may touch, likewise
WRENCH_TOPIC, DEVIATION_TOPIC = "/external_wrench", "/external_wrench/deviation"
IMU_TOPIC = "/imu"
BASE_TOPIC = "/odom"  # the base that the policy took, whether estimated or measured


def check_version(labels: Mapping[str, str], source: object) -> None:
    """Refuse a bag that a later nextstate recorded."""
    found = labels.get(VERSION_KEY)
    if found is not None and found not in map(str, range(1, FORMAT_VERSION + 1)):
        raise InputError(
            f"{source}: the bag has format version {found!r}, and this nextstate reads versions "
            f"up to {FORMAT_VERSION}; upgrade it"
        )
