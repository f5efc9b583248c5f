from setuptools import setup

setup(
    name="nextstate_ros",
    packages=["nextstate_ros"],
    package_data={"": ["py.typed", "*.xml"]},
    extras_require={"test": ["pytest"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/nextstate_ros"]),
        ("share/nextstate_ros", ["package.xml"]),
    ],
)
