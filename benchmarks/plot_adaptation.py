"""Draws the score of each adaptive method against its seconds on the robot.

./run bench training --task adaptation --quick --json > adaptation.json
./run exec python benchmarks/plot_adaptation.py adaptation.json docs/adaptation.png
"""

import argparse
import json
import re
from pathlib import Path
from typing import Any

from nextstate.report.page import new_figure
from nextstate_benchmarks.suites.training.adapting import AFTER, UNADAPTED
from nextstate_benchmarks.suites.training.tasks import ADAPTIVE

_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00")


def draw(rows: list[dict[str, Any]], path: Path) -> None:
    """One panel for each target. A ring is a policy that does not infer as it runs either."""
    value = {(row["gap"], row["method"], row["metric"]): row["value"] for row in rows}
    found = (re.fullmatch(AFTER.replace("{:g}", r"([\d.]+)"), row["metric"]) for row in rows)
    seconds = sorted({float(each[1]) for each in found if each})
    targets = list(dict.fromkeys(row["gap"] for row in rows if row["task"] == "lift"))
    figure = new_figure(12.0, 3.6)
    for axes, target in zip(figure.subplots(1, len(targets)), targets, strict=True):
        for method, colour in zip(ADAPTIVE, _COLOURS, strict=True):
            scores = [value[target, method, AFTER.format(each)] for each in seconds]
            axes.plot(seconds, scores, marker=".", color=colour, label=method)
            if (unadapted := value[target, method, UNADAPTED]) != scores[0]:
                axes.plot(0, unadapted, "o", color=colour, fillstyle="none")
        baseline = value[target, "randomised", "score"]
        axes.axhline(baseline, color="grey", linestyle="--", label="randomised")
        axes.set(title=target, xlabel="seconds of exploring on the robot", xticks=seconds)
    figure.axes[0].set_ylabel("score")
    axes.plot([], [], "o", color="grey", fillstyle="none", label="without inferring")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=7)
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("result", type=Path)
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    draw(json.loads(arguments.result.read_text())["rows"], arguments.picture)
