"""Each term is recovered from a pendulum that is simulated here, apart from the code under test."""

import math
from dataclasses import replace

import numpy as np
import pytest

from nextstate.core.errors import InputError
from nextstate.logs.log import Log
from nextstate.sysid.offline import inertias
from nextstate.sysid.offline.identification import identify
from nextstate.sysid.results.findings import summarise
from nextstate_benchmarks.suites.identify.common import pendulum_urdf, robot_of

INERTIA, WEIGHT, COULOMB, VISCOUS = 0.12, 2.5, 0.3, 0.08
STEP, SUBSTEPS = 0.0005, 20


@pytest.fixture(scope="module")
def pendulum():
    return robot_of(pendulum_urdf(1.0, 0.2))


@pytest.fixture(scope="module")
def servo():
    return robot_of(pendulum_urdf(1.0, WEIGHT / 9.81), "position")


def wander(seed, size):
    rng = np.random.default_rng(seed)
    pace, phase = 2 * np.pi * rng.uniform(0.05, 1.5, 8), rng.uniform(0, 7, 8)
    return lambda time, speed: size * float(np.sin(pace * time + phase).sum()) / 2


def record(policy, seconds=20.0, stiffness=0.0, damping=0.0, **true):
    angle = speed = reading = acting = acceleration = 0.0
    sent, rows = [0.0] * (1 + round(true.get("delay", 0) / STEP)), []
    limit, play = true.get("saturation", math.inf), true.get("backlash", 0) / 2
    for tick in range(round(seconds * 100)):
        command = policy(tick / 100, speed)
        rows.append((tick / 100, reading, command))
        for _ in range(SUBSTEPS):
            sent = [*sent[1:], command]
            acting += (sent[0] - acting) * -math.expm1(-STEP / true.get("lag", 1e-9))
            asked = stiffness * (acting - reading) if stiffness else acting
            motor = min(max(asked, -limit), limit) - damping * speed + true.get("offset", 0)
            gravity = WEIGHT * math.sin(angle)
            dry = COULOMB + true.get("load_friction", 0) * abs(gravity + 0.06 * acceleration)
            dry *= 1 + true.get("stribeck", 0) * math.exp(-abs(speed) / 0.4)
            free = speed + STEP * (motor - gravity - VISCOUS * speed) / INERTIA
            after = free - min(max(free, -dry * STEP / INERTIA), dry * STEP / INERTIA)
            acceleration, speed = (after - speed) / STEP, after
            angle += STEP * speed
            reading = min(max(reading, angle - play), angle + play)
    time, position, command = np.array(rows).T
    position = position + 1e-4 * np.random.default_rng(1).standard_normal(len(time))
    return Log("made", ("joint",), time, position[:, None], command=command[:, None])


def entries(summary):
    return {entry["term"]: entry for entry in summary["parameters"]}


def test_a_plain_robot_gets_plain_terms_inside_their_intervals(pendulum):
    summary = summarise(identify(pendulum, [record(wander(0, 0.9))]))
    found = entries(summary)
    assert set(found) == {"rotor_inertia", "coulomb", "viscous"}
    truths = [(found["coulomb"]["interval"], COULOMB), (found["viscous"]["interval"], VISCOUS)]
    for (low, high), true in [*truths, (summary["bodies"][0]["joint_inertia_interval"], INERTIA)]:
        assert 0.85 * true < low < true < high < 1.15 * true
    assert not summary["warnings"]
    errors = summary["held_out"]["position_rms"]
    assert errors["urdf"][0] < errors["description"][0] / 20


@pytest.mark.parametrize(
    "true",
    [
        {"delay": 0.025},
        {"lag": 0.04},
        {"load_friction": 0.2},
        {"stribeck": 0.8},
        {"backlash": 0.02},
        {"saturation": 1.0},
        {"offset": 0.3},
    ],
    ids=lambda true: next(iter(true)),
)
def test_an_optional_term_is_found(pendulum, true):
    ((term, value),) = true.items()
    found = entries(summarise(identify(pendulum, [record(wander(0, 1.1), **true)])))
    assert found[term]["value"] == pytest.approx(value, rel=0.2)
    assert found["coulomb"]["value"] == pytest.approx(COULOMB, rel=0.15)


def test_servo_gains_are_found_for_each_log(servo):
    logs = [
        record(wander(seed, 0.6), 8.0, stiffness=stiffness, damping=0.4)
        for seed, stiffness in enumerate((6.0, 12.0))
    ]
    found = identify(servo, logs).full.parameters
    scale = WEIGHT / (-9.81 * found.bodies[0, 3])  # which no log without torques can show
    assert scale == pytest.approx(1, abs=0.25)
    assert scale * found.stiffness[0] * found.log_stiffness == pytest.approx([6, 12], rel=0.03)
    assert scale * (found.damping + found.viscous)[0] == pytest.approx(0.4 + VISCOUS, rel=0.1)


def test_effort_stands_in_for_a_servos_missing_commands(servo):
    log = record(wander(0, 0.9), 10.0)
    summary = summarise(identify(servo, [replace(log, command=None, effort=log.command)]))
    assert summary["input"] == "measured effort"
    assert entries(summary)["coulomb"]["value"] == pytest.approx(COULOMB, rel=0.05)


def test_a_command_that_looks_like_friction_gives_a_warning_and_a_real_body(pendulum):
    result = identify(pendulum, [record(lambda time, speed: math.copysign(0.55, speed), 10.0)])
    assert summarise(result)["poorly_excited"]
    assert inertias.is_physical(result.urdf.bodies[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda log: replace(log, position=0 * log.position), "not at all"),
        (lambda log: replace(log, command=None), "lacks efforts"),
        (lambda log: replace(log, command=None, effort=0 * log.command), "lacks efforts"),
        (
            lambda log: replace(log, position=log.position / (np.arange(300) % 9 > 0)[:, None]),
            "broken",
        ),
    ],
)
def test_a_log_that_cannot_be_fitted_is_refused(pendulum, change, message):
    with np.errstate(divide="ignore"):
        log = change(record(wander(0, 0.9), 3.0))
    with pytest.raises(InputError, match=message):
        identify(pendulum, [log])
