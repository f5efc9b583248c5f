"""``layout:=single``: the classes behind the control path's executables, in one process."""

from importlib import import_module

from nextstate_bringup import graph
from nextstate_ros.node import StackNode
from nextstate_ros.process import run_nodes


def node_class(spec: graph.NodeSpec) -> type[StackNode]:
    """Found by name, since no node package imports another."""
    module = import_module(f"{spec.package}.node")
    name = spec.executable.removesuffix("_node")
    classes: list[type[StackNode]] = StackNode.__subclasses__()
    return next(c for c in classes if c.__module__ == module.__name__ and c.name == name)


def main() -> None:
    run_nodes([node_class(spec) for spec in graph.CONTROL_PATH])
