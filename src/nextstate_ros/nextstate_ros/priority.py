"""Real-time scheduling for the nodes on the control path, where the system allows it."""

import os
import time

import psutil

_PRIORITY = 20  # below the 50 of ros2_control's own loop
_MOST_LOAD = 0.5  # of a core; a node that needs more could starve the robot's driver


class Priority:
    """Threads that start later, such as a model's reader, keep the ordinary priority."""

    def __init__(self) -> None:
        self.is_real_time = False
        self._checked = time.monotonic(), time.thread_time()

    def request(self) -> None:
        """Raise every thread, since the middleware's own deliver the messages."""
        self.is_real_time = _schedule(os.SCHED_RR | os.SCHED_RESET_ON_FORK, _PRIORITY)
        self._checked = time.monotonic(), time.thread_time()

    def drop_if_greedy(self) -> bool:
        """Call it now and then from the control thread. Says whether the priority was given up."""
        (then, used), self._checked = self._checked, (time.monotonic(), time.thread_time())
        if not self.is_real_time or self._checked[1] - used <= _MOST_LOAD * (
            time.monotonic() - then
        ):
            return False
        self.is_real_time = not _schedule(os.SCHED_OTHER | os.SCHED_RESET_ON_FORK, 0)
        return True


def _schedule(policy: int, priority: int) -> bool:
    for thread in psutil.Process().threads():
        try:
            os.sched_setscheduler(thread.id, policy, os.sched_param(priority))
        except ProcessLookupError:
            continue
        except OSError:
            return False
    return True
