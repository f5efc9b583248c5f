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

from nextstate.errors import InputError
from nextstate_ros.crew import Crew
from nextstate_ros.handoff import Handoff
from nextstate_ros.node import StackNode
from nextstate_ros.priority import Priority
from nextstate_ros.supervision import BAD_INPUT, COLLECT_SIGNAL, READY_LINE, SUPERVISOR_VARIABLE
from nextstate_ros.transport import prefer_udp

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_POLL = 0.25  # s between looks at the supervisor
_LONGEST_SHUTDOWN = 10.0  # s, after which a stuck node ends itself
_SWITCH_INTERVAL = 0.0002  # s that another thread may keep the control thread waiting


def run_node(node_class: type[StackNode]) -> None:
    """The body of an executable with one node."""
    run_nodes([node_class])


def run_nodes(classes: Sequence[type[StackNode]]) -> None:
    """Urgent nodes share a thread, in the order of a tick. Each other node has its own.

    They start in reverse, so that whoever takes a message is there before its sender.
    """
    sys.setswitchinterval(_SWITCH_INTERVAL)
    prefer_udp()
    # rclpy's own handlers would shut the context down before the stop action could be called.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    crews: list[Crew] = []
    stopping = _watch_for_stop(crews)
    nodes = [_create(node_class) for node_class in classes]
    urgent = [node for node in nodes if node.urgent]
    groups = [urgent, *([node] for node in nodes if not node.urgent)]
    crews += [Crew(group, stopping) for group in groups if group]
    failure = _start(nodes[::-1])
    if failure is not None:
        failure = None if stopping.is_set() else failure
        stopping.set()
    threads = [threading.Thread(target=crew.run, daemon=True) for crew in crews[1:]]
    for thread in threads:
        thread.start()
    if not stopping.is_set():
        _settle_in(nodes)
    crews[0].run()
    for thread in threads:
        thread.join()
    for number in _STOP_SIGNALS:  # Python drops its handlers as it exits
        signal.signal(number, signal.SIG_IGN)
    rclpy.shutdown()
    for each in (failure, *(crew.failure for crew in crews)):
        if each is not None:
            sys.exit(BAD_INPUT if isinstance(each, InputError | OSError) else 1)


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
    urgent = [node for node in nodes if node.urgent]
    if urgent and not (settings := urgent[0].settings).lockstep:
        priority = Priority(is_shared=len(nodes) > 1)
        level = settings.priority and settings.priority + urgent[0].precedence
        refusals = priority.request(level, settings.cpus)
        for node in urgent:
            node.priority = priority
            for refusal in refusals if node.speaks_for_graph else ():
                node.warn(refusal)
    if SUPERVISOR_VARIABLE in os.environ:
        print(f"\n{READY_LINE}", flush=True)


def _watch_for_stop(crews: Sequence[Crew]) -> threading.Event:
    """An event that a signal or the supervisor's death sets, even while the executors wait."""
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
        for crew in crews:
            crew.executor.wake()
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
