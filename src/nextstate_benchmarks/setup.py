from setuptools import find_packages, setup

setup(
    name="nextstate_benchmarks",
    version="0.1.0",
    license="Apache-2.0",
    packages=find_packages(include=["nextstate_benchmarks*"]),
    package_data={"": ["py.typed", "shipped/*"]},
    extras_require={"test": ["pytest"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/nextstate_benchmarks"]),
        ("share/nextstate_benchmarks", ["package.xml"]),
    ],
    entry_points={"nextstate.commands": ["bench = nextstate_benchmarks.command:register"]},
)
