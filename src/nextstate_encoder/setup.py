from setuptools import setup

setup(
    name="nextstate_encoder",
    packages=["nextstate_encoder"],
    package_data={"": ["py.typed"]},
    extras_require={"test": ["pytest"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/nextstate_encoder"]),
        ("share/nextstate_encoder", ["package.xml"]),
    ],
    entry_points={"console_scripts": ["encoder_node = nextstate_encoder:encoder_node"]},
)
