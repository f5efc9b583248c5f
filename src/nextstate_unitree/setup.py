from setuptools import setup

setup(
    name="nextstate_unitree",
    packages=["nextstate_unitree"],
    package_data={"": ["py.typed"]},
    extras_require={"test": ["pytest"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/nextstate_unitree"]),
        ("share/nextstate_unitree", ["package.xml"]),
    ],
    entry_points={
        "console_scripts": ["bridge_node = nextstate_unitree:bridge_node"],
        "nextstate.commands": ["unitree = nextstate_unitree.command:register"],
    },
)
