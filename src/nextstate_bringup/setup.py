from pathlib import Path

from setuptools import setup

HERE = Path(__file__).resolve().parent


def shared(folder: str) -> list[tuple[str, list[str]]]:
    """The files of a folder at the project's root, which ``share`` links to.

    A path with ``..`` would make ``colcon build --symlink-install`` write outside ``build``.
    """
    root = HERE / "share"
    files = [p for p in sorted((root / folder).rglob("*.*")) if "__pycache__" not in p.parts]
    return [
        (f"share/nextstate_bringup/{file.parent.relative_to(root)}", [str(file.relative_to(HERE))])
        for file in files
        if file.is_file()
    ]


setup(
    name="nextstate_bringup",
    packages=["nextstate_bringup"],
    package_data={"": ["py.typed"]},
    extras_require={"test": ["pytest"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/nextstate_bringup"]),
        ("share/nextstate_bringup", ["package.xml"]),
        *shared("launch"),
        *shared("config"),
    ],
    entry_points={
        "console_scripts": [
            "check_arguments = nextstate_bringup:check_arguments",
            "recorder_node = nextstate_bringup:recorder_node",
            "single_process = nextstate_bringup:single_process",
        ],
        "nextstate.ros": [
            "up = nextstate_bringup.supervisor:up",
            "start_simulated_rig = nextstate_bringup.rig:start_simulated_rig",
            "trigger = nextstate_bringup.operating:trigger",
            "node_command = nextstate_bringup.operating:node_command",
            "select_policy = nextstate_bringup.operating:select_policy",
            "play_trajectory = nextstate_bringup.playing:play_trajectory",
            "attach_rig = nextstate_bringup.rig:attach_rig",
            "survey_robot = nextstate_bringup.surveying:survey_robot",
            "watch_motion = nextstate_bringup.viewing:MotionWatcher",
            "watch_graph = nextstate_bringup.watching:GraphWatcher",
        ],
    },
)
