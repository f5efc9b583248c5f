"""The demo's report."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter

from nextstate.logs.log import Log
from nextstate.report import page
from nextstate.report.arm_animation import animate
from nextstate.robot.robot import Robot

METHODS = {
    "direct": ("policy as it is", page.RED),
    "observer": ("tuned disturbance observer", page.AMBER),
    "nextstate": ("nextstate", page.BLUE),
    "nominal": ("policy with no gap", page.GREY),
}


def headline(summary: dict[str, Any]) -> str:
    """The result in a sentence."""
    errors = summary["tracking_rms"]
    ours = errors["nextstate"]

    def against(name: str) -> str:
        ratio = errors[name] / ours
        times = max(ratio, 1 / ratio)
        return f"{times:.{0 if times >= 10 else 1}f} times {'less' if ratio >= 1 else 'more'}"

    return (
        f"After {summary['robot_seconds']:.0f} s of robot time, the arm's tracking error is "
        f"{1e3 * ours:.2f} mrad: {against('direct')} than with the policy as it is, and "
        f"{against('observer')} than with a tuned disturbance observer."
    )


def write_demo_report(
    path: Path, robot: Robot, summary: dict[str, Any], logs: dict[str, Log]
) -> None:
    """``logs`` holds each method's run on the first scored trajectory."""
    settle, shown = summary["scoring"]["settle_seconds"], ("direct", "nextstate")
    animations = animate(robot, [logs[name] for name in shown], settle)
    page.write_page(
        path,
        "demo.html",
        headline=headline(summary),
        summary=summary,
        methods=METHODS,
        arms=[(*METHODS[name], arm) for name, arm in zip(shown, animations, strict=True)],
        tracking=_tracking(robot, logs, settle),
        learning=_learning(summary),
        parameters=_parameters(summary["parameters"]),
        layers=_layers(summary["layers"]),
    )


def _tracking(robot: Robot, logs: dict[str, Log], settle: float) -> Figure:
    figure = page.new_figure(height=5.2)
    angle, error = figure.subplots(2, sharex=True)
    errors = {
        n: log.position - log.reference for n, log in logs.items() if log.reference is not None
    }
    worst = int(np.nanmean(errors["direct"] ** 2, axis=0).argmax())
    for name, (label, colour) in METHODS.items():
        log = logs[name]
        time = log.time - log.time[0]
        error.plot(
            time, 1e3 * np.sqrt((errors[name] ** 2).mean(1)), color=colour, label=label, lw=1
        )
        if name in ("direct", "nextstate"):
            angle.plot(time, log.position[:, worst], color=colour, lw=2)
        if name == "nextstate":
            wanted = log.position[:, worst] - errors[name][:, worst]
            angle.plot(time, wanted, "k--", lw=1, label="reference")
    for axes in (angle, error):
        axes.axvspan(0, settle, color="#f0f0f0", zorder=0)
    angle.set_ylabel(f"{robot.joints[worst]} (rad)")
    error.set(xlabel="time (s)", ylabel="RMS over joints (mrad)")
    error.set(yscale="log", ylim=(0.05, None))
    page.plain_log_ticks(error)
    figure.legend(loc="outside upper center", ncols=5)
    return figure


def _learning(summary: dict[str, Any]) -> Figure:
    figure = page.new_figure()
    axes = figure.subplots()
    seconds = [point["robot_seconds"] for point in summary["curve"]]
    errors = [1e3 * point["tracking_rms"] for point in summary["curve"]]
    for name, (label, colour) in METHODS.items():
        if name == "nextstate":
            axes.plot(seconds, errors, "o-", color=colour, label=label)
        else:
            axes.axhline(1e3 * summary["tracking_rms"][name], color=colour, ls="--", label=label)
    for point in zip(seconds, errors, strict=True):
        axes.annotate(f"{point[1]:.2f}", point, (0, 7), textcoords="offset points", ha="center")
    axes.set(xlabel="robot time used (s)", ylabel="tracking error (mrad)")
    axes.set_yscale("log")
    page.plain_log_ticks(axes)
    figure.legend(loc="outside upper center", ncols=4)
    return figure


def _parameters(parameters: dict[str, dict[str, Any]]) -> Figure:
    figure = page.new_figure(height=3.0)
    titles = {"motor_gain": "motor gain", "dry_friction": "dry friction (N m)"}
    for axes, (name, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        row = parameters[name]
        joints = np.arange(1, len(row["true"]) + 1)
        axes.plot(joints, row["true"], "k_", markersize=20, label="true")
        spread = 2 * np.array(row["deviation"])
        axes.errorbar(
            joints, row["identified"], spread, fmt="o", color=page.BLUE, label="identified"
        )
        axes.set(xlabel="joint", ylabel=title, xticks=joints)
    axes.legend()
    return figure


def _layers(layers: dict[str, float]) -> Figure:
    figure = page.new_figure(height=2.6)
    axes = figure.subplots()
    labels = [METHODS[name][0] if name == "direct" else f"+ {name}" for name in layers]
    errors = 1e3 * np.array(list(layers.values()))
    bars = axes.barh(labels, errors, color=[page.RED, *[page.BLUE] * (len(labels) - 1)])
    axes.bar_label(bars, fmt="%.2f", padding=4)
    axes.set(
        xscale="log", xlabel="tracking error (mrad)", xlim=(errors.min() / 3, errors.max() * 2)
    )
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.invert_yaxis()
    return figure
