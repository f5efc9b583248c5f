from setuptools import setup

setup(
    name="nextstate_policy",
    packages=["nextstate_policy"],
    package_data={"": ["py.typed"]},
    extras_require={"test": ["pytest"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/nextstate_policy"]),
        ("share/nextstate_policy", ["package.xml"]),
    ],
    entry_points={"console_scripts": ["policy_node = nextstate_policy:policy_node"]},
)
