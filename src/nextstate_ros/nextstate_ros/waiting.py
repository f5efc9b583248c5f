"""Services that take longer than a callback may."""

from collections.abc import Callable

from rclpy.task import Future

from nextstate_ros.node import StackNode


class Waiting:
    """Lets a service wait for a condition while the node goes on. Call ``poll`` on a timer."""

    def __init__(self, node: StackNode) -> None:
        self._node = node
        self._waiting: list[tuple[Callable[[], bool], Future]] = []

    async def until(self, condition: Callable[[], bool]) -> None:
        """Return once it holds."""
        if not condition():
            self._waiting.append((condition, future := Future(executor=self._node.executor)))
            await future

    def poll(self) -> None:
        """Resume those whose condition has come true."""
        for entry in [each for each in self._waiting if each[0]()]:
            self._waiting.remove(entry)
            entry[1].set_result(None)
            self._node.executor.wake()
