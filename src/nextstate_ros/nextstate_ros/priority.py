"""Real-time priority and CPU pinning for the nodes on the control path, where the system allows."""

import os
import re
import time

import psutil

from nextstate.core.errors import InputError

HIGHEST = 98  # the watchdog takes one more
_MOST_LOAD, _MOST_SHARED_LOAD = 0.5, 0.9  # of a core; more could starve the robot's driver
_LOAD_WINDOW = 0.9  # s
_CPU_LIST = re.compile(r"([0-9]{1,4}(-[0-9]{1,4})?(,|$))*", re.ASCII)


def cpu_numbers(text: str) -> set[int]:
    """The CPUs of a list as ``taskset`` takes it. Empty text names none."""
    if _CPU_LIST.fullmatch(text):
        ends = [part.split("-") for part in text.split(",") if part]
        spans = [range(int(pair[0]), int(pair[-1]) + 1) for pair in ends]
        if all(spans):
            return {number for span in spans for number in span}
    raise InputError(f"cpus: got '{text}'. Accepted: CPU numbers, such as 3, 2,3 or 2-3")


class Priority:
    """Of a whole process. A lesser thread that held Python's lock would hold up the others."""

    def __init__(self, is_shared: bool = False) -> None:
        self.is_real_time = False
        self._most_load = _MOST_SHARED_LOAD if is_shared else _MOST_LOAD
        self._checked = time.monotonic(), time.process_time()

    def request(self, level: int, cpus: str = "", precedence: int = 0) -> list[str]:
        """Change every thread, since the middleware's own deliver the messages.

        Level 0 leaves the priority alone, and ``precedence`` is added if the limit has room for it.
        Returns a sentence for whatever was refused.
        """
        refusals = []
        if cpus and not _pin(cpu_numbers(cpus)):
            allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))))
            refusals.append(f"cpus:={cpus} was refused, so the control loop runs on CPUs {allowed}")
        policy, levels = os.SCHED_RR | os.SCHED_RESET_ON_FORK, (level + precedence, level)
        self.is_real_time = level > 0 and any(_schedule(policy, each) for each in levels)
        if level and not self.is_real_time:
            refusals.append(
                "real-time priority was refused, so other programs can delay the control loop. It "
                f"takes root, or `ulimit -r` of {level + 1} or more. priority:=0 does not ask"
            )
        self._checked = time.monotonic(), time.process_time()
        return refusals

    def drop_if_greedy(self) -> bool:
        """Call it now and then. Says whether the priority was given up."""
        (then, used), now = self._checked, time.monotonic()
        if not self.is_real_time or now - then < _LOAD_WINDOW:
            return False
        self._checked = now, time.process_time()
        if self._checked[1] - used <= self._most_load * (now - then):
            return False
        self.is_real_time = not _schedule(os.SCHED_OTHER | os.SCHED_RESET_ON_FORK, 0)
        return True


def _schedule(policy: int, level: int) -> bool:
    for thread in psutil.Process().threads():
        try:
            os.sched_setscheduler(thread.id, policy, os.sched_param(level))
        except ProcessLookupError:
            continue
        except OSError:
            return False
    return True


def _pin(cpus: set[int]) -> bool:
    """The system quietly leaves out CPUs that it lacks, as long as one remains."""
    for thread in psutil.Process().threads():
        try:
            os.sched_setaffinity(thread.id, cpus)
        except ProcessLookupError:
            continue
        except OSError:
            return False
    return os.sched_getaffinity(0) == cpus
