"""Keeps the nodes off Fast DDS's shared memory, through which one process can harm another.

A process that has been stopped for a few seconds can come back deaf, since senders have closed its
port. And when any program joins the domain, a sender may wait a third of a second on the new port.
"""

import os
from pathlib import Path

from rclpy.utilities import get_rmw_implementation_identifier

_RANGE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
_PROFILES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_LOOPBACK = Path(__file__).with_name("loopback.xml")


def prefer_udp() -> None:
    """Call it before ``rclpy.init``. A choice that the user has made stands."""
    if "fastrtps" not in get_rmw_implementation_identifier():
        return
    os.environ.setdefault("FASTDDS_BUILTIN_TRANSPORTS", "UDPv4")
    # For this range ROS adds shared memory regardless, so a profile has to stand in for it.
    if os.environ.get(_RANGE) == "LOCALHOST" and _LOOPBACK.is_file() and not _is_customised():
        os.environ.update(dict.fromkeys(_PROFILES, str(_LOOPBACK)), **{_RANGE: "SYSTEM_DEFAULT"})


def _is_customised() -> bool:
    in_folder = Path("DEFAULT_FASTRTPS_PROFILES.xml").exists()
    chosen = (*_PROFILES, "ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "ROS_LOCALHOST_ONLY")
    return any(map(os.environ.get, chosen)) or (
        in_folder and os.environ.get("SKIP_DEFAULT_XML") != "1"
    )
