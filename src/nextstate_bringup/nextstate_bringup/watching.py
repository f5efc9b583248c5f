"""Feeding ``nextstate watch``. It reads only the slow topics, so it costs the graph little."""

import time
from typing import Any

from nextstate.runtime.dashboard import Dashboard, NodeReport
from nextstate_bringup import arguments
from nextstate_bringup.client import GraphClient
from nextstate_ros import topics


class GraphWatcher:
    """Listens in the environment's domain."""

    def __init__(self, namespace: str) -> None:
        namespace = arguments.check_namespace(namespace)
        self.dashboard = board = Dashboard(namespace)
        self._client = client = GraphClient(namespace)
        client.listen(topics.DIAGNOSTICS, self._on_diagnostics)
        client.listen(topics.ESTIMATE, lambda m: board.on_estimate(m.names, m.values, m.deviations))
        client.listen(topics.ALARM, lambda m: board.on_alarm(f"{time.strftime('%X')} {m.data}"))

    def listen(self, seconds: float) -> None:
        """Update the dashboard for a while."""
        self._client.pause(seconds)

    def close(self) -> None:
        """Leave the graph."""
        self._client.close()

    def _on_diagnostics(self, message: Any) -> None:
        for status in message.status:
            values = {pair.key: pair.value for pair in status.values}
            report = NodeReport(time.monotonic(), ord(status.level), status.message, values)
            self.dashboard.on_report(status.name, report)
