"""Turns the graph into ``launch`` actions. Only the launch files import this.

``ros2 launch`` runs on the system's Python, so it needs only ROS and the standard library.
"""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    LogInfo,
    OpaqueFunction,
    RegisterEventHandler,
    Shutdown,
)
from launch.event_handlers import OnProcessIO
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

from nextstate.core import distribution
from nextstate.core.errors import InputError
from nextstate_bringup import graph, plan
from nextstate_bringup.graph import NodeSpec
from nextstate_ros.settings import Settings
from nextstate_ros.supervision import READY_LINE

# Until a node has its handlers, Ctrl-C would end its imports with a traceback.
_DEFER_CTRL_C = "env --block-signal=INT "


class _Start:
    """Starts one stage after another. Until all are active, a node's death fails the launch."""

    def __init__(self, settings: Settings, namespace: str, then: Sequence[Action] = ()) -> None:
        self._settings = settings
        self._namespace = namespace
        self._then = then
        self._stages = graph.stages(settings)
        self._output: dict[NodeSpec, bytes] = {}  # of the nodes that are still starting

    def next_stage(self) -> list[Action]:
        if not self._stages:
            return [LogInfo(msg=graph.greeting(self._settings, self._namespace)), *self._then]
        self._output = dict.fromkeys(self._stages.pop(0), b"")
        return [action for spec in self._output for action in self._actions(spec)]

    def _actions(self, spec: NodeSpec) -> list[Action]:
        node = Node(
            package=spec.package,
            executable=spec.executable,
            exec_name=spec.executable,
            ros_arguments=spec.ros_arguments(self._settings, self._namespace),
            prefix=[_DEFER_CTRL_C, LaunchConfiguration("launch-prefix", default="")],
            additional_env=graph.node_variables(),
            output={"stdout": "log", "stderr": "screen"},
            on_exit=partial(self._on_exit, spec),
        )
        listener = OnProcessIO(target_action=node, on_stdout=partial(self._on_output, spec))
        return [RegisterEventHandler(listener), node]

    def _on_output(self, spec: NodeSpec, event: Any) -> list[Action] | None:
        if spec not in self._output:
            return None
        self._output[spec] += event.text
        if READY_LINE.encode() not in self._output[spec]:
            return None
        del self._output[spec]
        return None if self._output else [OpaqueFunction(function=self._continue)]

    def _continue(self, context: LaunchContext) -> list[Action]:
        return [] if context.is_shutdown else self.next_stage()

    def _on_exit(self, spec: NodeSpec, event: Any, context: LaunchContext) -> None:
        if self._output and not context.is_shutdown:
            # An exception is the one way to make ``ros2 launch`` exit with a failure.
            raise InputError(graph.failed_start(spec, event.returncode))


def describe(name: str, file: str) -> LaunchDescription:
    """For ``sim``, ``hardware`` or ``collect``. ``file`` is the launch file that asks."""
    declared = [
        DeclareLaunchArgument(argument, default_value=default, description=plan.HELP[argument])
        for argument, default in plan.OF_LAUNCH_FILE[name].items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=_start, args=[name, file])])


def _start(context: LaunchContext, name: str, file: str) -> list[Action]:
    distribution.require_supported()
    checked = plan.make_plan(name, _values(context, list(plan.OF_LAUNCH_FILE[name]), file))
    then = []
    if command := checked.collect:
        on_exit = partial(_after_collection, checked.settings.simulated)
        then = [ExecuteProcess(cmd=command, name="collect", output="screen", on_exit=on_exit)]
    return _Start(checked.settings, checked.namespace, then).next_stage()


def _values(context: LaunchContext, names: Sequence[str], file: str) -> dict[str, str]:
    # An including launch file's own arguments cannot be told from typing mistakes.
    if any(Path(word).name == Path(file).name for word in sys.argv):
        plan.refuse_unknown(list(plan.split([word for word in sys.argv if ":=" in word])), names)
    values = {name: context.launch_configurations[name] for name in names}
    pushed = context.launch_configurations.get("ros_namespace", "").rstrip("/")
    if pushed and not values["namespace"].startswith("/"):
        values["namespace"] = f"{pushed}/{values['namespace']}"
    return values


def _after_collection(simulated: bool, event: Any, context: LaunchContext) -> list[Action]:
    if context.is_shutdown:
        return []
    if not simulated:  # ending the graph would let go of the robot with nobody expecting it
        return [LogInfo(msg="collect has ended. The graph holds the robot until Ctrl-C.")]
    if event.returncode:
        raise InputError(f"collect ended with status {event.returncode}")
    return [Shutdown(reason="collect has finished")]
