"""An engine with no batched stepping, spread over one process for each core."""

import multiprocessing
import signal
from collections.abc import Sequence
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from nextstate.core.arrays import Array
from nextstate.rl.simulation.bodies import Body
from nextstate.rl.simulation.memory import Memory
from nextstate.rl.simulation.scene_bodies import engine_bodies
from nextstate.robot.description.description import Description
from nextstate.robot.robot import Robot
from nextstate.robot.spec.robot import RobotSpec


class WorkerBodies:
    """Robot ``i`` lives in worker ``i % cores``."""

    memory = Memory()

    def __init__(self, robot: Robot, cores: int) -> None:
        context = multiprocessing.get_context("spawn")  # a fork would copy torch's threads
        self._pipes, self._processes = [], []
        for _ in range(cores):
            ours, theirs = context.Pipe()
            arguments = (theirs, robot.spec, robot.description, robot.path)
            self._processes.append(context.Process(target=_serve, args=arguments, daemon=True))
            self._processes[-1].start()
            theirs.close()
            self._pipes.append(ours)
        self.substeps: int = self._answers()[0]

    def reshape(self, changes: Sequence[tuple[int, Body]]) -> None:
        count = len(self._pipes)
        for worker, pipe in enumerate(self._pipes):
            own = [(index // count, body) for index, body in changes if index % count == worker]
            pipe.send(("reshape", [own]))
        self._answers()

    def step(self, rows: Array, commands: Array, efforts: Array, push: Array | None) -> Array:
        count, after = len(self._pipes), np.empty_like(rows)
        for worker, pipe in enumerate(self._pipes):
            given = (rows, commands, efforts, push)
            pipe.send(("step", [None if each is None else each[worker::count] for each in given]))
        for worker, answer in enumerate(self._answers()):
            after[worker::count] = answer
        return after

    def close(self) -> None:
        for pipe, process in zip(self._pipes, self._processes, strict=True):
            pipe.close()
            process.join()

    def _answers(self) -> list[Any]:
        return [pipe.recv() for pipe in self._pipes]


def _serve(pipe: Connection, spec: RobotSpec, description: Description, path: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # it ends when the trainer closes the pipe
    bodies = engine_bodies(Robot(spec, description, path))
    with closing(bodies), suppress(EOFError, ConnectionError):
        pipe.send(bodies.substeps)
        while True:
            name, arguments = pipe.recv()
            pipe.send(getattr(bodies, name)(*arguments))
