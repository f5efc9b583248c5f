"""The safety gate that alone sends commands, and its watchdog."""

from nextstate.core.interpreter import executable

monitor_node = executable("nextstate_monitor.node")
watchdog_node = executable("nextstate_monitor.watchdog")
