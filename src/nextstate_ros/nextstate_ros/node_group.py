"""The nodes of one process: they are served together, and each can end without the others."""

import threading
import time
from collections.abc import Sequence

from nextstate_ros.executor import LoopExecutor
from nextstate_ros.node import StackNode, explain

_LONGEST_LINGER = 3.0  # s; ros2 launch escalates after 5
_LINGER_POLL = 0.02  # s


class NodeGroup:
    """A node that has to end lingers first: for its stop action, or to record the last Steps."""

    def __init__(
        self, executor: LoopExecutor, nodes: Sequence[StackNode], stopping: threading.Event
    ) -> None:
        self._executor = executor
        for node in nodes:
            executor.take_on(node)
        self.failure: Exception | None = None  # the last that ended a node
        self._stopping = stopping
        self._leaving: dict[StackNode, float] = {}  # since when

    def run(self) -> None:
        """Return once every node has ended."""
        while self._executor.nodes:
            if self._stopping.is_set():
                self._dismiss(self._executor.nodes)
            if self._leaving and self._may_end():
                self._end()
            else:
                self._turn()

    def _turn(self) -> None:
        executor = self._executor
        try:
            if self._leaving:
                executor.turn(_LINGER_POLL)
            else:
                executor.turn()
        except Exception as error:
            known = executor.serving in executor.nodes
            for node in [executor.serving] if executor.serving and known else executor.nodes:
                self._blame(node, error)

    def _blame(self, node: StackNode, error: Exception) -> None:
        if node in self._leaving:  # whatever ended it may happen again
            node.warn(explain(error))
            return
        node.get_logger().fatal(explain(error))
        self.failure = None if self._stopping.is_set() else error
        self._dismiss([node])

    def _dismiss(self, nodes: Sequence[StackNode]) -> None:
        for node in nodes:
            if node not in self._leaving:
                self._leaving[node] = time.monotonic()
                if node.connected:
                    node.wind_down()

    def _may_end(self) -> bool:
        """They go together, since destroying one would hold up another's fallback."""
        waits = [(node, time.monotonic() - since) for node, since in self._leaving.items()]
        answers = [
            not node.connected or waited >= _LONGEST_LINGER or node.may_end(waited)
            for node, waited in waits
        ]
        return all(answers)

    def _end(self) -> None:
        while self._leaving:
            node, _ = self._leaving.popitem()
            if not node.finalized:
                node.trigger_shutdown()
            self._executor.drop(node)
            node.destroy_node()
