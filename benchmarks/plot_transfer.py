"""Draws the transfer benchmark's table and curves, and prints the table as Markdown.

./run bench transfer --quick --json > transfer.json
./run exec python benchmarks/plot_transfer.py transfer.json docs
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

from nextstate.report.page import AMBER, BLUE, RED, new_figure
from nextstate_benchmarks.suites.transfer.study import METHODS
from nextstate_benchmarks.suites.transfer.tasks import GAPS

_COLUMNS = (*GAPS, "mean")
_COLOURS = {"nextstate": BLUE, "plain": AMBER, "plain_history": RED}

Table = dict[str, dict[str, list[float]]]  # by task and method: a score for each column


def read_table(result: dict[str, Any]) -> Table:
    """The scores alone."""
    table: Table = {}
    for row in result["rows"]:
        if row["metric"] == "score":
            scores = table.setdefault(row["task"], {}).setdefault(
                row["method"], [0.0] * len(_COLUMNS)
            )
            scores[_COLUMNS.index(row["gap"])] = row["value"]
    return {task: {m: own[m] for m in METHODS if m in own} for task, own in table.items()}


def draw_table(table: Table, path: Path) -> None:
    """One panel for each task."""
    lines = -(-len(table) // 2)
    figure = new_figure(12.0, 2.9 * lines)
    for index, (task, methods) in enumerate(table.items(), 1):
        axes, scores = figure.add_subplot(lines, 2, index), np.array(list(methods.values()))
        axes.imshow(scores, cmap="RdYlBu", vmin=0.0, vmax=1.25, aspect="auto", alpha=0.75)
        for (line, column), score in np.ndenumerate(scores):
            weight = "bold" if list(methods)[line] == "nextstate" else "normal"
            axes.text(column, line, f"{score:.2f}", ha="center", va="center", size=9, weight=weight)
        axes.set_xticks(range(len(_COLUMNS)), _COLUMNS, size=9)
        axes.set_yticks(range(len(methods)), list(methods), size=9)
        axes.axvline(len(GAPS) - 0.5, color="white", linewidth=3)
        axes.set_title(task, loc="left", weight="bold")
        axes.grid(False)
    figure.savefig(path, dpi=90)


def draw_curves(result: dict[str, Any], tasks: list[str], path: Path) -> None:
    """The mean score over the gaps against target samples."""
    figure = new_figure(12.0, 2.6)
    panels = figure.subplots(1, len(tasks), sharey=True, squeeze=False)[0]
    for axes, task in zip(panels, tasks, strict=True):
        for curve in result["curves"]:
            if (curve["task"], curve["gap"]) == (task, "mean") and curve["method"] in _COLOURS:
                colour = _COLOURS[curve["method"]]
                axes.plot(
                    curve["samples"], curve["score"], "o-", color=colour, label=curve["method"]
                )
        axes.axhline(0.8, color="grey", linestyle=":")
        axes.set(title=task, xlabel="target samples", ylim=(0, 1.1))
    panels[0].set_ylabel("mean score")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(path, dpi=90)


def main() -> None:
    """Write both pictures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("result", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    result = json.loads(arguments.result.read_text(encoding="utf-8"))
    table = read_table(result)
    draw_table(table, arguments.folder / "transfer.png")
    draw_curves(result, list(table), arguments.folder / "transfer-samples.png")
    halves = {
        (each["task"], each["method"]): (each["high"] - each["low"]) / 2
        for each in result["intervals"]
        if each["gap"] == "mean"
    }
    print(f"| method | {' | '.join(table)} |\n|{'---|' * (len(table) + 1)}")
    for method in METHODS:
        cells = [
            f"{own[method][-1]:.3f} ± {halves[task, method]:.3f}" if method in own else ""
            for task, own in table.items()
        ]
        print(f"| `{method}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
