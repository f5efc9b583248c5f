"""The command line.

Private: only the names in ``nextstate.__all__`` are kept stable between releases.
"""

from nextstate.interpreter import executable

main = executable("nextstate.cli.app", needs_ros=False)  # as colcon installs it
