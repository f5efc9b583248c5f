"""Weighing a payload on a simulated arm: from logs, and online while it is picked up."""

from itertools import product

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import EpisodePlan
from nextstate.learning.fit import fit_model
from nextstate.logs.log import Log
from nextstate.logs.segments import to_segments
from nextstate.robot.description.urdf_inertia import Inertial
from nextstate.robot.robot import Robot, load_robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps import effects
from nextstate.sim.gaps.gap import Gap, demo_gap
from nextstate.sysid.offline import inertias
from nextstate.sysid.offline.rigid_body import RigidBody
from nextstate.sysid.offline.runs import to_runs
from nextstate.sysid.offline.torque_balance import TorqueBalance
from nextstate.sysid.offline.weighing import weigh
from nextstate.sysid.offline.windows import cut_windows, margins
from nextstate_benchmarks.suites import Request, Row, row

_SECONDS, _RATE = 25.0, 100.0  # s of each of the two logs; Hz
_TRAINING = 5.0  # s of each of four episodes
_PICK_UP, _WATCHED, _TOLERANCE = 8.0, 4.0, 0.1  # s, s, share of the mass


def offline(request: Request) -> list[Row]:
    """The iiwa with its last joint locked. Errors are shares of the true mass."""
    iiwa = load_robot("iiwa")
    spec = iiwa.spec.model_copy(update={"joints": iiwa.spec.joints[:6]})
    robot = Robot(spec, iiwa.description, iiwa.path)
    errors: dict[str, list[float]] = {"nextstate": [], "least_squares": []}
    for seed in range(2 if request.quick else 10):
        rng = np.random.default_rng([seed, 0x1D])
        arm, mass = GearedArm(robot, rng), rng.uniform(0.5, 3.0)
        empty, loaded = arm.record(0.0), arm.record(mass)
        found = weigh(robot, [loaded], empty, robot.payload_link).mass
        errors["nextstate"].append(abs(found / mass - 1))
        errors["least_squares"].append(abs(_least_squares(robot, empty, loaded) / mass - 1))
    return [
        row("payload", "geared_arm", method, f"{name}_error", float(summary(values)))
        for method, values in errors.items()
        for name, summary in (("mean", np.mean), ("worst", np.max))
    ]


class GearedArm:
    """An arm unlike its description, whose logged torque comes from the motors' current.

    Its friction has another shape than the one that is fitted, and drifts between logs.
    """

    def __init__(self, robot: Robot, rng: np.random.Generator) -> None:
        self._robot, self._rng, count = robot, rng, len(robot.joints)
        self._bodies = robot.dynamics.body_parameters * rng.uniform(0.8, 1.2, (count, 1))
        self._size = 0.03 * robot.max_effort * rng.uniform(0.7, 1.3, count)  # N m of dry friction
        self._rotors = robot.rotor_inertia + 0.1 * self._size * rng.uniform(0.5, 1.5, count)
        self._offset = 0.1 * self._size * rng.standard_normal(count)

    def record(self, mass: float, seconds: float = _SECONDS) -> Log:
        """A new trajectory, with a load of ``mass`` kg."""
        robot, rng = self._robot, self._rng
        time = np.arange(0, seconds, 1 / _RATE)
        position, velocity, acceleration = self._trajectory(time)
        centre = np.array([*rng.uniform(-0.03, 0.03, 2), 0.1])
        load = inertias.from_inertial(Inertial(mass, centre, 1e-3 * mass * np.eye(3)))
        body, frame = robot.locate_link(robot.payload_link, "payload")
        bodies = self._bodies.copy()
        bodies[body] += inertias.moved(load, frame)
        links = RigidBody(robot).regressor(position, velocity, acceleration) @ bodies.ravel()
        dry = self._size * (1 + 0.3 * np.exp(-((velocity / 0.1) ** 2))) + 0.04 * np.abs(links)
        friction = dry * np.tanh(velocity / 0.01) + self._size * np.arcsinh(velocity)
        torque = links + self._rotors * acceleration + self._offset
        torque += friction * rng.uniform(0.9, 1.1, len(robot.joints))
        torque += (0.15 * self._size + 0.02 * np.abs(torque)) * rng.standard_normal(torque.shape)
        position = position + 5e-5 * rng.standard_normal(position.shape)
        return Log("simulation", robot.joints, time, position, effort=torque)

    def _trajectory(self, time: Array) -> tuple[Array, Array, Array]:
        shape = (4, len(self._robot.joints))
        pace = 2 * np.pi * self._rng.uniform(0.05, 0.45, shape)
        phase = time[:, None, None] * pace + self._rng.uniform(0, 2 * np.pi, shape)
        sines, cosines = 0.25 * np.sin(phase), 0.25 * np.cos(phase)
        return self._robot.home + sines.sum(1), (pace * cosines).sum(1), -(pace**2 * sines).sum(1)


def _least_squares(robot: Robot, empty: Log, loaded: Log) -> float:
    """One regression over both logs, with ten more columns and other friction for the second."""
    rows, torques, body = [], [], robot.payload_body
    for has_load, log in enumerate((empty, loaded)):
        windows = cut_windows(to_runs([log], robot, "effort"), 0.5)
        motion, past = TorqueBalance(RigidBody(robot), windows), margins(windows.step)[0]
        each = np.eye(len(robot.joints))
        friction = np.dstack([np.sign(motion.velocity) * each, motion.velocity * each])
        added = np.dstack([motion.regressor[..., 10 * body : 10 * body + 10], friction])
        shared = [
            motion.regressor,
            friction,
            motion.acceleration * each,
            0 * motion.velocity + each,
        ]
        sliding = motion.sliding(each) > 0
        rows.append(np.dstack([has_load * added, *shared])[sliding])
        torques.append(
            windows.command[:, past : past + windows.steps].reshape(sliding.shape)[sliding]
        )
    return float(np.linalg.lstsq(np.concatenate(rows), np.concatenate(torques), rcond=1e-8)[0][0])


def online(request: Request) -> list[Row]:
    """The iiwa picks up a load in the middle of its task, with and without a trained model."""
    robot, rows = load_robot("iiwa"), []
    gaps = ("friction_and_noise", "friction_noise_and_delay")
    for name, method in product(gaps, ("nextstate", "nextstate_no_model")):
        found = []
        for seed in range(10, 12 if request.quick else 20):  # the estimator was tuned on lower ones
            mass = np.random.default_rng([seed, 0x1E]).uniform(1.0, 3.0)
            gap = pick_up_gap(robot, seed, mass, delayed=name.endswith("delay"))
            estimates = _estimates_in_process(robot, gap, seed, trained=method == "nextstate")
            found.append(settling(*estimates, mass))
        seconds, at_once, later = np.array(found).T
        figures = {
            "median_seconds_to_10_percent": np.median(seconds),
            "share_within_10_percent_from_1s": np.mean(seconds <= 1.0),
            "worst_error_at_1s": at_once.max(),
            "worst_error_after_1s": later.max(),
        }
        rows += [row("online_payload", name, method, *pair) for pair in figures.items()]
    return rows


def pick_up_gap(robot: Robot, seed: int, mass: float, delayed: bool) -> Gap:
    """The demo's friction and noise, perhaps its delay and lag, and a load that comes later."""
    kinds = ("friction", "sensor_noise", *("delay", "lag") * delayed)
    kept = [effect for effect in demo_gap(robot, seed).effects if effect.kind in kinds]
    return Gap(effects=kept).plus(effects.Payload(mass=mass, start=_PICK_UP))


def settling(time: Array, estimate: Array, mass: float) -> tuple[float, float, float]:
    """When after the pick-up the added mass stays right, its error at 1 s, and its worst later.

    An estimate that never stays right counts with the whole time that it was watched.
    """
    since = time - _PICK_UP
    error = np.abs((estimate - estimate[since < 0][-1]) / mass - 1)
    last_wrong = np.flatnonzero(error > _TOLERANCE)[-1]
    later = error[since >= 1.0]
    return float(since[min(last_wrong + 1, len(since) - 1)]), float(later[0]), float(later.max())


def _estimates_in_process(robot: Robot, gap: Gap, seed: int, trained: bool) -> tuple[Array, Array]:
    rig = InProcessRig(robot, gap)
    index, found = rig.identifier.names.index("payload.m"), []
    try:
        if trained:  # on other trajectories, which end before the load comes
            plans = [EpisodePlan(100 + 4 * seed + i, _TRAINING, exploration=1) for i in range(4)]
            logs = [rig.run_episode(plan).log for plan in plans]
            rig.use_model(fit_model(robot, [s for log in logs for s in to_segments(log, robot)]))
        for step in rig.steps(EpisodePlan(seed=seed, duration=_PICK_UP + _WATCHED)):
            estimate = rig.identifier.estimate(step.measurement.tick)
            found.append((step.measurement.stamp, estimate.values[index]))
    finally:
        rig.close()
    time, mass = np.array(found).T
    return time, mass
