"""Validated YAML and JSON files whose errors name the file, the field and what is accepted."""

import difflib
import json
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator

from nextstate.core.errors import InputError
from nextstate.core.files import read_text


class Schema(BaseModel):
    """Base of every settings file: immutable, finite, and strict about unknown fields."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _check_fields(cls, data: Any) -> Any:
        known = list(cls.model_fields)
        for key in data if isinstance(data, Mapping) else ():
            if key not in known:
                close = difflib.get_close_matches(str(key).lower(), known, n=1)
                hint = f" Did you mean '{close[0]}'?" if close else ""
                raise ValueError(f"unknown field '{key}'.{hint} Accepted: {', '.join(known)}")
            # YAML reads yes, no, on and off as booleans, which would pass for 1 and 0.
            annotation = str(cls.model_fields[key].annotation)
            if isinstance(data[key], bool) and "float" in annotation and "bool" not in annotation:
                raise ValueError(f"{key}: got a yes or no. Accepted: a number")
        return data


SchemaT = TypeVar("SchemaT", bound=Schema)


class UniqueKeyLoader(yaml.SafeLoader):
    """Refuses a repeated key, of which plain YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"'{key.value}' is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path, loader: type[yaml.SafeLoader] = UniqueKeyLoader) -> Any:
    """Parse a YAML file into plain data."""
    try:
        return yaml.load(read_text(path), loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: not valid YAML: {error.problem}") from error
    except (yaml.YAMLError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not valid YAML: {error}") from error


def validate(schema: type[SchemaT], data: Any, source: object) -> SchemaT:
    """Check plain data against a schema. ``source`` names where it came from."""
    if not isinstance(data, Mapping):
        raise InputError(f"{source}: expected the fields {', '.join(schema.model_fields)}")
    try:
        return schema.model_validate(data)
    except ValidationError as error:
        lines = [f"{source}: {_describe(problem)}" for problem in error.errors()]
        raise InputError("\n".join(lines)) from error


def load(schema: type[SchemaT], path: Path) -> SchemaT:
    """Read and check a YAML file."""
    return validate(schema, read_yaml(path), path)


def read_json(path: Path) -> Any:
    """Parse a JSON file into plain data."""
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error


def up_to_version(newest: int) -> AfterValidator:
    """Annotates a ``format_version`` field."""

    def check(found: int) -> int:
        if not 1 <= found <= newest:
            raise ValueError(f"this nextstate reads versions up to {newest}; upgrade it")
        return found

    return AfterValidator(check)


def _describe(problem: Mapping[str, Any]) -> str:
    field = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    if isinstance(problem["input"], str | int | float):
        message += f" (got {problem['input']!r})"
    return f"{field.lstrip('.')}: {message}" if field else message
