"""``check_arguments``: turns a launch file's arguments into its plan, or says what is wrong."""

import json
import sys

from nextstate.core import extras
from nextstate.core.errors import InputError
from nextstate_bringup import arguments
from nextstate_bringup.plan import COLLECTION, Plan
from nextstate_ros.supervision import BAD_INPUT


def _plan_collection(values: dict[str, str]) -> Plan:
    target, out, rounds = (values.pop(name) for name in COLLECTION)
    if not out:
        raise InputError("out: is missing. Accepted: out:=DIR, the folder for bags and models")
    settings, namespace = arguments.resolve(target, {k: v for k, v in values.items() if v})
    arguments.require_adaptation(settings.adapt)
    command = [sys.executable, "-P", "-m", "nextstate", "collect"]
    command += ["--robot", settings.robot, "--out", arguments.absolute(out)]
    command += ["--rounds", str(arguments.whole_number("rounds", rounds, 1))] if rounds else []
    command += ["--seed", str(settings.seed)]
    command += ["--model", settings.model] if settings.model else []
    command += ["--namespace", namespace] if namespace else []
    return Plan(settings, namespace, command)


def _plan(launch_file: str, values: dict[str, str]) -> Plan:
    try:
        if launch_file == "collect":
            return _plan_collection(values)
        return Plan(*arguments.resolve(launch_file, values))
    except ModuleNotFoundError as error:
        if error.name not in extras.EXTRA_OF_MODULE:
            raise
        raise extras.missing(error.name, "this robot") from error


def main() -> None:
    """Takes the launch file's name, and its arguments as a JSON object."""
    try:
        if len(sys.argv) != 3:
            raise InputError("this is for the launch files to run. Use those, or `nextstate up`")
        print(f"\n{_plan(sys.argv[1], json.loads(sys.argv[2])).text()}")
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
