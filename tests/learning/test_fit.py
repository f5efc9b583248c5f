import json
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from nextstate.cli.app import build_app
from nextstate.control.model_files import load_model
from nextstate.control.network import Network
from nextstate.core.errors import InputError
from nextstate.core.ticks import EpisodePlan
from nextstate.demo.truth import compare_with_truth
from nextstate.learning import fit_network
from nextstate.learning.dataset import Dataset
from nextstate.learning.fit import fit_model
from nextstate.learning.train import effort_error, hold_out
from nextstate.learning.vetting import vet_logs
from nextstate.logs.log import Segment
from nextstate.logs.segments import to_segments
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps.gap import demo_gap


@pytest.fixture(scope="module")
def segments(iiwa):
    with closing(InProcessRig(iiwa, demo_gap(iiwa, 7))) as rig:
        logs = [rig.run_episode(EpisodePlan(seed, 4.0, exploration=1)).log for seed in range(6)]
    return [to_segments(log, iiwa)[0] for log in logs]


def train(*arguments):
    words = ["train", "--robot", "iiwa", *map(str, arguments)]
    return json.loads(CliRunner().invoke(build_app(), words, catch_exceptions=False).stdout)


def write_table(robot, segment, path):
    names = [f"{j}.{kind}" for kind in ("position", "velocity", "command") for j in robot.joints]
    columns = np.column_stack([segment.time, segment.position, segment.velocity, segment.command])
    np.savetxt(path, columns, delimiter=",", header=",".join(["time", *names]), comments="")
    return path


def test_train_recovers_the_gap_from_tables_and_learns_the_cable(iiwa, segments, tmp_path):
    tables = [write_table(iiwa, s, tmp_path / f"run {i}.csv") for i, s in enumerate(segments[:5])]
    assert train(*tables, "--out", tmp_path / "model", "--json")["network"]
    assert {path.name for path in (tmp_path / "model").iterdir()} == {"model.json", "network.onnx"}

    model = load_model(tmp_path / "model", iiwa)
    found = compare_with_truth(iiwa, model, demo_gap(iiwa, 7))
    for name, tolerance in [
        ("payload_kg", 0.15),
        ("dry_friction", 0.3),
        ("lag_s", 0.2),
        ("delay_s", 0),
    ]:
        np.testing.assert_allclose(found[name]["identified"], found[name]["true"], rtol=tolerance)
    without = effort_error(iiwa, fit_model(iiwa, segments[:5]), segments[5:])
    assert (effort_error(iiwa, model, segments[5:])[4:] < 0.6 * without[4:]).all()

    with pytest.raises(InputError, match="already exists"):
        train(tables[0], "--out", tmp_path / "model")


def test_onnxruntime_matches_torch_and_a_harmful_network_is_dropped(iiwa, segments, monkeypatch):
    windows = Dataset.of(iiwa, segments[:1]).parts[0].windows
    network = fit_network.Ensemble(windows, np.full(7, 20.0)).eval()
    for values in (network.weights[-1], *network.biases):
        torch.nn.init.normal_(values)
    onnx = fit_network.export_onnx(network)
    for batch in (windows[:1], windows):
        expected = network(torch.as_tensor(batch, dtype=torch.float32)).detach().numpy()
        assert np.abs(expected).max() > 1
        np.testing.assert_allclose(Network(onnx)(batch), expected, atol=1e-3, rtol=1e-4)

    monkeypatch.setattr(fit_network, "train_network", lambda _, __, m, ___: (network, m.values))
    monkeypatch.setattr(fit_network, "export_onnx", lambda _: onnx)
    assert fit_model(iiwa, segments[:2], segments[2:3]).network is None


def test_logs_that_would_give_a_harmful_model_are_refused(iiwa, segments):
    good = segments[0]
    assert vet_logs(iiwa, [good]) == []
    still = np.tile(iiwa.home, (len(good.time), 1))
    for bad, message in [
        (replace(good, position=still), "stands still"),
        (replace(good, command=0 * still), "never change"),
        (replace(good, command=good.command * [1, 1, 1, -1, 1, 1, 1]), "joint_4 fit .* opposite"),
    ]:
        with pytest.raises(InputError, match=message):
            vet_logs(iiwa, [bad])
    assert vet_logs(iiwa, [replace(good, command=0 * still)], may_coast=True) == []


def test_held_out_data_shares_no_trajectory_and_scraps_do_no_harm(iiwa, segments):
    again = replace(segments[4], source="again")
    _, held_out = hold_out([*segments, again, segments[0]])
    assert [id(segment) for segment in held_out] == [id(segments[4]), id(again)]
    one = segments[0]
    scrap = Segment("scrap", one.time[:3], one.position[:3], one.velocity[:3], one.command[:3])
    fitted, held_out = hold_out([one, scrap])
    assert fitted[0].time[-1] < held_out[0].time[0]
    assert np.isfinite(effort_error(iiwa, fit_model(iiwa, fitted), held_out)).all()
