"""Other programs' recordings open with no mapping file."""

import json

import h5py
import numpy as np
import pyarrow
import pytest
from pyarrow import parquet
from scipy.io import savemat

from nextstate.core.errors import InputError
from nextstate.logs.reading import read_log

TIME = np.arange(50) / 100
POSITION = np.sin(TIME[:, None] + np.arange(7))
ARRAYS = {"time": TIME, "q": POSITION, "dq": np.cos(TIME[:, None] + np.arange(7))}


def write_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file[name if name == "time" else f"observations/{name}"] = values
        file["camera"] = np.zeros((50, 4, 4))


def write_parquet(path, arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(pyarrow.table({name: each.tolist() for name, each in arrays.items()}), path)


WRITERS = {
    "npz": lambda path, arrays: np.savez(path, **arrays),
    "mat": lambda path, arrays: savemat(path, {name: each.T for name, each in arrays.items()}),
    "h5": write_hdf5,
    "parquet": write_parquet,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_files_of_arrays(tmp_path, iiwa, suffix):
    WRITERS[suffix](path := tmp_path / f"log.{suffix}", ARRAYS)
    log = read_log(path, iiwa)
    assert log.time == pytest.approx(TIME)
    assert log.position == pytest.approx(POSITION) and log.velocity == pytest.approx(ARRAYS["dq"])
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match=f"log.{suffix}"):
        read_log(path, iiwa)


def test_joint_names_beside_the_arrays_give_their_order(tmp_path, iiwa):
    np.savez(tmp_path / "log.npz", time=TIME, q=POSITION[:, ::-1], joint_names=iiwa.joints[::-1])
    assert read_log(tmp_path / "log.npz", iiwa).position == pytest.approx(POSITION)


def test_an_rtde_recording(tmp_path, iiwa):
    names = [f"{field}_{i}" for field in ("target_q", "actual_q") for i in range(7)]
    rows = np.column_stack([TIME + 900, POSITION + 1, POSITION])
    np.savetxt(tmp_path / "ur.csv", rows, header=" ".join(["timestamp", *names]), comments="")
    assert read_log(tmp_path / "ur.csv", iiwa).position == pytest.approx(POSITION)


@pytest.mark.parametrize("separator", [",", ";", ", "])
def test_what_ros2_topic_echo_prints(tmp_path, iiwa, separator):
    rows = [
        [1700000000, i * 10**7, "", *iiwa.joints[::-1], *q[::-1], "", ""]
        for i, q in enumerate(POSITION)
    ]
    (tmp_path / "echo.csv").write_text(
        "".join(separator.join(map(str, row)) + "\n" for row in rows)
    )
    log = read_log(tmp_path / "echo.csv", iiwa)
    assert log.position == pytest.approx(POSITION)
    assert log.time - log.time[0] == pytest.approx(TIME, abs=1e-6)


@pytest.mark.parametrize("scale", [1.0, 180 / np.pi])
@pytest.mark.parametrize("files", [1, 2], ids=["v3", "v2"])
def test_a_lerobot_data_set(tmp_path, iiwa, files, scale):
    feature = {"names": [f"{name}.pos" for name in iiwa.joints]}
    (tmp_path / "meta").mkdir()
    info = {"robot_type": "arm", "features": {"observation.state": feature, "action": feature}}
    (tmp_path / "meta/info.json").write_text(json.dumps(info))
    arrays = {"timestamp": np.tile(TIME[:25], 2), "episode_index": np.repeat([0, 1], 25)}
    arrays |= {"observation.state": scale * POSITION, "action": scale * (POSITION + 0.1)}
    for index, rows in enumerate(np.array_split(np.arange(50), files)):
        part = {name: each[rows] for name, each in arrays.items()}
        write_parquet(tmp_path / f"data/chunk-000/file-{index}.parquet", part)
    log = read_log(tmp_path, iiwa)
    assert log.position == pytest.approx(POSITION) and log.command == pytest.approx(POSITION + 0.1)
    assert log.time[25] - log.time[24] > 1  # nothing is fitted across two episodes
