"""The graph and its robot, with what an operator does to keep them running."""

import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from nextstate_benchmarks.suites.endurance.plant import FaultyPlant
from nextstate_benchmarks.suites.endurance.testbed import NODES

if TYPE_CHECKING:
    from nextstate_benchmarks.graph.testbed import GraphTestbed

FAILURES = (
    "nodes_crashed",
    "restarts_failed",
    "armings_failed",
    "corrupt_models_accepted",
    "good_models_refused",
    "recorder_failures_unreported",
    "recordings_not_resumed",
)
_PATIENCE = 15.0  # s
_STEADY = 0.1  # s in control, after which an arming has worked
_POLL = 0.05  # s


class Site:
    """Every fault acts on this. ``models`` has the good one, and a folder for each bad one."""

    def __init__(
        self, graph: "GraphTestbed", plant: FaultyPlant, models: Path, record: Path
    ) -> None:
        self.graph, self.plant, self.models, self.record = graph, plant, models, record
        self.failures = Counter(dict.fromkeys(FAILURES, 0))
        self.remarks: list[str] = []  # one for each failure
        self.armings = self.carried_home = 0

    def expect(self, holds: object, failure: str, remark: str) -> None:
        """Count one of ``FAILURES`` unless something holds."""
        if not holds:
            self.failures[failure] += 1
            self.remarks.append(f"at {self.plant.seconds:.0f} s: {remark}")

    def wait_until(self, condition: Callable[[], object]) -> bool:
        """Say whether a condition came to hold in good time."""
        deadline = time.monotonic() + _PATIENCE
        while not (holds := condition()) and time.monotonic() < deadline:
            self.graph.pause(_POLL)
        return bool(holds)

    def run(self, seconds: float) -> None:
        """Let some robot time pass."""
        end = self.plant.seconds + seconds
        while self.plant.seconds < end:
            self.graph.pause(min(end - self.plant.seconds, _POLL))

    def hurry_until(self, seconds: float) -> None:
        """Run undisturbed, as fast as the graph answers, up to a robot time."""
        while self.plant.seconds < seconds:
            self.plant.may_hurry = True
            self.graph.pause(2 * _POLL)
            self.plant.may_hurry = False
            self.recover()

    def restart(self, node: str) -> None:
        """Start a node that has ended."""
        self.expect(self.graph.start(node), "restarts_failed", f"{node} did not start again")

    def recover(self) -> None:
        """Replace the nodes that have died unasked, and arm if that is needed."""
        for node in set(NODES) - set(self.graph.pids):
            said = [text for name, text in self.graph.logged_errors if name == node]
            self.expect(False, "nodes_crashed", f"{node} is not running. {''.join(said[-1:])}")
            self.graph.kill(node)
            self.restart(node)
        if self.plant.is_braked or not self.graph.in_control:
            self.armings += 1
            self.expect(self.wait_until(self._arm), "armings_failed", self._refusal)

    def _arm(self) -> bool:
        """In the manual's order: reset, release the brake, arm."""
        if self.graph.in_control:
            self.graph.ask_monitor("stop")
        verdict = self.graph.ask_monitor("reset")
        if verdict.ok:
            self.plant.is_braked = False
            verdict = self.graph.ask_monitor("arm")
        self._refusal = verdict.message
        if "position limits" in verdict.message:
            self.plant.is_carried_home = True
            self.carried_home += 1
        self.run(_STEADY)
        return verdict.ok and self.graph.in_control and not self.plant.is_braked
