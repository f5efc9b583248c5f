"""The page that ``identify`` writes."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nextstate.report import page
from nextstate.sysid.offline.identification import Identification

_MODELS = {
    "description": ("description", page.GREY),
    "urdf": ("identified.urdf alone", page.AMBER),
    "full": ("full model", page.BLUE),
}
_TERMS = {
    "rotor_inertia": ("rotor inertia", "kg m²"),
    "coulomb": ("Coulomb friction", "N m"),
    "viscous": ("viscous friction", "N m s/rad"),
    "load_friction": ("load-dependent friction", "share of the load"),
    "stribeck": ("Stribeck friction", "share added at rest"),
    "stribeck_speed": ("Stribeck speed", "rad/s"),
    "offset": ("torque offset", "N m"),
    "gain": ("motor gain", ""),
    "stiffness": ("servo stiffness", "N m/rad"),
    "damping": ("servo damping", "N m s/rad"),
    "saturation": ("torque limit", "N m"),
    "lag": ("lag", "s"),
    "delay": ("delay", "s"),
    "imu_delay": ("accelerometer's delay", "s"),
    "backlash": ("backlash", "rad"),
    "log_stiffness": ("servo stiffness in one log", "times the first log's"),
}
_COLUMNS, _MOST_JOINTS, _MOST_POINTS = 3, 12, 1500
_SHOWN = 3.0  # s of held-out motion


def write_report(result: Identification, summary: dict[str, Any], path: Path) -> None:
    """``summary`` is that of ``findings.summarise``."""
    page.write_page(
        path,
        "identification.html",
        summary=summary,
        terms=_TERMS,
        models={name: _MODELS[name][0] for name in result.predictions},
        most_joints=_MOST_JOINTS,
        growth=_error_growth(result),
        motion=_held_out_motion(result),
        friction=_friction_curves(result),
    )


def _panels(result: Identification, x: str, y: str) -> tuple[Figure, list[Axes]]:
    joints = result.robot.joints[:_MOST_JOINTS]
    columns = min(len(joints), _COLUMNS)
    rows = -(-len(joints) // columns)
    figure = page.new_figure(height=1.3 + 2.1 * rows)
    panels = [figure.add_subplot(rows, columns, i + 1) for i in range(len(joints))]
    for panel, joint in zip(panels, joints, strict=True):
        panel.set_title(joint if len(joint) <= 30 else f"…{joint[-29:]}", fontsize=10)
    figure.supxlabel(x, fontsize=10)
    figure.supylabel(y, fontsize=10)
    return figure, panels


def _error_growth(result: Identification) -> Figure:
    figure, held_out = page.new_figure(height=3.0), result.held_out
    axes, ahead = figure.add_subplot(), held_out.step * np.arange(1, held_out.steps + 1)
    for name in result.predictions:
        label, colour = _MODELS[name]
        errors = (result.predictions[name] - held_out.position)[:, 1:]
        axes.semilogy(ahead, 1e3 * np.sqrt(np.mean(errors**2, (0, 2))) + 1e-6, colour, label=label)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.tick_params(which="minor", labelleft=False)
    axes.set(xlabel="time ahead (s)", ylabel="RMS error (mrad)")
    return page.with_legend(figure)


def _held_out_motion(result: Identification) -> Figure:
    """Windows that do not overlap, from the first unbroken stretch that was held out."""
    figure, panels = _panels(result, "time in the log (s)", "position (rad)")
    held_out = result.held_out
    times = held_out.time[:, None] + held_out.step * np.arange(held_out.steps + 1)
    shown = [0]
    for index in range(1, len(held_out)):
        start = times[index, 0]
        joined = times[index - 1, 0] < start <= times[index - 1, -1] + _SHOWN / 3
        if not joined or start > times[0, 0] + _SHOWN:
            break
        if start > times[shown[-1], -2]:
            shown.append(index)
    for joint, panel in enumerate(panels):
        logged = held_out.position[shown, :, joint]
        panel.plot(times[shown].T, logged.T, "#222222", linewidth=3, label="logged")
        for name in result.predictions:
            label, colour = _MODELS[name]
            panel.plot(
                times[shown].T, result.predictions[name][shown, :, joint].T, colour, label=label
            )
        margin = 0.25 * np.ptp(logged) + 1e-3
        panel.set_ylim(logged.min() - margin, logged.max() + margin)
    return page.with_legend(figure)


def _friction_curves(result: Identification) -> Figure:
    """The torque that inertia and gravity leave over, against speed."""
    figure, panels = _panels(result, "velocity (rad/s)", "friction (N m)")
    torque, batch = result.torque, result.full.parameters.batch()
    moving = torque.counted > 0.9  # of a walker, where the leg is in the air
    velocity = torque.averaged(lambda part: part.velocity)[..., 0]
    fitted = torque.averaged(lambda part: part.friction(batch))[..., 0]
    logged = fitted + torque.averaged(lambda part: part.given(batch) - part.needed(batch))[..., 0]
    for joint, panel in enumerate(panels):
        rows = np.flatnonzero(moving[:, joint])[:_MOST_POINTS]
        for values, colour, label in (
            (logged, page.GREY, "logged"),
            (fitted, page.BLUE, "full model"),
        ):
            panel.scatter(
                velocity[rows, joint], values[rows, joint], 6, colour, label=label, linewidths=0
            )
        if result.robot.has_free_base:  # a joint that rests on the floor shows its load here
            reach = 2 * np.abs(fitted[:, joint]).max() + 0.1
            panel.set_ylim(-reach, reach)
    return page.with_legend(figure)
