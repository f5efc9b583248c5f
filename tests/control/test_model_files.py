import json
from dataclasses import replace

import numpy as np
import pytest

from nextstate.control.model import Model
from nextstate.control.model_files import load_model, save_model
from nextstate.core.errors import InputError
from nextstate.core.ticks import Timing
from nextstate.robot.robot import load_robot


@pytest.fixture
def model(iiwa):
    blank = Model.untrained(iiwa)
    values = np.random.default_rng(0).normal(size=len(blank.values))
    return replace(blank, id="a1", values=values, timing=Timing(2, 0.01), data=(("bag", 4.0),))


@pytest.fixture
def folder(iiwa, model, tmp_path):
    save_model(model, iiwa, tmp_path / "model")
    return tmp_path / "model"


def test_a_model_comes_back_exactly(iiwa, model, folder):
    loaded = load_model(folder, iiwa)
    assert (loaded.id, loaded.timing, loaded.data) == (model.id, model.timing, model.data)
    np.testing.assert_array_equal(loaded.values, model.values)
    np.testing.assert_array_equal(loaded.covariance, model.covariance)


def test_a_model_is_never_overwritten(iiwa, model, folder):
    with pytest.raises(InputError, match="already exists"):
        save_model(replace(model, id="b2"), iiwa, folder)
    assert load_model(folder, iiwa).id == "a1"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rate: 100", "rate: 50", r"robot.rate: the model was made for 100.0.*has 50.0"),
        ("  - {name: lbr_iiwa_joint_7", "#", r"robot.joints: .*lbr_iiwa_joint_7"),
        ("rotor_inertia: 0.1", "rotor_inertia: 0.2", r"robot.probe: .*rotor inertias"),
    ],
)
def test_another_robot_is_refused_with_the_difference(iiwa, folder, tmp_path, old, new, message):
    (tmp_path / "other.yaml").write_text(iiwa.path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        load_model(folder, load_robot(tmp_path / "other.yaml"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "format_version: got 3"),
        ({"lag": float("nan")}, "lag: .*finite"),
        ({"noise": [1.0]}, "noise: wrong size"),
        ({"covariance": "!"}, "covariance: damaged"),
        ({"parameters": {}}, "parameters: .* is missing"),
        ({"delay_ticks": 500}, "delay_ticks: got 500"),
        ({"network_sha256": "0"}, "network.onnx: missing"),
    ],
)
def test_a_damaged_model_names_the_field(iiwa, folder, change, message):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        load_model(folder, iiwa)


def test_a_cut_or_missing_model_is_named(iiwa, folder):
    (folder / "model.json").write_text('{"format_version": 1, "id"')
    with pytest.raises(InputError, match=r"model.json: not valid JSON"):
        load_model(folder, iiwa)
    with pytest.raises(InputError, match=r"holds no model.json"):
        load_model(folder / "elsewhere", iiwa)
