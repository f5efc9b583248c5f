"""``nextstate policy``: getting a learned policy."""

import typer

from nextstate.cli.commands.policy.adapting import adapt_command
from nextstate.cli.commands.policy.importing import check_command, import_command
from nextstate.cli.commands.policy.training import train_command


def register(app: typer.Typer) -> None:
    """Add the group of commands."""
    group = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Get a learned policy.")
    group.command("import")(import_command)
    group.command("check")(check_command)
    group.command("train")(train_command)
    group.command("adapt")(adapt_command)
    app.add_typer(group, name="policy")
