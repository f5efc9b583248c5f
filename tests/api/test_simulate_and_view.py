"""``simulate``, its film, and the page that ``view`` serves."""

import json
import shutil
import subprocess
import time
import urllib.request
from contextlib import closing, contextmanager

import imageio.v3
import numpy as np
import pytest
from typer.testing import CliRunner
from websockets.sync.client import connect

import nextstate
from nextstate.cli.app import build_app
from nextstate.logs.reading import read_log
from nextstate.report.film import write_film
from nextstate.report.playback import Playback
from nextstate.report.viewer import Viewer


def simulate(*words):
    words = ["simulate", "--robot", "iiwa", "--json", *map(str, words)]
    return CliRunner().invoke(build_app(), words, catch_exceptions=False)


def write_waypoints(path, robot, move):
    rows = [[0.0, *robot.home], [1.0, *(robot.home + move)], [2.0, *robot.home]]
    header = ",".join(["time", *(f"{name}.position" for name in robot.joints)])
    np.savetxt(path, rows, delimiter=",", header=header, comments="")
    return path


def test_a_table_is_tracked_better_than_directly(iiwa, tmp_path):
    table = write_waypoints(tmp_path / "way.csv", iiwa, 0.3)
    words = "--trajectory", table, "--gap", "examples/worn_arm.yaml"
    ours, direct = (json.loads(simulate(*words, *more).stdout) for more in ([], ["--direct"]))
    assert ours["stopped"] is None and ours["tracking_rms"] < direct["tracking_rms"] / 3


def test_a_table_that_breaks_a_limit_leaves_no_bag(iiwa, tmp_path):
    table = write_waypoints(tmp_path / "way.csv", iiwa, 2.5)
    with pytest.raises(nextstate.InputError, match="leaves its position limits"):
        simulate("--trajectory", table, "--record", tmp_path / "bag")
    assert not (tmp_path / "bag").exists()


@pytest.fixture(scope="module")
def alarmed(iiwa, tmp_path_factory):
    """A recorded run, in which a motor dies."""
    folder = tmp_path_factory.mktemp("run")
    (folder / "gap.yaml").write_text("effects: [{kind: motor_gain, gain: 0.01, start: 0.5}]")
    nextstate.simulate(robot="iiwa", gap=folder / "gap.yaml", duration=2.0, record=folder / "bag")
    return read_log(folder / "bag", iiwa)


@pytest.mark.parametrize("name", ["run.mp4", "run.gif"])
def test_a_film_shows_the_arm_move(iiwa, tmp_path, name):
    write_film(tmp_path / name, iiwa, nextstate.simulate(robot="iiwa", duration=0.6))
    first, *_, last = (frame[60:].astype(float) for frame in imageio.v3.imiter(tmp_path / name))
    assert first.std() > 10 and (np.abs(last - first) > 50).sum() > 100
    assert [each.name for each in tmp_path.iterdir()] == [name]


@contextmanager
def browser(address, profile):
    """Yields a function that asks Chromium, which can resolve no host's name."""
    program = shutil.which("chromium") or pytest.skip("chromium is not installed")
    flags = "--headless --no-sandbox --remote-debugging-port=0 --enable-unsafe-swiftshader"
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    words = [program, *flags.split(), offline, "--no-proxy-server", "--window-size=1100,700"]
    with subprocess.Popen([*words, f"--user-data-dir={profile}", address]) as process:
        try:
            ports = profile / "DevToolsActivePort"
            port = eventually(lambda: ports.exists() and ports.read_text().split())[0]
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

            def pages():
                listed = json.load(direct.open(f"http://127.0.0.1:{port}/json"))
                return [each["webSocketDebuggerUrl"] for each in listed if each["type"] == "page"]

            with connect(eventually(pages)[0], proxy=None, max_size=None) as socket:

                def ask(method, **params):
                    socket.send(json.dumps({"id": 1, "method": method, "params": params}))
                    return json.loads(socket.recv()).get("result", {})

                yield ask
        finally:
            process.terminate()


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return result


def test_the_page_shows_the_error_the_mode_and_the_alarms(iiwa, alarmed, tmp_path):
    with closing(Viewer(iiwa, 28080)) as viewer:
        last = Playback(viewer, alarmed).at(alarmed.time[-1])
        assert last.mode == "fallback" and last.alarms
        assert viewer.address.startswith("http://127.0.0.1:")
        viewer.show(last)
        with browser(viewer.address, tmp_path) as ask:

            def text():
                answer = ask("Runtime.evaluate", expression="document.body.innerText")
                return answer.get("result", {}).get("value", "")

            eventually(lambda: "mode: fallback" in text())
            assert last.alarms[-1] in text()
