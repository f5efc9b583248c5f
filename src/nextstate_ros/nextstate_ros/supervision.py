"""What a node and whatever started it (``nextstate up`` or ``ros2 launch``) agree on."""

import signal

SUPERVISOR_VARIABLE = "NEXTSTATE_SUPERVISOR"  # a process id: the node ends when that process does
READY_LINE = "nextstate node is active"  # a supervised node prints it once, on stdout
BAD_INPUT = 2  # the exit status of a node that has already said what is wrong
COLLECT_SIGNAL = signal.SIGUSR1  # asks for a full garbage collection, to measure its pause
