"""Loading models without holding up the control loop."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnxruntime  # noqa: F401  Importing it during a swap would block the loop for many ticks.
from nextstate_msgs.srv import LoadModel
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future

from nextstate.control.model import Model
from nextstate.control.model_files import load_model
from nextstate.control.stored import made_for
from nextstate.core.errors import InputError
from nextstate_ros.node import StackNode, explain


class ModelSlot:
    """A node's present model: first the ``model`` parameter's, then ``load_model``'s."""

    def __init__(self, node: StackNode) -> None:
        self._node = node
        self._reader = ThreadPoolExecutor(max_workers=1)  # so that swaps keep their order
        # Done now, no swap has to. And a thread that is there already gets the node's priority.
        self._reader.submit(made_for, node.robot).exception()
        self.model = self._read(node.settings.model)
        self.estimated: str | None = None  # the model that the latest estimate names

    @property
    def id(self) -> str:
        """For diagnostics."""
        return self.model.id if self.model else "none"

    @property
    def problem(self) -> str | None:
        """A node that starts again has its parameter's model, and not the one swapped in since."""
        if self.estimated is None or (theirs := self.estimated or "none") == self.id:
            return None
        return (
            f"this node has model {self.id} and sysid has {theirs}, so its estimates are ignored. "
            "Call load_model on all three nodes"
        )

    def serve(self, swap: Callable[[Model | None], None]) -> None:
        """Offer the service. ``swap`` runs on the control thread, between two ticks."""

        async def load(request: LoadModel.Request, response: LoadModel.Response) -> object:
            loaded = await self._read_in_background(request.folder)
            try:
                if isinstance(loaded, Exception):
                    raise InputError(explain(loaded))
                swap(loaded)
            except InputError as error:
                response.message = explain(error)
                self._node.get_logger().error(f"kept model {self.id}: {response.message}")
                return response
            self.model, self.estimated = loaded, None
            response.success, response.message = True, self.id
            self._node.get_logger().info(f"swapped in model {self.id}")
            return response

        # In the default group, the waiting request would lock every other callback out.
        self._node.serve(LoadModel, "load_model", load, ReentrantCallbackGroup())

    def _read(self, folder: str) -> Model | None:
        return load_model(Path(folder).expanduser(), self._node.robot) if folder else None

    def _read_in_background(self, folder: str) -> Future:
        executor = self._node.executor
        future = Future(executor=executor)

        def read() -> None:
            try:
                future.set_result(self._read(folder))
            except Exception as error:  # no model, however damaged, may end a node
                future.set_result(error)
            executor.wake()

        self._reader.submit(read)
        return future
