"""The page that ``gap`` writes."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from nextstate.core.arrays import column_rms
from nextstate.report import page
from nextstate.sysid.gap.measurement import GapResult

MODELS = {"before": "robot file", "after": "identified", "hybrid": "hybrid twin"}
# Each metric's title, and the factor to the unit in it.
TITLES = {
    "one_step": ("one step (mrad)", 1e3),
    "one_step_velocity": ("one step (mrad/s)", 1e3),
    "multi_step": ("multi-step (mrad)", 1e3),
    "dtw": ("DTW (mrad)", 1e3),
    "mmd": ("MMD", 1.0),
    "wasserstein": ("Wasserstein (mrad/s)", 1e3),
}
_COLOURS = {"before": page.RED, "after": page.BLUE, "hybrid": page.GREEN}
_MOST_JOINTS = 4  # of which the motion is drawn


def figure_text(value: float) -> str:
    """Three significant digits, without an exponent for large values."""
    return f"{value:.3g}" if abs(value) < 999 else f"{value:.0f}"


def overall_rows(summary: dict[str, Any]) -> list[list[str]]:
    """A metric's title, then its value for each model."""
    return [
        [title, *(figure_text(factor * each[metric]) for each in summary["overall"].values())]
        for metric, (title, factor) in TITLES.items()
    ]


def verdict(summary: dict[str, Any]) -> str:
    """The likeliest cause, as a sentence."""
    name = summary["likeliest_cause"]
    if name == "none":
        return "No gap to speak of: the simulator's error is small beside the motion."
    if name == "unexplained":
        return (
            "None of the usual causes explains the gap, alone or together. Look "
            "for cables, play and contacts."
        )
    first, *more = (each for each in summary["causes"] if each["size"] or each["cause"] == name)
    if more:
        others = "; ".join(f"{each['cause']} ({each['fit']})" for each in more)
        return f"Largest cause: {name} ({first['fit']}). Together with it, in order: {others}."
    alike = [each["cause"] for each in summary["causes"][1:] if each["among_best"]]
    return (
        f"Likeliest cause: {name} ({first['fit']}). "
        f"That alone removes {first['removes']:.0%} of the multi-step error."
    ) + (f" The log cannot tell it from: {', '.join(alike)}." if alike else "")


def write_report(path: Path, result: GapResult) -> None:
    """One file that needs no network."""
    summary = result.summary
    page.write_page(
        path,
        "gap.html",
        summary=summary,
        verdict=verdict(summary),
        models=[MODELS[name] for name in summary["overall"]],
        rows=overall_rows(summary),
        motion=_motion(result),
        growth=_growth(result),
        by_joint=_by_joint(summary),
        over_time=_over_time(summary),
    )


def _motion(result: GapResult) -> Figure:
    windows, summary = result.held_out, result.summary
    worst = np.sort(np.argsort(summary["by_joint"]["before"]["multi_step"])[-_MOST_JOINTS:])
    clock, shown = windows.step * np.arange(windows.steps + 1), [0]
    for w in range(len(windows)):  # end to end, for as long as the stretch lasts
        if windows.time[w] - windows.time[shown[-1]] > 8 * clock[-1] or len(shown) == 8:
            break
        if windows.time[w] >= windows.time[shown[-1]] + 0.99 * clock[-1]:
            shown.append(w)
    figure = page.new_figure(9.0, 1.0 + 1.5 * len(worst))
    panels = figure.subplots(len(worst), sharex=True, squeeze=False)[:, 0]
    for axes, joint in zip(panels, worst, strict=True):
        time = (windows.time[shown, None] + clock).T
        axes.plot(time, windows.position[shown, :, joint].T, "#cccccc", lw=5)[0].set_label("log")
        for name, each in result.predictions.items():
            lines = axes.plot(time, each.position[shown, :, joint].T, _COLOURS[name], lw=1.3)
            lines[0].set_label(MODELS[name])
        axes.set_title(summary["joints"][joint], loc="left", fontsize=10)
        axes.set_ylabel("rad")
    panels[-1].set_xlabel("time in the log (s)")
    return page.with_legend(figure)


def _growth(result: GapResult) -> Figure:
    figure, windows = page.new_figure(9.0, 2.8), result.held_out
    axes, ahead = figure.subplots(), windows.step * np.arange(1, windows.steps + 1)
    for name, each in result.predictions.items():
        error = 1e3 * column_rms(column_rms(each.position - windows.position).T)[1:]
        axes.semilogy(ahead, error, _COLOURS[name], marker=".", label=MODELS[name])
    page.plain_log_ticks(axes)
    axes.set(xlabel="time ahead (s)", ylabel="RMS error (mrad)")
    return page.with_legend(figure)


def _by_joint(summary: dict[str, Any]) -> Figure:
    joints, models = summary["joints"], summary["by_joint"]
    figure = page.new_figure(9.0, 2.0 + 0.5 * len(joints))
    panels = figure.subplots(2, 3, sharey=True).ravel()
    for axes, (metric, (title, factor)) in zip(panels, TITLES.items(), strict=True):
        for index, (name, scores) in enumerate(models.items()):
            height = 0.8 / len(models)
            places = np.arange(len(joints)) - 0.4 + (index + 0.5) * height
            values = factor * np.array(scores[metric])
            axes.barh(places, values, height, color=_COLOURS[name], label=MODELS[name])
        axes.set_title(title, fontsize=10)
    panels[0].set_yticks(range(len(joints)), [name[-28:] for name in joints])
    panels[0].invert_yaxis()
    return page.with_legend(figure)


def _over_time(summary: dict[str, Any]) -> Figure:
    figure, curves = page.new_figure(9.0, 5.0), summary["over_time"]
    panels = figure.subplots(2, 3, sharex=True).ravel()
    for axes, (metric, (title, factor)) in zip(panels, TITLES.items(), strict=True):
        for name in summary["overall"]:
            values = np.maximum(factor * np.array(curves[name][metric]), 1e-6)
            axes.semilogy(curves["time_s"], values, _COLOURS[name], label=MODELS[name])
        spans = [
            axes.axvspan(*s, color=page.AMBER, alpha=0.15, lw=0) for s in summary["held_out_s"]
        ]
        spans[0].set_label("held out")
        page.plain_log_ticks(axes)
        axes.set_title(title, fontsize=10)
    figure.supxlabel("time in the log (s)", fontsize=10)
    return page.with_legend(figure)
