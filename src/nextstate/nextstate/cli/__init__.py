"""The command line."""

from nextstate.core.interpreter import executable

main = executable("nextstate.cli.app", needs_ros=False)  # as colcon installs it
