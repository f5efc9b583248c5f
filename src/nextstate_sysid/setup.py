from setuptools import setup

setup(
    name="nextstate_sysid",
    packages=["nextstate_sysid"],
    package_data={"": ["py.typed"]},
    extras_require={"test": ["pytest"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/nextstate_sysid"]),
        ("share/nextstate_sysid", ["package.xml"]),
    ],
    entry_points={"console_scripts": ["sysid_node = nextstate_sysid:sysid_node"]},
)
