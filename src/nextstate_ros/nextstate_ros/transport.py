"""Keeps the nodes off Fast DDS's shared memory, through which one process can harm another.

Senders close the shared-memory port of a process that has been stopped for a few seconds. Once it
resumes it is deaf for good, and a deaf guard would steer the robot blindly.
"""

import os
from pathlib import Path

_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")


def prefer_udp() -> None:
    """Call it before ``rclpy.init``. A choice that the user has made stands."""
    in_folder = Path("DEFAULT_FASTRTPS_PROFILES.xml").exists()
    if any(map(os.environ.get, _PROFILE_VARIABLES)) or "FASTDDS_BUILTIN_TRANSPORTS" in os.environ:
        return
    if in_folder and os.environ.get("SKIP_DEFAULT_XML") != "1":
        return
    os.environ["FASTDDS_BUILTIN_TRANSPORTS"] = "UDPv4"
    os.environ[_PROFILE_VARIABLES[0]] = str(Path(__file__).with_name("fastdds.xml"))
