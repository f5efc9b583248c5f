from setuptools import setup

setup(
    name="nextstate_sim_bridge",
    packages=["nextstate_sim_bridge"],
    package_data={"": ["py.typed"]},
    extras_require={"test": ["pytest"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/nextstate_sim_bridge"]),
        ("share/nextstate_sim_bridge", ["package.xml"]),
    ],
    entry_points={
        "console_scripts": [
            "sim_bridge_node = nextstate_sim_bridge:sim_bridge_node",
            "sim_camera_node = nextstate_sim_bridge:sim_camera_node",
        ]
    },
)
