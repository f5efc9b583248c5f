"""What a person asks of the monitor: by service, and on a legged robot by gamepad."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from rclpy.callback_groups import ReentrantCallbackGroup
from sensor_msgs.msg import Joy
from std_srvs.srv import Trigger

from nextstate.policy.gamepad import Gamepad
from nextstate.safety.alarm import Verdict
from nextstate_ros import topics
from nextstate_ros.node import StackNode
from nextstate_ros.waiting import Waiting


class Requests:
    """``quick`` ones are answered at once. ``slow`` ones check the robot first, one at a time."""

    def __init__(
        self,
        node: StackNode,
        waiting: Waiting,
        quick: Mapping[str, Callable[[], Verdict]],
        slow: Mapping[str, Callable[[], Awaitable[Verdict]]],
        announce: Callable[[Verdict], None],
    ) -> None:
        self._node, self._waiting = node, waiting
        self._quick, self._slow, self._announce = quick, slow, announce
        self._under_way: str | None = None
        self._verdict = Verdict(False, "")
        for name in quick:
            node.serve(Trigger, name, partial(self._on_quick, name))
        for name in slow:
            # In the default group, the waiting request would lock every other callback out.
            node.serve(Trigger, name, self._server(name), ReentrantCallbackGroup())

    def listen_to_gamepad(self, next_posture: Callable[[], str]) -> None:
        """``next_posture`` names the request that the stand button makes at the moment."""
        gamepad = Gamepad(self._node.robot.spec.gamepad)

        def on_joy(message: Joy) -> None:
            presses = gamepad.presses(message.buttons, message.header.frame_id)
            if len(message.buttons) <= self._node.robot.spec.gamepad.damp:
                self._node.warn(
                    "the gamepad lacks the button gamepad.damp, so its buttons do nothing"
                )
            elif "damp" in presses:
                self._announce(self._quick["stop"]())
            elif gamepad.is_damping(message.header.frame_id):  # whoever arms meanwhile
                self._quick["stop"]()
            elif "reset" in presses:
                self._announce(self._quick["reset"]())
            elif "stand" in presses or "walk" in presses:
                name = next_posture() if "stand" in presses else "arm"
                self._node.executor.create_task(self._ask, name)
                self._node.executor.wake()

        self._node.subscribe(topics.JOY, on_joy)

    def _on_quick(self, name: str, _: Trigger.Request, response: Trigger.Response) -> object:
        self._announce(verdict := self._quick[name]())
        response.success, response.message = verdict.ok, verdict.message
        return response

    def _server(self, name: str) -> Callable[..., Awaitable[object]]:
        async def serve(_: Trigger.Request, response: Trigger.Response) -> object:
            verdict = await self._ask(name)
            response.success, response.message = verdict.ok, verdict.message
            return response

        return serve

    async def _ask(self, name: str) -> Verdict:
        """The same request, made again while it is under way, gets that one's answer."""
        if self._under_way is None:
            self._under_way = name
            self._verdict = await self._slow[name]()
            self._under_way = None
            self._announce(self._verdict)
        elif self._under_way != name:
            return Verdict(False, f"cannot {name}: a request to {self._under_way} is under way")
        await self._waiting.until(lambda: self._under_way is None)
        return self._verdict
