"""The pins, the pip package and the ament packages describe one product."""

import re
import tomllib
from pathlib import Path
from xml.etree import ElementTree

from packaging.requirements import Requirement

from nextstate import __version__

ROOT = Path(__file__).parents[2]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def pins(name):
    lines = (ROOT / "requirements" / f"{name}.txt").read_text().splitlines()
    return dict(line.split("==") for line in lines if not line.startswith(("#", "-r ")))


def test_every_dependency_is_pinned_within_its_range():
    project = PYPROJECT["project"]
    extras = project["optional-dependencies"]
    optional = [name for extra in extras.values() for name in extra if "nextstate" not in name]
    on_first_use = pins("vision") | pins("warp")
    for on_jazzy, names in (("jazzy", project["dependencies"]), ("jazzy-all", optional)):
        for wanted in map(Requirement, names):
            for installed in ("core", on_jazzy):
                assert (pins(installed) | on_first_use)[wanted.name] in wanted.specifier
    assert pins("jazzy")["numpy"].startswith("1.26.") and "torch" not in pins("jazzy")
    assert not pins("core").keys() & (pins("ros-wheels") | on_first_use).keys()


def test_run_installs_the_same_tools_in_a_sourced_jazzy_and_keeps_its_numpy():
    assert pins("jazzy-run").items() <= pins("core").items()
    assert "numpy" not in pins("jazzy-run") | pins("jazzy-all")


def test_every_package_has_the_cores_version():
    versions = {ElementTree.parse(p).findtext("version") for p in ROOT.glob("src/*/package.xml")}
    for setup in ROOT.glob("src/*/setup.py"):
        versions.update(re.findall(r'version="(.*?)"', setup.read_text()))
    assert versions == {__version__}


def test_every_python_package_is_type_checked_and_under_the_import_rules():
    packages = {setup.parent.name for setup in ROOT.glob("src/*/setup.py")}
    assert packages == set(PYPROJECT["tool"]["importlinter"]["root_packages"])
    assert packages <= set(PYPROJECT["tool"]["mypy"]["packages"])
