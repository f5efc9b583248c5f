"""A ROS domain that nothing else uses, and that cannot leave this machine."""

import os
import random
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from nextstate.core.errors import InputError
from nextstate_ros.discovery import PRIVATE_VARIABLE

_DOMAINS = range(1, 101)  # higher ones' ports collide with the system's ephemeral ports
_FIRST_PORT, _PORTS_PER_DOMAIN = 7400, 250  # fixed by the DDS wire protocol
_PORTS_IN_USE = 80  # at the start of a domain's range: multicast, then two for each process
_REACHING_OUT = (
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "ROS_SUPER_CLIENT",
    "ROS_LOCALHOST_ONLY",
    "CYCLONEDDS_URI",
    "FASTDDS_BUILTIN_TRANSPORTS",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "FASTDDS_ENVIRONMENT_FILE",
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "RMW_FASTRTPS_USE_QOS_FROM_XML",
    "RMW_IMPLEMENTATION",  # the default one is known to keep to loopback
)


class PrivateDomain:
    """Reserved until ``close``, by holding the last port of its range."""

    def __init__(self) -> None:
        for domain in random.SystemRandom().sample(_DOMAINS, len(_DOMAINS)):
            if str(domain) != os.environ.get("ROS_DOMAIN_ID") and (lock := _reserve(domain)):
                self.id, self._lock = domain, lock
                return
        raise InputError("every ROS domain from 1 to 100 is in use on this machine")

    def variables(self) -> dict[str, str]:
        """This process's environment, changed for a node in this domain."""
        kept = {name: value for name, value in os.environ.items() if name not in _REACHING_OUT}
        return kept | {
            "ROS_DOMAIN_ID": str(self.id),
            PRIVATE_VARIABLE: str(self.id),
            "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
            "SKIP_DEFAULT_XML": "1",  # or Fast DDS reads a profile in the working folder
            "GZ_IP": "127.0.0.1",
        }

    @contextmanager
    def entered(self) -> Iterator[None]:
        """For starting a context and its nodes here: rclpy reads these only from the process."""
        before = dict(os.environ)
        _replace_environment(self.variables())
        try:
            yield
        finally:
            _replace_environment(before)

    def close(self) -> None:
        """Give the domain up."""
        self._lock.close()


def _reserve(domain: int) -> socket.socket | None:
    first = _FIRST_PORT + _PORTS_PER_DOMAIN * domain
    lock = _bind(first + _PORTS_PER_DOMAIN - 1)
    if lock is None:
        return None
    for port in range(first, first + _PORTS_IN_USE):
        if (probe := _bind(port)) is None:
            lock.close()
            return None
        probe.close()
    return lock


def _bind(port: int) -> socket.socket | None:
    udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        udp.bind(("127.0.0.1", port))
    except OSError:
        udp.close()
        return None
    return udp


def _replace_environment(variables: Mapping[str, str]) -> None:
    for name in set(os.environ) - set(variables):
        del os.environ[name]
    os.environ.update({k: v for k, v in variables.items() if os.environ.get(k) != v})
