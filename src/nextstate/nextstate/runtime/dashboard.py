"""What ``watch`` knows of a running graph, and how it lays that out."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

NODES = ("policy", "inverse_dynamics", "monitor", "watchdog", "sysid", "recorder")
_SILENT = 3.0  # s without a report; each node sends one a second
_LEVEL_STYLES = ("", "yellow", "bold red")
_MODE_STYLES = {"running": "black on green", "caution": "black on yellow", "fallback": "on red"}
_MODE_STYLES["posture"] = "black on cyan"
_TERMS = {
    "rotor_inertia": "rotor kg m²",
    "dry_friction": "dry N m",
    "viscous_friction": "viscous N m s",
    "weakness": "weakness",
}
_BAR = 20  # characters


@dataclass(frozen=True)
class NodeReport:
    """One node's diagnostics."""

    at: float  # s on a steady clock
    level: int
    message: str
    values: Mapping[str, str]


class Dashboard:
    """Keeps the latest word of each node. A node that has gone silent shows no old figures."""

    def __init__(self, namespace: str) -> None:
        self.namespace = namespace.rstrip("/")
        self._reports: dict[str, NodeReport] = {}
        self._parameters: dict[str, tuple[float, float]] = {}
        self._alarms: deque[str] = deque(maxlen=3)

    def on_report(self, full_name: str, report: NodeReport) -> None:
        """Take a status from ``/diagnostics``, which every graph and driver shares."""
        namespace, _, node = full_name.rpartition("/")
        if namespace == self.namespace and node in (*NODES, "sim_bridge"):
            self._reports[node] = report

    def on_estimate(
        self, names: Sequence[str], values: Sequence[float], deviations: Sequence[float]
    ) -> None:
        """Take the online estimate."""
        self._parameters = dict(zip(names, zip(values, deviations, strict=True), strict=True))

    def on_alarm(self, text: str) -> None:
        """Take an alarm, with its time of day."""
        self._alarms.append(text)

    @property
    def is_empty(self) -> bool:
        """Whether no node has reported yet."""
        return not self._reports

    @property
    def is_complete(self) -> bool:
        """Whether every node has reported."""
        return set(NODES) <= set(self._reports)

    def summary(self, now: float) -> dict[str, Any]:
        """The same as plain data. Values that are not known are None."""
        monitor, policy = self._values("monitor", now), self._values("policy", now)
        adaptation = self._values("inverse_dynamics", now).get("adaptation")
        if adaptation == "off" and "uncorrected" in policy:  # only the policy node knows why
            adaptation += f": {policy['uncorrected']}"
        return {
            "mode": monitor.get("mode"),
            "adaptation": adaptation,
            "rate_hz": _number(monitor, "rate_hz"),
            "latency_ms": _number(monitor, "loop_ms"),
            "tracking_rms": _number(policy, "tracking_error_rad"),
            "detector_margin": _number(monitor, "detector_margin"),
            "force": _numbers(monitor, "force_n"),
            "force_deviation": _numbers(monitor, "force_deviation_n"),
            "silent": [node for node in NODES if not self._values(node, now)],
            "parameters": {
                name: {"value": value, "deviation": deviation}
                for name, (value, deviation) in self._estimate(now).items()
            },
        }

    def render(self, now: float) -> RenderableType:
        """One screen."""
        if self.is_empty:
            return Text(f"Waiting for a graph in namespace '{self.namespace or '/'}'")
        alarms = [_text(alarm, "yellow") for alarm in self._alarms]
        tables = [self._node_table(now), *self._parameter_table(now)]
        return Group(self._headline(now), *alarms, *tables)

    def _values(self, node: str, now: float) -> Mapping[str, str]:
        report = self._reports.get(node)
        return report.values if report and now - report.at < _SILENT else {}

    def _estimate(self, now: float) -> dict[str, tuple[float, float]]:
        return self._parameters if self._values("sysid", now) else {}

    def _headline(self, now: float) -> Table:
        monitor, sysid = self._values("monitor", now), self._values("sysid", now)
        summary, mode = self.summary(now), monitor.get("mode", "monitor silent")
        style = _MODE_STYLES.get(mode, "reverse" if monitor else "on red")
        grid = Table.grid(padding=(0, 2))
        grid.add_row("mode", _text(f" {mode} ", style) + _text(f" {monitor.get('reason', '')}"))
        if adaptation := summary["adaptation"]:
            level = min(self._reports["inverse_dynamics"].level, 2)
            grid.add_row("adaptation", _text(adaptation, _LEVEL_STYLES[level]))
        if monitor:
            loop = f"{monitor['rate_hz']} Hz, {monitor['missed_ticks']} ticks missed"
            if "loop_ms" in monitor:
                loop += f", state to command {monitor['loop_ms']} ms (max {monitor['loop_max_ms']})"
            grid.add_row("loop", _text(loop))
            margin = _bar(summary["detector_margin"])
            grid.add_row("detector", margin + _text(monitor["detector"]))
        if summary["force"] and summary["force_deviation"]:
            parts = zip("xyz", summary["force"], summary["force_deviation"], strict=False)
            force = ", ".join(f"{axis} {size:+.1f}±{spread:.1f}" for axis, size, spread in parts)
            grid.add_row("force", _text(f"{force} N, by {monitor.get('force_source')}"))
        if summary["tracking_rms"] is not None:
            grid.add_row("tracking", f"{1e3 * summary['tracking_rms']:.2f} mrad RMS")
        if sysid:
            model = f"{sysid['model']}; delay {sysid['delay_s']} s, lag {sysid['lag_s']} s"
            if payload := self._estimate(now).get("payload.m"):
                model += f", payload {_estimate_text(payload)} kg"
            grid.add_row("model", _text(model))
        return grid

    def _node_table(self, now: float) -> Table:
        table = _table("node", "Hz", "ms", "max ms")
        table.add_column("status", no_wrap=True, max_width=36)
        for node in dict.fromkeys((*NODES, *self._reports)):
            if values := self._values(node, now):
                report = self._reports[node]
                cells = (values.get(key, "") for key in ("rate_hz", "latency_ms", "latency_max_ms"))
                style = _LEVEL_STYLES[min(report.level, 2)]
                table.add_row(node, *map(_text, cells), _text(report.message), style=style)
            else:
                table.add_row(node, "", "", "", "silent", style=_LEVEL_STYLES[2])
        return table

    def _parameter_table(self, now: float) -> list[Table]:
        known, table = self._estimate(now), _table("beyond the file", *_TERMS.values())
        if known and not any(name.endswith(".weakness") for name in known):
            return [_body_table(known)]
        for joint in (name.rpartition(".")[0] for name in known if name.endswith(".weakness")):
            table.add_row(_text(joint), *(_estimate_text(known[f"{joint}.{t}"]) for t in _TERMS))
        return [table] if known else []


def _body_table(known: Mapping[str, tuple[float, float]]) -> Table:
    """A floating robot's parameters, two to a row. Those of single joints would not fit."""
    table = _table("beyond the file", "estimate", "", "estimate")
    cells = [(_text(n), _estimate_text(value)) for n, value in known.items() if "." not in n]
    for left, right in zip_longest(cells[::2], cells[1::2], fillvalue=()):
        table.add_row(*left, *right)
    return table


def _table(first: str, *numbers: str) -> Table:
    table = Table(first, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, title=" ")
    for title in numbers:
        table.add_column(title, justify="right")
    return table


def _text(words: str, style: str = "") -> Text:
    """Text from the network, which must not be read as markup or terminal codes."""
    return Text.assemble(("".join(c if c.isprintable() else " " for c in words), style))


def _bar(margin: float | None) -> Text:
    if margin is None:
        return Text()
    full = round(_BAR * margin)
    bar = ("█" * full + "░" * (_BAR - full), "green" if margin > 0.3 else "yellow")
    return Text.assemble(bar, f" margin {margin:.2f}\n")


def _estimate_text(estimate: tuple[float, float]) -> str:
    return f"{estimate[0]:+.2f}±{estimate[1]:.2f}"


def _numbers(values: Mapping[str, str], key: str) -> list[float] | None:
    return [float(word) for word in values[key].split()] if key in values else None


def _number(values: Mapping[str, str], key: str) -> float | None:
    return float(values[key]) if key in values else None
