"""The core as an ament package. pip installs it from the root's pyproject.toml instead."""

from setuptools import find_packages, setup

setup(
    name="nextstate",
    version="0.1.0",
    description="Sim-to-real transfer with learned inverse dynamics",
    license="Apache-2.0",
    packages=find_packages(include=["nextstate*"]),
    package_data={"": ["*", "shipped/**/*", "templates/**/*"]},
    extras_require={"test": ["pytest"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/nextstate"]),
        ("share/nextstate", ["package.xml"]),
    ],
    entry_points={"console_scripts": ["nextstate = nextstate.cli:main"]},
)
