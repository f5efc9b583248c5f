"""Each ``package.xml`` lists what its package imports, by keys that rosdep knows on Jazzy."""

import ast
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from nextstate.core.extras import EXTRA_OF_MODULE

ROOT = Path(__file__).parents[2]
PACKAGES = sorted(setup.parent for setup in ROOT.glob("src/*/setup.py"))

# From rosdep/python.yaml in ros/rosdistro. A ROS package's key is its module's name.
ROSDEP_KEYS = {
    "PIL": "python3-pil",
    "coal": "pinocchio",  # which brings it, under one of these two names
    "hppfcl": "pinocchio",
    "jinja2": "python3-jinja2",
    "matplotlib": "python3-matplotlib",
    "numpy": "python3-numpy",
    "onnxruntime": "python3-onnxruntime-pip",
    "psutil": "python3-psutil",
    "pybullet": "python3-pybullet-pip",
    "rich": "python3-rich",
    "rosbags": "python3-rosbags-pip",
    "scipy": "python3-scipy",
    "transforms3d": "python3-transforms3d",
    "yaml": "python3-yaml",
}
FROM_PINS = {  # rosdep has no key for these, or too old a version
    *("charset_normalizer", "lz4", "mcap", "numba", "onnx", "pydantic", "pydantic_core", "typer"),
    *("ruckig", "zstandard"),
}
FROM_VENDORS = {"unitree_api"}
NOT_IMPORTED = {  # loaded by name, or started as processes
    "nextstate_ros": {"controller_manager_msgs"},
    "nextstate_bringup": {
        "nextstate_encoder",
        "nextstate_inverse_dynamics",
        "nextstate_monitor",
        "nextstate_policy",
        "nextstate_sim_bridge",
        "nextstate_sysid",
        "ros2launch",
    },
}


def imported_modules(folder):
    names = set()
    for file in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                names.add(node.module)
    return {name.partition(".")[0] for name in names} - {folder.name, *sys.stdlib_module_names}


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)
def test_a_manifest_lists_what_its_package_imports(package):
    modules = imported_modules(package / package.name) - FROM_PINS - FROM_VENDORS
    wanted = {ROSDEP_KEYS.get(module, module) for module in modules - EXTRA_OF_MODULE.keys()}
    wanted |= NOT_IMPORTED.get(package.name, set())
    manifest = ElementTree.parse(package / "package.xml")
    listed = {each.text for each in manifest.iter("exec_depend")}
    assert listed == wanted, (
        f"src/{package.name}/package.xml: add an exec_depend for {sorted(wanted - listed)}, and "
        f"remove those for {sorted(listed - wanted)}. A new library needs its key in ROSDEP_KEYS."
    )
    # Without pytest, colcon test falls back on unittest, which fails where it finds no test.
    assert "python3-pytest" in {each.text for each in manifest.iter("test_depend")}
    assert 'extras_require={"test": ["pytest"]}' in (package / "setup.py").read_text()
