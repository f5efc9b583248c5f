"""A second process that works beside its parent, and never outlives it."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing.connection import Connection

from nextstate.core.errors import InputError


@contextmanager
def worker() -> Iterator[Executor]:
    """Runs jobs in order. Leaving the block abandons those that are not done."""
    context = multiprocessing.get_context("spawn")  # ROS's and Gazebo's threads rule out a fork
    lifeline, held = context.Pipe(duplex=False)
    with ProcessPoolExecutor(1, context, _end_with_parent, (lifeline,)) as pool, lifeline, held:
        # The process inherits the mask, so the terminal's Ctrl-C reaches only its parent.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            pool.submit(os.getpid)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        try:
            yield pool
        except BrokenProcessPool as error:
            raise InputError("the worker process was killed. Is memory short?") from error


def _end_with_parent(lifeline: Connection) -> None:
    def watch() -> None:
        lifeline.poll(None)  # returns when the other end closes, even through SIGKILL
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
