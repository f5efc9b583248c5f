"""The ``nextstate`` command."""

import importlib
import pkgutil
import signal
import sys
from importlib.metadata import entry_points
from typing import Annotated, NoReturn

import typer

from nextstate import __version__
from nextstate.cli import commands
from nextstate.core import extras
from nextstate.core.errors import InputError


def build_app() -> typer.Typer:
    """The application with every module under ``commands``, and other packages' commands."""
    app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_options)
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    for plugin in entry_points(group="nextstate.commands"):
        plugin.load()(app)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"nextstate {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Make a policy that works in simulation work on the robot."""


def main() -> None:
    """Run the command line. Bad input gives a message and exit status 2."""
    # Being terminated unwinds like Ctrl-C, so that bags close and child processes end.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as nohup leaves it
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        build_app()(prog_name="nextstate")
    except (InputError, OSError) as error:
        _fail(error)
    except ModuleNotFoundError as error:
        if error.name not in extras.EXTRA_OF_MODULE:
            raise
        _fail(extras.missing(error.name, "this command"))


def _fail(error: Exception) -> NoReturn:
    print(f"error: {error}", file=sys.stderr)
    sys.exit(2)
