"""Runs one node as a process: start, spin, and end in good order."""

import gc
import os
import select
import signal
import sys
import threading
import time

import psutil
import rclpy
from rclpy.lifecycle import TransitionCallbackReturn
from rclpy.signals import SignalHandlerOptions

from nextstate.errors import InputError
from nextstate_ros.executor import LoopExecutor
from nextstate_ros.node import StackNode, explain
from nextstate_ros.supervision import BAD_INPUT, READY_LINE, SUPERVISOR_VARIABLE
from nextstate_ros.transport import prefer_udp

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_POLL = 0.25  # s between looks at the supervisor
_LONGEST_LINGER = 3.0  # s; ros2 launch escalates after 5
_LONGEST_SHUTDOWN = 10.0  # s, after which a stuck node ends itself
_SWITCH_INTERVAL = 0.0002  # s that a thread which loads a model may keep the control thread waiting


def run_node(node_class: type[StackNode]) -> None:
    """The body of every executable."""
    sys.setswitchinterval(_SWITCH_INTERVAL)
    prefer_udp()
    # rclpy's own handlers would shut the context down before the stop action could be called.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    executor = LoopExecutor()
    stopping = _watch_for_stop(executor)
    try:
        node = node_class()
    except InputError as error:
        print(f"error: {node_class.name}: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    executor.add_node(node)
    try:
        if _start(node):
            while not stopping.is_set():
                executor.turn()
    except Exception as error:
        node.failure = error
        node.get_logger().fatal(explain(error))
    failure = node.failure if not stopping.is_set() else None
    _linger(node, executor)
    _end(node)
    if failure is not None:
        sys.exit(BAD_INPUT if isinstance(failure, InputError | OSError) else 1)


def _start(node: StackNode) -> bool:
    for transition in (node.trigger_configure, node.trigger_activate):
        if transition() != TransitionCallbackReturn.SUCCESS:
            return False
    gc.freeze()  # a full collection then scans only what the loop made, not every library
    if node.urgent and not node.settings.lockstep:
        node.priority.request()
    if SUPERVISOR_VARIABLE in os.environ:
        print(f"\n{READY_LINE}", flush=True)
    return True


def _linger(node: StackNode, executor: LoopExecutor) -> None:
    """Keep spinning while a stop action is answered, or the last Steps are recorded."""
    if not node.connected:
        return
    node.wind_down()
    started = time.monotonic()
    while (waited := time.monotonic() - started) < _LONGEST_LINGER and not node.may_end(waited):
        try:
            executor.turn(0.02)
        except Exception as error:  # whatever ended the node may happen again
            node.warn(explain(error))


def _end(node: StackNode) -> None:
    for number in _STOP_SIGNALS:  # Python drops its handlers as it exits
        signal.signal(number, signal.SIG_IGN)
    if not node.finalized:
        node.trigger_shutdown()
    node.destroy_node()
    rclpy.shutdown()


def _watch_for_stop(executor: LoopExecutor) -> threading.Event:
    """An event that a signal or the supervisor's death sets, even while the executor waits."""
    stopping = threading.Event()
    signalled, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    for number in _STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)  # the launch files block Ctrl-C

    def watch() -> None:
        while not _is_orphan() and not select.select([signalled], [], [], _POLL)[0]:
            pass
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
