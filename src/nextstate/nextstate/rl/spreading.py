"""Running independent jobs side by side: on this machine's cores, or on a Ray cluster."""

import logging
import multiprocessing
import signal
import socket
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import closing, contextmanager
from typing import Any, Protocol, TypeVar

from nextstate.core import extras
from nextstate.core.errors import InputError

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")


class Spread(Protocol):
    """Like ``map``, in order. The function, items and results have to be picklable."""

    def __call__(
        self, function: Callable[[ItemT], ResultT], items: Sequence[ItemT], /
    ) -> Iterator[ResultT]: ...


@contextmanager
def spreading(ray_address: str | None, cores: int) -> Iterator[Spread]:
    """Each job gets one core."""
    if ray_address is not None:
        with closing(_Cluster(ray_address)) as cluster:
            yield cluster
    elif cores > 1:
        with _local_pool(cores) as pool:
            yield pool.map
    else:
        yield map


@contextmanager
def _local_pool(cores: int) -> Iterator[ProcessPoolExecutor]:
    others = set(multiprocessing.active_children())
    context = multiprocessing.get_context("spawn")  # a fork would copy torch's threads
    with ProcessPoolExecutor(cores, context, _leave_ctrl_c_to_parent) as pool:
        try:
            yield pool
        except BrokenProcessPool as error:
            raise InputError("a worker process died, most likely for lack of memory") from error
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()  # or leaving the pool would wait for every job
            raise


def _leave_ctrl_c_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


class _Cluster:
    """A cluster that is already running. This never starts one."""

    def __init__(self, address: str) -> None:
        accepted = "Accepted: HOST:PORT of a running cluster's head, ray://HOST:PORT, or auto"
        if address != "auto" and not address.rpartition(":")[2].isdecimal():
            raise InputError(f"--ray: got '{address}'. {accepted}")
        try:
            import ray
        except ImportError as error:
            raise extras.missing("ray", "--ray") from error
        self._ray: Any = ray
        try:
            if address != "auto":
                _knock(address)
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (OSError, ValueError, RuntimeError, ImportError, OverflowError) as error:
            raise InputError(f"--ray: no cluster at '{address}': {error}. {accepted}") from error

    def __call__(
        self, function: Callable[[ItemT], ResultT], items: Sequence[ItemT], /
    ) -> Iterator[ResultT]:
        remote = self._ray.remote(num_cpus=1)(function)
        for pending in [remote.remote(item) for item in items]:
            try:
                yield self._ray.get(pending)
            except self._ray.exceptions.RayTaskError as error:
                if isinstance(error.cause, InputError):
                    raise error.cause from error
                raise

    def close(self) -> None:
        self._ray.shutdown()


def _knock(address: str) -> None:
    """Ray itself would go on trying a wrong address for minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    socket.create_connection((host.strip("[]"), int(port)), timeout=10.0).close()
