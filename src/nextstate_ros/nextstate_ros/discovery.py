"""How long a newcomer must listen before it may conclude that a node is not there."""

import os

# Fast DDS 2.14 answers a newcomer once, best effort. One that misses the answer waits for the next
# announcement (every 3 s), and then perhaps for a heartbeat that brings the endpoints (every 1 s).
DISCOVERY_TIME = 4.0  # s
PRIVATE_VARIABLE = "NEXTSTATE_PRIVATE_DOMAIN"  # the id of a domain that was reserved while empty


def time_to_find_strangers() -> float:
    """Seconds after joining. A private domain has no strangers to wait for."""
    reserved = os.environ.get(PRIVATE_VARIABLE)
    return 0.0 if reserved and reserved == os.environ.get("ROS_DOMAIN_ID") else DISCOVERY_TIME
