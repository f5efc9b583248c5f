"""The libraries that only vision needs, which are installed when a command first does."""

from bootstrap.environment import Environment
from bootstrap.steps import SetupError, say


def is_needed(arguments: list[str]) -> bool:
    """Whether a command line of ``./run`` may load a pretrained network."""
    if "--help" in arguments:
        return False
    verb, options = "".join(arguments[:1]), {word.partition("=")[0] for word in arguments[1:]}
    return (
        arguments[:2] == ["vision", "train"]
        or (verb == "demo" and any(word.endswith("reach") for word in arguments))
        or arguments == ["test"]
        or (verb in ("setup", "bench") and "vision" in arguments)
        or (verb == "gap" and len(arguments) > 2 and "--robot" not in options)
    )


def install(environment: Environment, must: bool) -> None:
    """Unless it ``must`` succeed, the command goes on, and says so if it lacks a library."""
    if environment.has("vision") or environment.install(
        "vision", "installing the libraries for vision"
    ):
        return
    problem = f"pip could not install requirements/vision.txt (see {environment.log('vision')})."
    if must:
        raise SetupError(problem)
    say(problem)
