"""Change detection on bipeds with four joints in a leg, whose feet may be flat or round."""

from contextlib import closing

import numpy as np
import pytest
import yaml

from nextstate.core.ticks import DIRECT, EpisodePlan
from nextstate.logs.segments import to_segments
from nextstate.robot.robot import load_robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.runtime.lockstep import as_log
from nextstate.safety.detection.limbs import BalancesOnAnyGround, find_limbs
from nextstate.safety.detection.replay import detect_changes
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap

_LEG = """<body pos="0 {y} 0"><joint name="{leg}_roll" axis="1 0 0"/><geom size="0.04" mass="1"/>
  <body><joint name="{leg}_hip"/><geom size="0.03" pos="0.05 0 -0.12" mass="1"/>
  <body pos="0.1 0 -0.25"><joint name="{leg}_knee"/><geom size="0.03" pos="0 0 -0.1" mass="1"/>
  <body pos="-0.1 0 -0.25"><joint name="{leg}_ankle"/><geom {foot} mass="0.5" contype="1"/>
  </body></body></body></body>"""
_BIPED = """<mujoco><default><joint axis="0 1 0"/><geom contype="0" conaffinity="0"/></default>
  <worldbody><body name="trunk"><freejoint/>
  <geom type="box" size="0.1 0.1 0.1" pos="0.03 0 0" mass="8"/>{legs}</body></worldbody></mujoco>"""
_POLICY = """import itertools, math
def squat():
    ticks = itertools.count()
    def act(seen):
        time = next(ticks) / 50
        bend, sway = 0.12 * math.sin(6 * time), 0.04 * math.sin(3.7 * time)
        return [sway, -bend, 2 * bend, -bend] * 2
    return act
"""
SOLE = 'type="box" size="0.14 0.03 0.01" pos="0.02 0 -0.05"'
KINDS = ("roll", "hip", "knee", "ankle")


def biped(folder, foot):
    legs = "".join(_LEG.format(leg=leg, y=y, foot=foot) for leg, y in (("L", 0.12), ("R", -0.12)))
    (folder / "biped.xml").write_text(_BIPED.format(legs=legs))
    (folder / "policy.py").write_text(_POLICY)
    motor = {"lower": -1.5, "upper": 1.5, "max_velocity": 30, "max_effort": 60, "home": 0.0}
    motor |= {"rotor_inertia": 0.01, "stiffness": 120, "damping": 4.0}
    spec = {
        "name": "biped",
        "description": "biped.xml",
        "floating_base": True,
        "rate": 50,
        "command": {"kind": "position", "interface": "impedance", "topic": "joint_command"},
        "joints": [{"name": f"{leg}_{kind}", **motor} for leg in "LR" for kind in KINDS],
        "policy": {"kind": "python", "entry_point": "policy.py:squat"}
        | {"observations": [{"term": "velocity_commands"}]},
    }
    (folder / "biped.yaml").write_text(yaml.safe_dump(spec))
    return load_robot(folder / "biped.yaml")


def squats(robot, *effects):
    noise = fx.SensorNoise(position=5e-4, velocity=0.05)
    with closing(InProcessRig(robot, Gap(effects=[noise, *effects]))) as rig:
        steps = list(rig.steps(EpisodePlan(1, 7.0, layers=DIRECT, velocity=(0, 0, 0))))
    assert steps[-1].mode.in_control
    return to_segments(as_log(robot, steps), robot)


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    return biped(tmp_path_factory.mktemp("flat"), SOLE)


@pytest.fixture(scope="module")
def healthy(flat):
    return squats(flat)


def test_a_healthy_flat_footed_biped_raises_no_alarm(flat, healthy):
    assert not detect_changes(flat, None, healthy)


def test_its_leg_that_was_always_weak_is_named(flat):
    weak = fx.MotorGain(gain={f"R_{kind}": 0.55 for kind in KINDS})
    (alarm,) = detect_changes(flat, None, squats(flat, weak))
    assert alarm.limb == "R leg"
    assert alarm.strength == pytest.approx(0.55, abs=0.1)


def test_no_leg_is_blamed_on_a_fit_that_cannot_tell_the_legs_apart(flat, healthy, monkeypatch):
    """With soles taken for points, the gains are fitted near zero, and their ratio is noise."""
    monkeypatch.setattr(BalancesOnAnyGround, "_rocks", lambda *_: False)
    assert not detect_changes(flat, None, healthy)


@pytest.mark.parametrize(
    ("foot", "shows"),
    [
        (SOLE, False),
        ('size="0.02" pos="0 0 -0.1"', True),
        ('type="cylinder" size="0.1 0.02" zaxis="0 1 0"', True),
    ],
    ids=["sole", "point", "wheel"],
)
def test_only_a_sole_may_bear_the_torque_of_an_ankle(tmp_path, foot, shows):
    robot = biped(tmp_path, foot)
    balance = BalancesOnAnyGround(robot, find_limbs(robot)).over(robot.at_rest(), robot.at_rest())
    rank = (np.linalg.svd(balance.actuation, compute_uv=False) > 0.01).sum()
    assert (rank > 6) == shows
