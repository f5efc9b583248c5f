"""``./run`` in a small checkout whose path has a space, with real venv, pip and colcon.

The checkout's pins are empty and it borrows this environment's colcon, so nothing is downloaded.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
colcon_core = pytest.importorskip("colcon_core", reason="colcon is not installed")

MAIN = """
import json, os, sys
from importlib.metadata import entry_points
found = [entry.name for entry in entry_points(group="nextstate.ros")]
print(json.dumps(dict(os.environ, argv=sys.argv[1:], cwd=os.getcwd(), pid=os.getpid(), ros=found)))
"""
SETUP = """
from setuptools import setup
setup(
    name="{name}",
    packages=["{name}"],
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/{name}"]),
        ("share/{name}", ["package.xml"]),
    ],
    entry_points={entry_points},
)
"""
MANIFEST = """<package format="3"><name>{name}</name><version>0.0.0</version>
<description>Test</description><maintainer email="a@b.invalid">A</maintainer><license>-</license>
{depends}<export><build_type>ament_python</build_type></export></package>"""


class Checkout:
    def __init__(self, folder):
        self.root = folder / "my robot's stack"
        shutil.copytree(ROOT / "bootstrap", self.root / "bootstrap")
        for name in ("run", "colcon.meta"):
            shutil.copy(ROOT / name, self.root)
        for pins in ("core", "ros-wheels", "gazebo"):
            self.write(f"requirements/{pins}.txt", "")
        self.add_package("nextstate", {})
        # As the real one does, it depends on a package that is built later, with ROS.
        self.add_package("nextstate_benchmarks", {}, "<exec_depend>nextstate_probe</exec_depend>")
        self.write("src/nextstate/nextstate/__main__.py", MAIN)
        (folder / "borrowed").symlink_to(Path(colcon_core.__file__).parents[1])
        self.variables = {
            "PATH": os.defpath,
            "HOME": str(folder),
            "PYTHONPATH": str(folder / "borrowed"),
            "NEXTSTATE_PYTHON": os.path.realpath(sys.executable),
            "PIP_NO_INDEX": "1",
        }

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def add_package(self, name, entry_points, depends=""):
        self.write(f"src/{name}/setup.py", SETUP.format(name=name, entry_points=entry_points))
        self.write(f"src/{name}/package.xml", MANIFEST.format(name=name, depends=depends))
        self.write(f"src/{name}/resource/{name}", "")
        self.write(f"src/{name}/{name}/__init__.py", "def main(): print('first')")

    def start(self, *arguments, **variables):
        return subprocess.Popen(
            [self.root / "run", *arguments],
            cwd=self.root.parent,
            env=self.variables | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *arguments, **variables):
        process = self.start(*arguments, **variables)
        out, err = process.communicate()
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)


@pytest.fixture(scope="module")
def first_runs(tmp_path_factory):
    """A checkout that two commands, started together, have set up."""
    checkout = Checkout(tmp_path_factory.mktemp("run"))
    entry_points = {
        "console_scripts": ["probe_node = nextstate_probe:main"],
        "nextstate.ros": ["up = nextstate_probe:main"],
    }
    checkout.add_package("nextstate_probe", entry_points, "<exec_depend>nextstate</exec_depend>")
    both = [checkout.start("demo", "a b", "") for _ in range(2)]
    return checkout, [(process.pid, *process.communicate()) for process in both]


@pytest.fixture
def checkout(first_runs):
    return first_runs[0]


def test_first_runs_set_up_once_and_become_the_command(first_runs):
    checkout, results = first_runs
    assert sum(err.count("making a Python") for _, _, err in results) == 1
    for pid, out, err in results:
        assert out, err
        seen = json.loads(out)
        assert seen["argv"] == ["demo", "a b", ""]
        assert (seen["pid"], seen["cwd"]) == (pid, str(checkout.root.parent))
        assert (seen["ros"], seen["OPENBLAS_NUM_THREADS"]) == (["up"], "1")


def test_an_edit_takes_effect_with_no_set_up(checkout):
    assert checkout.run("exec", "probe_node").stdout == "first\n"
    checkout.write("src/nextstate_probe/nextstate_probe/__init__.py", "def main(): print('edited')")
    result = checkout.run("exec", "probe_node")
    assert (result.stdout, result.stderr) == ("edited\n", "")


def test_the_core_runs_without_ros_and_with_the_users_threads(checkout):
    seen = json.loads(checkout.run(NEXTSTATE_NO_ROS="1", OMP_NUM_THREADS="4").stdout)
    assert (seen["ros"], seen["OMP_NUM_THREADS"]) == ([], "4")


def test_a_run_inside_a_run_does_not_inherit_its_packages(checkout):
    inner = checkout.run("exec", "env", "NEXTSTATE_NO_ROS=1", checkout.root / "run")
    assert (json.loads(inner.stdout)["ros"], inner.stderr) == ([], "")


def test_a_broken_package_is_named_and_only_it_is_built_again(checkout):
    setup = checkout.root / "src/nextstate_probe/setup.py"
    sound = setup.read_text()
    setup.write_text(sound.replace("package.xml", "missing.xml"))
    for _ in range(2):
        broken = checkout.run()
        assert "could not build nextstate_probe" in broken.stderr
        assert json.loads(broken.stdout)["ros"] == []
    assert "building" not in broken.stderr
    setup.write_text(sound.replace("up = ", "renamed = "))
    mended = checkout.run()
    assert "building nextstate_probe with colcon" in mended.stderr
    assert json.loads(mended.stdout)["ros"] == ["renamed"]
    setup.write_text(sound)


def test_without_wheels_or_a_compiler_it_says_which_and_goes_on(checkout):
    checkout.write("requirements/ros-wheels.txt", "ros-jazzy-rclpy==7.1.6")
    no_wheels = checkout.run()
    assert "could not install the ROS 2 wheels" in no_wheels.stderr
    checkout.write("requirements/ros-wheels.txt", "")
    checkout.add_package("nextstate_msgs", {})
    checkout.write("src/nextstate_msgs/CMakeLists.txt", "")
    no_compiler = checkout.run(CXX="no-such-compiler")
    shutil.rmtree(checkout.root / "src/nextstate_msgs")
    assert "sudo apt install g++" in no_compiler.stderr
    assert json.loads(no_wheels.stdout)["ros"] == json.loads(no_compiler.stdout)["ros"] == []


def sourced(folder, distribution):
    """The variables of a shell in which a ROS 2 for this Python has been sourced."""
    (folder / f"lib/python3.{sys.version_info.minor}/site-packages/rclpy").mkdir(parents=True)
    return {"AMENT_PREFIX_PATH": str(folder), "ROS_DISTRO": distribution}


def test_another_distribution_is_named_and_not_used(checkout, tmp_path):
    result = checkout.run(**sourced(tmp_path, "kilted"))
    assert "is ROS 2 kilted, and only jazzy is supported" in result.stderr
    assert json.loads(result.stdout)["ros"] == []


def test_a_sourced_jazzy_gets_its_own_pins(checkout, tmp_path):
    checkout.write("requirements/jazzy-run.txt", "-r jazzy.txt")
    checkout.write("requirements/jazzy.txt", "only-for-jazzy==1")
    result = checkout.run(**sourced(tmp_path, "jazzy"))
    assert "only-for-jazzy" in result.stderr
    assert "could not install requirements/jazzy-run.txt" in result.stderr


def test_visions_libraries_are_installed_when_first_used(checkout):
    def tried(*arguments):
        result = checkout.run(*arguments, NEXTSTATE_NO_ROS="1")
        return "installing the libraries for vision" in result.stderr, result.returncode

    checkout.write("requirements/vision.txt", "not-on-any-index==1")
    assert tried("vision", "locate", "a.png") == tried("gap", "log", "--robot=iiwa") == (False, 0)
    assert tried("setup", "vision") == (True, 1)
    checkout.write("requirements/vision.txt", "")
    assert tried("vision", "train", "a.ply") == (True, 0)
    assert tried("gap", "renders", "photos") == (False, 0)


def test_warp_is_installed_for_a_recipe_that_names_it(checkout, tmp_path):
    checkout.write("requirements/warp.txt", "")
    recipe = tmp_path / "mine.yaml"
    for text, is_installed in (("# physics: warp", False), ("steps: 9\nphysics: warp", True)):
        recipe.write_text(text)
        result = checkout.run("policy", "train", f"--recipe={recipe}", NEXTSTATE_NO_ROS="1")
        assert ("installing the libraries for warp" in result.stderr) == is_installed


def test_mistakes_get_a_message_and_a_status(checkout):
    for arguments, status, message in [
        (["setup", "webots"], 2, "setup [gazebo|vision|warp]"),
        (["exec"], 2, "exec CMD"),
        (["exec", "no-such-program"], 127, "no-such-program"),
    ]:
        result = checkout.run(*arguments, NEXTSTATE_NO_ROS="1")
        assert (result.returncode, result.stdout) == (status, "")
        assert message in result.stderr


@pytest.mark.skipif(
    any(shutil.which(name, path=os.defpath) for name in ("micromamba", "mamba", "conda")),
    reason="the system has a conda installer",
)
def test_gazebo_without_an_installer_names_one(checkout):
    result = checkout.run("setup", "gazebo", NEXTSTATE_NO_ROS="1")
    assert result.returncode == 1
    assert "micromamba" in result.stderr


def test_a_moved_checkout_is_set_up_again_even_after_an_interruption(checkout):
    checkout.root = checkout.root.rename(checkout.root.with_name("moved here"))
    interrupted = checkout.start(NEXTSTATE_NO_ROS="1")
    assert "making a Python" in interrupted.stderr.readline()
    time.sleep(0.5)
    interrupted.send_signal(signal.SIGTERM)
    assert "Traceback" not in interrupted.communicate()[1]
    assert interrupted.returncode == 130
    result = checkout.run("exec", "pip", "--version", NEXTSTATE_NO_ROS="1")
    assert result.returncode == 0, result.stderr
