"""The node graph, its launch files and the recorder."""

from nextstate.core.interpreter import executable

recorder_node = executable("nextstate_bringup.recorder")
single_process = executable("nextstate_bringup.single")
check_arguments = executable("nextstate_bringup.checker")
