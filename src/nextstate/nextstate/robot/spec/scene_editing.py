"""Changing an object in a scene file, with the rest left as its author wrote it."""

import io
import os
from pathlib import Path
from typing import Any

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import SingleQuotedScalarString
from ruamel.yaml.util import load_yaml_guess_indent

from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.core.files import read_text, write_atomically
from nextstate.robot.spec.scene_file import FORMAT_VERSION, SceneSpec, load_scene


def scene_or_empty(path: Path) -> SceneSpec:
    """A file that is absent, or has only comments, is a scene with nothing in it."""
    return load_scene(path) if path.exists() and schema.read_yaml(path) else SceneSpec()


def with_objects(
    path: Path, changes: dict[str, dict[str, Any]], saved_in: Path | None = None
) -> str:
    """The file's text with fields set in objects, by name. An object that is new is added.

    ``saved_in`` is another folder, from which the text is still to find its meshes.
    """
    original = read_text(path) if path.exists() else ""
    text = original.replace("\r\n", "\n")
    if not yaml.safe_load(text):
        text = f"{text.rstrip()}\nformat_version: {FORMAT_VERSION}\n".lstrip()
    editor = YAML()
    editor.preserve_quotes, editor.width = True, 4096
    try:
        _, indent, offset = load_yaml_guess_indent(text)
        data = editor.load(text)
    except YAMLError as error:
        raise InputError(f"{path}: cannot be edited: {error}") from error
    offset = 2 if offset is None else offset
    editor.indent(mapping=2, sequence=max(indent or 0, offset + 2), offset=offset)
    if not data.get("objects"):
        data["objects"] = CommentedSeq()
    if "format_version" in data:
        data["format_version"] = FORMAT_VERSION
    for name, fields in changes.items():
        _set(data["objects"], name, fields)
    for body in [*data["objects"], data.get("tool") or {}] if saved_in else ():
        for part in (body, *(body.get("parts") or ())):
            for key in ("mesh", "visual"):
                if part.get(key) and not (file := Path(part[key]).expanduser()).is_absolute():
                    part[key] = os.path.relpath(
                        (path.parent / file).resolve(), Path(saved_in or "").resolve()
                    )
    editor.dump(data, stream := io.StringIO())
    schema.validate(SceneSpec, yaml.safe_load(stream.getvalue()), path)
    return stream.getvalue().replace("\n", "\r\n" if "\r\n" in original else "\n")


def save(path: Path, text: str) -> None:
    """Replace the file whole, through a link if it is one, and with its permissions."""
    path = path.resolve()
    mode = path.stat().st_mode if path.exists() else None
    write_atomically(path, text)
    if mode is not None:
        path.chmod(mode)


def _set(objects: CommentedSeq, name: str, fields: dict[str, Any]) -> None:
    entry = next((each for each in objects if str(each["name"]) == name), None)
    if entry is None:
        is_plain = yaml.safe_load(name) == name  # unlike "on" or "010"
        entry = CommentedMap(name=name if is_plain else SingleQuotedScalarString(name))
        objects.append(entry)
    for key, value in fields.items():
        entry[key] = list(map(_on_one_line, value)) if key == "parts" else _on_one_line(value)


def _on_one_line(value: Any) -> Any:
    if not isinstance(value, list | dict):
        return value
    styled = CommentedSeq(value) if isinstance(value, list) else CommentedMap(value)
    styled.fa.set_flow_style()
    return styled
