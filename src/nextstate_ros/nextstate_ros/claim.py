"""Which client's episode a node is working on."""

import time

from nextstate.core.errors import InputError

LEASE = 2.0  # s without a repeated request, after which a client counts as dead


class Claim:
    """Lets one client at a time run episodes, and a new one follow a dead one."""

    def __init__(self) -> None:
        self.id = 0
        self._renewed = -LEASE

    @property
    def expired(self) -> bool:
        """Whether the client has stopped asking."""
        return time.monotonic() - self._renewed > LEASE

    def take(self, episode: int, busy: bool) -> bool:
        """Take a request, and say whether it is for another episode than the last."""
        new = episode != self.id
        if new and busy and not self.expired:
            raise InputError("another client is running an episode on this graph")
        self.id, self._renewed = episode, time.monotonic()
        return new
