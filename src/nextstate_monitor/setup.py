from setuptools import setup

setup(
    name="nextstate_monitor",
    packages=["nextstate_monitor"],
    package_data={"": ["py.typed"]},
    extras_require={"test": ["pytest"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/nextstate_monitor"]),
        ("share/nextstate_monitor", ["package.xml"]),
    ],
    entry_points={
        "console_scripts": [
            "monitor_node = nextstate_monitor:monitor_node",
            "watchdog_node = nextstate_monitor:watchdog_node",
        ]
    },
)
