"""Each node's memory and open files over time, as the operating system sees them."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import psutil

_MEGABYTE = 1e6


class MemoryWatch:
    """A restart hides a leak, so each node is judged on the process that lived longest."""

    def __init__(self) -> None:
        self._lives: defaultdict[tuple[str, int], list[tuple[float, float, int]]]
        self._lives = defaultdict(list)

    def sample(self, pids: Mapping[str, int], seconds: float) -> None:
        """Look at the running nodes, at some robot time."""
        for node, pid in pids.items():
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(pid)
                memory = process.memory_info()
                # Without the libraries' pages, which come and go with the machine's cache.
                own = (memory.rss - memory.shared) / _MEGABYTE
                self._lives[node, pid].append((seconds, own, process.num_fds()))

    def summary(self) -> dict[str, dict[str, Any]]:
        """By node. Growth is from the second tenth of a life, after warming up, to its last."""
        by_length = sorted(self._lives.items(), key=lambda life: life[1][-1][0] - life[1][0][0])
        return {node: _describe(np.array(samples)) for (node, _), samples in by_length}


def _describe(samples: np.ndarray[Any, Any]) -> dict[str, Any]:
    tenth = max(len(samples) // 10, 1)
    early = samples[tenth : 2 * tenth] if len(samples) > 1 else samples
    _, megabytes, files = np.median(samples[-tenth:], axis=0) - np.median(early, axis=0)
    return {
        "life_seconds": float(samples[-1, 0] - samples[0, 0]),
        "peak_mb": float(samples[:, 1].max()),
        "growth_mb": float(megabytes),
        "growth_open_files": float(files),
        "curve": samples[:, :2].round(2).tolist(),
    }
