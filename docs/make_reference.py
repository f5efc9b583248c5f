"""Writes the generated parts of reference.md, from the command line and the file schemas.

./run exec python docs/make_reference.py
"""

import ast
import inspect
import json
import re
from collections.abc import Iterator
from enum import Enum
from itertools import pairwise
from pathlib import Path
from typing import Any, get_args, get_origin

import typer.main

from nextstate.cli.app import build_app
from nextstate.core.schema import Schema
from nextstate.robot.spec.robot import RobotSpec
from nextstate.robot.spec.scene_file import SceneSpec

PAGE = Path(__file__).with_name("reference.md")
_SHARED = {"--robot", "--json", "--mapping", "--namespace"}  # which the page explains once


def render() -> str:
    """The page, with every table between its markers made anew."""
    tables = {
        "commands": _table("command", "job", "options", rows=_commands()),
        "robot": _table("field", "default", "meaning", rows=_fields(RobotSpec)),
        "scene": _table("field", "default", "meaning", rows=_fields(SceneSpec)),
    }
    return re.sub(
        r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)",
        lambda found: f"{found[1]}{tables[found[2]]}{found[3]}",
        PAGE.read_text("utf-8"),
        flags=re.DOTALL,
    )


def _table(*header: str, rows: Iterator[tuple[str, ...]]) -> str:
    lines = [header, ("---",) * len(header), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def _commands(group: Any = None, prefix: str = "") -> Iterator[tuple[str, ...]]:
    for name, command in (group or typer.main.get_command(build_app())).commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, f"{name} ")
            continue
        required = " ".join(_written(each) for each in command.params if each.required)
        options = [
            f"`{_written(each)}`" + ("" if each.opts[0] in _SHARED else f" {each.help}")
            for each in command.params
            if not each.required
        ]
        job = " ".join(command.help.split("\n\n")[0].split())
        yield f"`{f'{prefix}{name} {required}'.strip()}`", job, "<br>".join(options)


def _written(parameter: Any) -> str:
    """Such as ``LOGS...``, ``--out``, or ``--seed 0`` with its default."""
    many = "..." if parameter.multiple or parameter.nargs == -1 else ""
    if parameter.param_type_name == "argument":
        return f"{parameter.name.upper()}{many}"
    default = parameter.default.value if isinstance(parameter.default, Enum) else parameter.default
    shown = "" if default is False or default in (None, "") else f" {default}"
    return f"{parameter.opts[0]}{many}{shown}"


def _fields(schema: type[Schema], prefix: str = "") -> Iterator[tuple[str, ...]]:
    """A field's meaning is the docstring under it. A section without one only has its fields."""
    classes = [each for each in schema.__mro__[::-1] if issubclass(each, Schema)]
    body = [line for each in classes for line in ast.parse(inspect.getsource(each)).body[0].body]
    meanings = {
        field.target.id: " ".join(text.value.value.replace("``", "`").split())
        for field, text in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }
    for name, field in schema.model_fields.items():
        kinds = [field.annotation, *get_args(field.annotation)]
        inner = [each for each in kinds if isinstance(each, type) and issubclass(each, Schema)]
        if name in meanings or not inner:
            default = "required" if field.is_required() else _default(field.default)
            yield f"`{prefix}{name}`", default, meanings[name]
        for section in inner:
            is_list = get_origin(field.annotation) in (list, tuple)
            yield from _fields(section, f"{prefix}{name}{'[]' * is_list}.")


def _default(value: object) -> str:
    is_unset = value is None or isinstance(value, Schema) or value in ((), [], {})
    return "" if is_unset else f"`{json.dumps(value).strip(chr(34))}`"


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
