"""The stand-in's independence, and the dashboard, with no graph."""

import ast
import sys

from rich.console import Console
from stand_in_tools import STAND_IN

from nextstate.runtime.dashboard import Dashboard, NodeReport


def test_the_stand_in_imports_nothing_of_ours():
    for path in (STAND_IN, STAND_IN.with_name("stand_in_arm.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert "nextstate" not in ast.unparse(node)


def screen(board, now):
    console = Console(width=80, file=sys.stdout)
    with console.capture() as captured:
        console.print(board.render(now))
    return captured.get()


def test_the_dashboard_keeps_to_its_namespace_and_forgets_a_silent_monitor():
    board = Dashboard("/left")
    values = {"mode": "caution", "reason": "[red]\x1b[2J", "rate_hz": "99.5", "missed_ticks": "2"}
    values |= {"detector": "calibrated", "detector_margin": "0.25"}
    values |= {"force_n": "1.0 -2.0 9.5", "force_deviation_n": "0.5 0.5 1.2", "force_source": "x"}
    board.on_report("/right/monitor", NodeReport(0.0, 1, "caution", values))
    assert "Waiting for a graph" in screen(board, 1.0)
    board.on_report("/left/monitor", NodeReport(0.0, 1, "caution", values))
    for words in ("caution", "[red] [2J", "99.5 Hz", "margin 0.25", "z +9.5±1.2 N"):
        assert words in screen(board, 1.0)
    assert "monitor silent" in screen(board, 10.0)
    assert board.summary(10.0)["mode"] is None
