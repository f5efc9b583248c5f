"""On shutdown the stop action waits for the fallback."""

import numpy as np
import pytest

from nextstate.core.ticks import Measurement, State
from nextstate.robot.robot import Robot
from nextstate.robot.spec.safety import SafetySpec
from nextstate.safety.fallback.shutdown import Braking


@pytest.mark.parametrize(
    ("law", "speed", "expected"),
    [
        ("hold", lambda _: 0.0, 0.1),
        ("hold", lambda t: (t < 0.5) * (1 - 4 * t), 0.6),  # it passes through zero on the way
        ("hold", lambda _: 1.0, 1.0),
        ("damp", lambda _: 1.0, 0.2),
        ("zero", lambda _: 1.0, 0.0),
    ],
)
def test_braking_ends_at_rest_or_when_its_time_is_up(iiwa, law, speed, expected):
    spec = iiwa.spec.model_copy(update={"safety": SafetySpec(fallback=law)})
    braking = Braking(Robot(spec, iiwa.description, iiwa.path))
    over = [
        braking.is_over(Measurement(0, time, State(iiwa.home, np.full(7, speed(time)))), time)
        for time in np.arange(200) / 100
    ]
    assert over.index(True) / 100 == pytest.approx(expected, abs=0.015)
