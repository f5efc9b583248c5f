"""The same logs through ``mujoco.sysid``, with what helps it most.

It gets nextstate's smoothed states, multiple shooting, one compiled model for each parameter set,
and each of several settings. The best of those on the *test* data counts, with its time alone.
"""

import importlib
import io
import itertools
import logging
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import SubElement

import numpy as np

from nextstate.core.arrays import Array
from nextstate.logs.log import Log
from nextstate.robot.description.urdf_inertia import Inertial
from nextstate.robot.robot import Robot
from nextstate.sysid.offline import inertias
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.runs import to_runs
from nextstate.sysid.offline.windows import Windows, cut_windows, margins
from nextstate.sysid.results.export_mjcf import identified_mjcf
from nextstate_benchmarks.suites.identify.common import timed

_SUBSTEPS = 2  # MuJoCo's integrator is of first order
_ITERATIONS = 40
_OPTIMIZERS: dict[str, dict[str, float]] = {
    "scipy_parallel_fd": {"diff_step": 1e-5, "ftol": 1e-4},
    "mujoco": {"eps": 1e-5, "xtol": 1e-5},
}


def is_installed() -> bool:
    """Without its extra, the module imports but is empty."""
    try:
        return hasattr(importlib.import_module("mujoco.sysid"), "optimize")
    except ImportError:
        return False


def best_fit(
    robot: Robot,
    logs: Sequence[Log],
    start: Parameters,
    score: Callable[[Parameters], float],
    quick: bool,
) -> tuple[float, float]:
    """The lowest score over the settings, and the processor time of that fit."""
    runs = to_runs(logs, robot, start.drive)
    horizons = (0.25, 1.0) if start.drive == "effort" else (1.0, 2.5)
    settings = list(itertools.product(horizons, _OPTIMIZERS))
    results = []
    for horizon, optimizer in settings[: 1 if quick else None]:
        problem = _Problem(robot, start, cut_windows(runs, horizon), optimizer)
        found, seconds = timed(problem.solve)
        results.append((score(found), seconds))
    return min(results)


class _Problem:
    """Inertias, armature, damping and friction loss, and a servo's gains."""

    def __init__(self, robot: Robot, start: Parameters, windows: Windows, optimizer: str) -> None:
        import mujoco
        from mujoco import sysid

        self._sysid, self._start, self._windows = sysid, start, windows
        self._optimizer = optimizer
        tree = ElementTree.fromstring(identified_mjcf(robot, start, start))
        tree.findall("option")[0].set("timestep", str(windows.step / _SUBSTEPS))
        tree.findall("compiler")[0].set("balanceinertia", "true")
        sensors = SubElement(tree, "sensor")
        for joint in tree.findall("worldbody//joint"):
            joint.attrib.pop("range", None)  # as in nextstate's own fit
        for name in robot.joints:
            SubElement(sensors, "jointpos", name=name, joint=name)
        self._spec = mujoco.MjSpec.from_string(ElementTree.tostring(tree, encoding="unicode"))
        self._model = self._spec.compile()
        self._joints = robot.joints
        self._links = [self._model.body(self._model.joint(j).bodyid[0]).name for j in robot.joints]
        self._parameters = sysid.ParameterDict()
        for link in self._links:
            self._parameters.add(
                sysid.body_inertia_param(
                    self._spec,
                    self._model,
                    link,
                    sysid.InertiaType.Pseudo,
                    stretch_bound_mult=np.array([0.01, 100.0]),
                )
            )
        self._add_joint_terms(robot)

    def solve(self) -> Parameters:
        sysid, recorded = self._sysid, self._trajectories()

        def residuals(x: Array, parameters: Any) -> Any:
            found = sysid.model_residual(
                x, parameters, self._build, recorded, self._differences, None, 1, False, False
            )
            return [found[0]], None, None

        logging.getLogger("absl").setLevel(logging.ERROR)
        lower, upper = self._parameters.get_bounds()
        with redirect_stdout(io.StringIO()):
            found, _ = sysid.optimize(
                self._parameters,
                residuals,
                self._optimizer,
                verbose=False,
                max_iters=_ITERATIONS,
                x_scale=upper - lower,
                **_OPTIMIZERS[self._optimizer],
            )
        return self._read(self._build(found), found)

    def _add_joint_terms(self, robot: Robot) -> None:
        start, inertia = self._start, np.diag(robot.dynamics.mass_matrix(robot.home))
        on_axes = np.abs(start.axes)
        scales = {
            "rotor_inertia": on_axes @ inertia,
            "viscous": on_axes @ (0.2 * robot.max_effort / robot.max_velocity),
            "coulomb": on_axes @ (0.2 * robot.max_effort),
        }
        if start.drive == "position":
            scales |= {"stiffness": start.stiffness, "damping": start.damping}
        for term, scale in scales.items():
            first = np.maximum(getattr(start, term), 0.1 * scale)
            self._parameters.add(self._sysid.Parameter(term, first, 0 * scale, first + 10 * scale))

    def _build(self, parameters: Any) -> Any:
        model = self._sysid.apply_param_modifiers(parameters, self._spec)
        dofs, count = [model.joint(name).dofadr[0] for name in self._joints], len(self._joints)
        fields = {"rotor_inertia": "armature", "viscous": "damping", "coulomb": "frictionloss"}
        for term, field in fields.items():
            getattr(model, f"dof_{field}")[dofs] = parameters[term].value[:count]
            getattr(model, f"tendon_{field}")[:] = parameters[term].value[count:]
        if self._start.drive == "position":
            model.actuator_gainprm[:, 0] = parameters["stiffness"].value
            model.actuator_biasprm[:, 1] = -parameters["stiffness"].value
            model.actuator_biasprm[:, 2] = -parameters["damping"].value
        return model

    def _trajectories(self) -> list[Any]:
        sysid, windows, model = self._sysid, self._windows, self._model
        order = np.argsort([model.joint(name).dofadr[0] for name in self._joints])
        past, count = margins(windows.step)[0], windows.steps * _SUBSTEPS + 1
        times = np.arange(count) * model.opt.timestep
        recorded = []
        for index in np.flatnonzero(windows.powered.all(axis=1)):
            position, velocity = windows.position[index], windows.velocity[index]
            commands = np.repeat(windows.command[index, past:], _SUBSTEPS, axis=0)[:count]
            recorded.append(
                sysid.SystemTrajectory(
                    model=model,
                    control=sysid.TimeSeries(times, commands),
                    sensordata=sysid.TimeSeries.from_names(times[::_SUBSTEPS], position, model),
                    initial_state=sysid.create_initial_state(
                        model, position[0, order], velocity[0, order]
                    ),
                    state=None,
                )
            )
        return recorded

    @staticmethod
    def _differences(_: Any, predicted: Any, measured: Any, *rest: Any, **more: Any) -> Any:
        """Sensors are read before each step."""
        simulated = predicted.data[::_SUBSTEPS]
        return simulated - measured.data[: len(simulated)], predicted, measured

    def _read(self, model: Any, parameters: Any) -> Parameters:
        """As nextstate's parameters, so that one function scores both."""
        changes = [_body(model, link) - _body(self._model, link) for link in self._links]
        terms: dict[str, Any] = {
            k: np.array(p.value) for k, p in parameters.items() if hasattr(self._start, k)
        }
        return replace(self._start, bodies=self._start.bodies + changes, **terms)


def _body(model: Any, link: str) -> Array:
    from transforms3d.quaternions import quat2mat

    body = model.body(link)
    axes = quat2mat(body.iquat)
    inertia = axes @ np.diag(body.inertia) @ axes.T
    return inertias.from_inertial(Inertial(float(body.mass[0]), np.array(body.ipos), inertia))
