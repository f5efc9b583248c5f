"""Which ROS 2 is sourced. Launch files import this, so it needs only the standard library."""

import os
from pathlib import Path
from xml.etree import ElementTree

from nextstate.core.errors import InputError

_SUPPORTED = "jazzy"
_ITS_RCLPY = "7.1."  # a distribution keeps to one minor version
_REMEDY = "Source ROS 2 Jazzy, or use ./run in a shell that has no ROS 2 sourced"


def prefix_of(package: str) -> Path | None:
    """Where a ROS package is installed. The core may not import ROS's own index."""
    prefixes = map(Path, filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)))
    return next((p for p in prefixes if (p / "share" / package / "package.xml").is_file()), None)


def require_supported() -> None:
    """Others differ in the executor's private calls and in how controllers are switched."""
    name = os.environ.get("ROS_DISTRO") or _SUPPORTED
    if name != _SUPPORTED and os.environ.get("ROS_VERSION") != "1":  # ROS 1 is not in the way
        raise InputError(f"ROS_DISTRO: got '{name}'. Accepted: {_SUPPORTED}. {_REMEDY}")
    # Wheels and some source builds set no variable.
    if prefix := prefix_of("rclpy"):
        version = ElementTree.parse(prefix / "share/rclpy/package.xml").findtext("version", "")
        if not version.startswith(_ITS_RCLPY):
            raise InputError(
                f"the ROS 2 in {prefix} has rclpy {version}. "
                f"Accepted: {_SUPPORTED}, which has {_ITS_RCLPY}x. {_REMEDY}"
            )
