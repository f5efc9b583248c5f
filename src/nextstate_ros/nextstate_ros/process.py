"""Runs nodes as a process: start, spin, and end in good order."""

import gc
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Sequence

import psutil
import rclpy
from rclpy.lifecycle import TransitionCallbackReturn
from rclpy.signals import SignalHandlerOptions

from nextstate.core.errors import InputError
from nextstate_ros.executor import LoopExecutor
from nextstate_ros.handoff import Handoff
from nextstate_ros.node import StackNode
from nextstate_ros.node_group import NodeGroup
from nextstate_ros.priority import Priority
from nextstate_ros.supervision import BAD_INPUT, COLLECT_SIGNAL, READY_LINE, SUPERVISOR_VARIABLE
from nextstate_ros.transport import prefer_udp

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_POLL = 0.25  # s between looks at the supervisor
_LONGEST_SHUTDOWN = 10.0  # s, after which a stuck node ends itself
_SWITCH_INTERVAL = 0.0002  # s that a thread which loads a model may keep the control thread waiting


def run_node(node_class: type[StackNode]) -> None:
    """The body of an executable with one node."""
    run_nodes([node_class])


def run_nodes(classes: Sequence[type[StackNode]]) -> None:
    """Nodes in the order of a tick. They start in reverse, so each is there before its input."""
    sys.setswitchinterval(_SWITCH_INTERVAL)
    prefer_udp()
    # rclpy's own handlers would shut the context down before the stop action could be called.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    executor = LoopExecutor()
    stopping = _watch_for_stop(executor)
    nodes = [_create(node_class) for node_class in classes]
    group = NodeGroup(executor, nodes, stopping)
    if (failure := _start(nodes[::-1])) is None:
        _settle_in(nodes)
    else:
        failure = None if stopping.is_set() else failure
        stopping.set()
    group.run()
    for number in (*_STOP_SIGNALS, COLLECT_SIGNAL):  # Python drops its handlers as it exits
        signal.signal(number, signal.SIG_IGN)
    rclpy.shutdown()
    if (failure := failure or group.failure) is not None:
        sys.exit(BAD_INPUT if isinstance(failure, InputError | OSError) else 1)


def _create(node_class: type[StackNode]) -> StackNode:
    try:
        return node_class()
    except InputError as error:
        print(f"error: {node_class.name}: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)


def _start(nodes: Sequence[StackNode]) -> Exception | None:
    """Returns why one could not start. That node has said so already."""
    if len(nodes) > 1 and not nodes[0].settings.lockstep:
        handoff = Handoff()
        for node in nodes:
            node.handoff = handoff
    for transition in (StackNode.trigger_configure, StackNode.trigger_activate):
        for node in nodes:
            if transition(node) != TransitionCallbackReturn.SUCCESS:
                return node.failure or RuntimeError(f"{node.name} did not start")
    return None


def _settle_in(nodes: Sequence[StackNode]) -> None:
    gc.freeze()  # a full collection then scans only what the loop made, not every library
    first, priority = nodes[0], Priority(is_shared=len(nodes) > 1)
    if first.urgent and not first.settings.lockstep:
        refusals = priority.request(first.settings.priority, first.settings.cpus, first.precedence)
        for node in nodes:
            node.priority = priority
            for refusal in refusals if node.speaks_for_graph else ():
                node.warn(refusal)
    if SUPERVISOR_VARIABLE in os.environ:
        print(f"\n{READY_LINE}", flush=True)


def _watch_for_stop(executor: LoopExecutor) -> threading.Event:
    """An event that a signal or the supervisor's death sets, even while the executor waits."""
    stopping = threading.Event()
    signalled, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    for number in (*_STOP_SIGNALS, COLLECT_SIGNAL):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)  # the launch files block Ctrl-C

    def watch() -> None:
        while not _is_orphan():
            if select.select([signalled], [], [], _POLL)[0]:
                if os.read(signalled, 1)[0] != COLLECT_SIGNAL:
                    break
                gc.collect()
        stopping.set()
        executor.wake()
        time.sleep(_LONGEST_SHUTDOWN)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    return stopping


def _is_orphan() -> bool:
    supervisor = int(os.environ.get(SUPERVISOR_VARIABLE, 0))
    if supervisor in (0, os.getppid()):
        return False
    # A launch prefix, such as a profiler, may stand between the two.
    return all(parent.pid != supervisor for parent in psutil.Process().parents())
