from setuptools import setup

setup(
    name="nextstate_inverse_dynamics",
    packages=["nextstate_inverse_dynamics"],
    package_data={"": ["py.typed"]},
    extras_require={"test": ["pytest"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/nextstate_inverse_dynamics"]),
        ("share/nextstate_inverse_dynamics", ["package.xml"]),
    ],
    entry_points={
        "console_scripts": [
            "inverse_dynamics_node = nextstate_inverse_dynamics:inverse_dynamics_node"
        ]
    },
)
