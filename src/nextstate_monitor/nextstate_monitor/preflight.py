"""The monitor's own run of ``nextstate check``, on what it has heard lately."""

import time
from collections import deque
from dataclasses import replace
from typing import Any

from nextstate.runtime.preflight.checks import preflight
from nextstate_monitor.stop_action import StopCaller
from nextstate_ros.node import StackNode
from nextstate_ros.survey import ControllerQuery, Heard, sensor_topics, survey_of
from nextstate_ros.waiting import Waiting

# Messages of each topic. Checking more would hold up a fallback that has the robot meanwhile.
_KEPT = 200
_LISTENING = 1.0  # s


class Preflight:
    """Keeps the latest messages, so that a request to arm need not wait for more."""

    def __init__(self, node: StackNode, stop: StopCaller, waiting: Waiting) -> None:
        self._node, self._stop, self._waiting = node, stop, waiting
        names = ("states", *sensor_topics(node.robot))
        self._heard = {name: deque[Heard](maxlen=_KEPT) for name in names}

    def keep(self, name: str, message: Any) -> None:
        """Take a message of ``states``, ``imu`` or ``odom``, from within its callback."""
        self._heard[name].append((self._node.received(), message))

    async def failure(self) -> str | None:
        """The checks that fail, with their fixes."""
        node, robot = self._node, self._node.robot
        self._stop.verify()
        query = ControllerQuery(node, robot)
        await self._waiting.until(lambda: query.poll() & (not self._stop.is_verifying))
        ended = max(self._heard["states"][-1][0], time.time() - robot.period)
        since = ended - max(_LISTENING, 20 * robot.period)
        sensors = [heard for name, heard in self._heard.items() if name != "states"]
        # A faster sensor's messages do not reach back as far.
        since = max([since, *(heard[0][0] for heard in sensors if len(heard) == _KEPT)])
        states = [each for each in self._heard["states"] if each[0] >= since]
        survey = query.finish(survey_of(node, robot, states, self._heard, ended))
        findings = preflight(robot, replace(survey, stop_problem=self._stop.problem))
        failed = [each for each in findings if each.status == "fail"]
        return " ".join(f"{each.check}: {each.detail}. {each.fix}" for each in failed) or None
