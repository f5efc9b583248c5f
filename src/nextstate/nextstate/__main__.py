"""``python -m nextstate``."""

from nextstate.cli.app import main

main()
