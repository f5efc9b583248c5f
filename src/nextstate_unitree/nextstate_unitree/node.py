"""The bridge node: ``LowState`` in, ``LowCmd`` out, and damping when the stack goes silent."""

import importlib
import math
import time
from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.serialization import serialize_message
from std_srvs.srv import Trigger

from nextstate.core.errors import InputError
from nextstate_ros import topics, wire
from nextstate_ros.diagnostics import ERROR, OK, WARN, Health
from nextstate_ros.node import StackNode
from nextstate_ros.process import run_node
from nextstate_ros.waiting import Waiting
from nextstate_unitree.low_command import LowCommander
from nextstate_unitree.low_state import LowState
from nextstate_unitree.models import Model, model_of
from nextstate_unitree.release import why_it_would_drop
from nextstate_unitree.sensors import SensorPublisher

_PERIOD = 0.002  # s between two commands
_STALE = 0.1  # s without a new state
_LINGER = 0.2  # s of damping before the process ends
_RELEASE_TRIES, _RELEASE_WAIT = 4, 2.0  # and s for each
_WARM, _HOT = 70.0, 85.0  # degrees Celsius of a motor's casing
_LOW_BATTERY = 20  # %
_HOW_TO_RELEASE = "Once it lies or hangs: nextstate unitree release"


class UnitreeNode(StackNode):
    """It takes no commands while the vendor's controller has the robot."""

    name = "unitree"
    urgent = True
    precedence = 1  # it has to act when the stack spins

    def load(self) -> None:
        self._model = model_of(self.robot)
        self._messages = _messages_of(self._model)

    def connect(self) -> None:
        from nextstate_unitree.switcher import MotionSwitcher  # it needs the vendor's messages

        if self.discovered_publishers_of(self.robot.spec.state_topic):
            topic = self.resolve_topic_name(self.robot.spec.state_topic)
            raise InputError(f"{topic} already has a publisher. End the other bridge or simulation")
        self._sensors = SensorPublisher(self, self._model)
        self._commander = LowCommander(self.robot, self._model)
        self._switcher, self._waiting = MotionSwitcher(self), Waiting(self)
        self._state: LowState | None = None
        self._heard, self._is_ending = -math.inf, False
        self._charge: int | None = None
        self._stop_listening: Callable[[], None] | None = None
        self._is_listening = False
        self._commands = self.publisher(
            topics.Topic("/lowcmd", self._messages.LowCmd, topics.NEWEST)
        )
        states = topics.Topic("/lowstate", self._messages.LowState, topics.SENSOR, raw=True)
        self.subscribe(states, self.meter.around(self._on_state), wakes=False)
        if name := self._model.battery_topic:
            battery = topics.Topic(name, self._messages.BmsState, topics.EVERY_TICK)
            self.subscribe(battery, self._on_battery, wakes=False)
        self.every(_PERIOD, self._on_timer)
        self.serve(Trigger, "release", self._on_release, ReentrantCallbackGroup())

    def wind_down(self) -> None:
        self._is_ending = True
        self._commander.expire()

    def may_end(self, waited: float) -> bool:
        return waited > _LINGER

    def health(self) -> Health:
        if self._state is None or self._is_stale:
            return Health(ERROR, "no new state on /lowstate")
        temperatures = self._state.motors("temperature").tolist()
        names = (f"temperature_c/{name}" for name in self._model.motors)
        values = {name: f"{each:.0f}" for name, each in zip(names, temperatures, strict=True)}
        charge = next(iter(self._state.field("soc")), self._charge)
        values |= {} if charge is None else {"battery_percent": str(charge)}
        if volts := self._state.field("power_v"):
            values["battery_v"] = f"{volts[0]:.1f}"
        hottest, motor = max(zip(temperatures, self._model.motors, strict=True))
        if hottest >= _WARM:
            return Health(
                ERROR if hottest >= _HOT else WARN, f"{motor} is at {hottest:.0f} C", values
            )
        if charge is not None and charge <= _LOW_BATTERY:
            return Health(WARN, f"the battery is at {charge} %", values)
        if not self._is_listening:
            return Health(
                WARN, f"the vendor's controller may have the robot. {_HOW_TO_RELEASE}", values
            )
        if self._commander.is_timed_out(time.monotonic()):
            return Health(WARN, "no commands: the motors are damping", values)
        return Health(OK, "ok", values)

    @property
    def _is_stale(self) -> bool:
        return time.monotonic() - self._heard > _STALE

    def _on_state(self, data: bytes) -> None:
        if (values := self._model.state.unpack(data)) is None:
            self.warn(f"dropped a /lowstate that is not a {self._model.name}'s")
            return
        self._state, self._heard = LowState(self._model, values), self.arrival()
        self._sensors.add(self._state, self.received())

    def _on_battery(self, message: Any) -> None:
        self._charge = message.soc

    def _on_command(self, message: Any) -> None:
        if (command := wire.joint_command_of(self.robot, message)) is None:
            self.warn("dropped a command without finite values and gains for each joint")
        elif self._state and self._is_listening and not (self._is_ending or self._is_stale):
            self._commander.take(command, self._state.motors("q"), self.arrival())

    def _on_timer(self) -> None:
        self._waiting.poll()
        if (is_free := self._switcher.controller == "") != self._is_listening:
            self._is_listening = is_free
            self._commander.forget()
            self.executor.create_task(self._subscribe_anew)  # a timer may not, under this executor
            self.executor.wake()
        machine = next(iter(self._state.field("mode_machine")), 0) if self._state else 0
        if message := self._commander.message(machine, time.monotonic()):
            self._commands.publish(message)

    def _subscribe_anew(self) -> None:
        """Without a subscriber, the monitor refuses to move the robot, and says why."""
        if self._stop_listening:
            self._stop_listening()
            self._stop_listening = None
        if self.connected and self._is_listening:
            topic = wire.command_topic(self.robot)
            self._stop_listening = self.subscribe(topic, self._on_command, wakes=False)
        owner = "nextstate" if self._is_listening else "the vendor's controller"
        self.get_logger().info(f"{owner} has the motors")

    async def _on_release(self, _: Trigger.Request, response: Trigger.Response) -> object:
        problem = await self._release()
        response.success = problem is None
        response.message = (
            f"cannot release: {problem}" if problem else "released; nextstate has the motors"
        )
        return response

    async def _release(self) -> str | None:
        switcher = self._switcher
        for _ in range(_RELEASE_TRIES):
            if switcher.controller == "":
                return None
            if self._state is None or self._is_stale:
                return "no new state has come on /lowstate"
            if problem := why_it_would_drop(self._model, self._state):
                return f"{problem}. Lay it down or hang it up, and damp it with the vendor's remote"
            if not switcher.exists and self.count_publishers("/lowcmd") == 1:
                switcher.controller = ""  # a simulator, in which nothing else commands the motors
            switcher.release()
            await self._wait_for_release(time.monotonic() + _RELEASE_WAIT)
        if switcher.controller is None:
            return "the robot's motion switcher does not answer"
        return (
            f"the controller '{switcher.controller}' is still active"
            if switcher.controller
            else None
        )

    async def _wait_for_release(self, deadline: float) -> None:
        await self._waiting.until(lambda: self._is_listening or time.monotonic() > deadline)


def _messages_of(model: Model) -> Any:
    try:
        importlib.import_module("unitree_api.msg")
        messages = importlib.import_module(f"{model.package}.msg")
    except ImportError as error:
        raise InputError(
            f"{error}. Build unitree_api and {model.package} from unitreerobotics/unitree_ros2, "
            "and source that workspace: docs/unitree.md"
        ) from error
    for kind, layout in ((messages.LowState, model.state), (messages.LowCmd, model.command)):
        if (size := len(serialize_message(kind()))) != layout.size:
            raise InputError(
                f"{model.package}/{kind.__name__} takes {size} bytes here, and {layout.size} in "
                "the version that this bridge knows, unitree_ros2 at eea2719"
            )
    return messages


def main() -> None:
    run_node(UnitreeNode)
