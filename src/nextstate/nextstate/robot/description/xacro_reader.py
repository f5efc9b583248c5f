"""Expanding xacro with the xacro library, without a ROS installation and within limits."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from nextstate.core.errors import InputError
from nextstate.robot.description import urdf
from nextstate.robot.description.packages import Packages, missing_package
from nextstate.robot.description.urdf import Notes
from nextstate.robot.description.xml_reader import declare_prefixes, parse_xml, read_xml

MAX_STEPS = 100_000  # elements that an expansion may visit

_DIRECTIVES = {f"xacro:{tag}" for tag in ("include", "macro", "property", "arg", "if", "unless")}
_SUBSTITUTION = re.compile(r"\$\{|\$\((arg|env|optenv|eval) ")
_UNFOUND = "/package-not-found/"  # stands in for a folder, so that only needed packages fail


def is_xacro(robot: Element) -> bool:
    """Whether a file needs expanding, whatever its name. Expanded files often keep stray bits."""
    if any(element.tag in _DIRECTIVES for element in robot.iter()):
        return True
    parts = [*robot.findall("link"), *robot.findall("joint")]
    values = (v for part in parts for element in part.iter() for v in element.attrib.values())
    return any(_SUBSTITUTION.search(value) for value in values)


def expand_xacro(path: Path, args: Mapping[str, str], packages: Packages, notes: Notes) -> Element:
    """The ``robot`` element that a xacro file stands for."""
    expansion = _Expansion(packages)
    try:
        text = expansion.run(path, args)
    except InputError:
        raise
    except Exception as error:  # expressions are Python, so they can raise anything
        raise InputError(f"{path}: xacro: {expansion.explain(error)}") from error
    if unknown := [name for name in args if name not in expansion.arguments]:
        raise InputError(
            f"{path}: takes no xacro argument '{unknown[0]}'. "
            f"Accepted: {', '.join(expansion.arguments) or 'none'}"
        )
    if defaults := [name for name in expansion.arguments if name not in args]:
        notes.add("These xacro arguments keep their defaults", *defaults)
    text = re.sub(f"(file://)?{_UNFOUND}", "package://", text)
    return parse_xml(text, path, lines=False)


class _Expansion:
    """One run of xacro. It has no hooks, so three of its functions are replaced meanwhile.

    Its own ``$(find)`` needs a sourced ROS, its parser refuses undeclared prefixes and Windows'
    encodings, and nothing bounds an expansion.
    """

    def __init__(self, packages: Packages) -> None:
        import xacro

        self.arguments: dict[str, None] = {}  # those that the files declare or use, in order
        self._packages = packages
        self._steps = 0
        self._xacro: Any = xacro
        self._evaluate: Any = xacro.eval_all

    def run(self, path: Path, args: Mapping[str, str]) -> str:
        from unittest.mock import patch

        from xacro import substitution_args

        with (
            patch.multiple(self._xacro, parse=self._parse, eval_all=self._step),
            patch.object(substitution_args, "_eval_find", self._find),
            patch.dict(substitution_args._eval_dict, find=self._find),
        ):
            document = self._xacro.process_file(str(path.absolute()), mappings=dict(args))
        return str(document.documentElement.toxml())

    def explain(self, error: Exception) -> str:
        if isinstance(error, RecursionError) or "recursion depth" in str(error):
            return "a macro or an include uses itself without end"
        if package := re.search(rf"{_UNFOUND}([^/\s'\"]+)", str(error)):
            return missing_package(package[1])
        message = " ".join(str(error).split()) or type(error).__name__
        if files := self._xacro.filestack[1:]:
            message += f" (in {files[-1]})"
        if self.arguments:
            message += f". Arguments, given as name:=value: {urdf.listing(self.arguments, 30)}"
        return message

    def _find(self, name: str) -> str:
        return str(self._packages.find(name) or f"{_UNFOUND}{name}")

    def _parse(self, _: object, filename: str) -> Any:
        from xml.dom import minidom

        if not Path(filename).is_file():  # in this form, xacro skips an optional include
            self._xacro.filestack.pop()
            raise self._xacro.XacroException(f"no such file: {filename}", exc=FileNotFoundError())
        root = read_xml(Path(filename))
        declare_prefixes(root)
        text = ElementTree.tostring(root, encoding="unicode")
        declared = [element.get("name", "") for element in root.iter("xacro:arg")]
        used = re.findall(r"\barg(?:\s+|\(['\"])([\w-]+)['\"]?\)", text)
        self.arguments.update(dict.fromkeys([*declared, *used]))
        return minidom.parseString(text)

    def _step(self, *arguments: object) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise ValueError(f"expands too far. Accepted: up to {MAX_STEPS} elements")
        self._evaluate(*arguments)
