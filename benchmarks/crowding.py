"""Two threads against one: alone, beside a busy process, and with two such programs at once, on two cores."""

import argparse
import multiprocessing
import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing.connection import Connection
from statistics import fmean, median

import numpy as np
from common import print_table

from backends import Backend
from backends.fftw_backend import FFTWBackend
from backends.numpy_backend import NumpyBackend
from backends.torch_backend import TorchBackend
from runner.support import units
from workloads.base import untimed
from workloads.imaging import CodedDiffraction
from workloads.photonics import QGAN
from workloads.vector_sum import VectorSum

CASES: dict[str, tuple[QGAN | CodedDiffraction | VectorSum, type[Backend]]] = {
    "qgan, 1 head": (QGAN(), NumpyBackend),
    "qgan, 8 heads": (QGAN(heads=8), NumpyBackend),
    "cdp, 5 iterations": (CodedDiffraction(iterations=5), NumpyBackend),
    "vector_sum, dim=2000": (VectorSum(dim=2000), NumpyBackend),
    "cdp on fftw": (CodedDiffraction(iterations=5), FFTWBackend),
    "qgan on torch, 1 head": (QGAN(), TorchBackend),
    "qgan on torch, 8 heads": (QGAN(heads=8), TorchBackend),
}
ROUNDS, SECONDS = 3, 0.7


def program(name: str, orders: Connection) -> None:
    """For each number of threads that it is sent, it answers with the mean time of a call, stalls and all."""
    workload, backend_class = CASES[name]
    backends = {threads: backend_class(threads) for threads in (1, 2)}
    trials = {threads: workload.prepare(backends[threads].open(), np.random.default_rng(0)) for threads in backends}
    while True:
        threads, calls = orders.recv(), 0
        backends[threads].open()  # torch has one setting for the process
        began = time.perf_counter()
        while time.perf_counter() < began + SECONDS:
            trials[threads](untimed)
            calls += 1
        orders.send((time.perf_counter() - began) / calls)


def spin() -> None:
    while True:
        pass


def start(stack: ExitStack, target: Callable[..., None], *arguments: object) -> None:
    process = multiprocessing.get_context("spawn").Process(target=target, args=arguments, daemon=True)
    process.start()
    stack.callback(process.join)
    stack.callback(process.kill)


def call_time(programs: list[Connection], threads: int) -> float:
    for orders in programs:
        orders.send(threads)
    return fmean(orders.recv() for orders in programs)


def compare(programs: list[Connection]) -> list[str]:
    rounds = [(call_time(programs, 1), call_time(programs, 2)) for _ in range(ROUNDS)]
    return [units.duration(median(two for _, two in rounds)), f"{median(two / one for one, two in rounds):.2f}"]


def row(name: str) -> list[str]:
    with ExitStack() as stack:
        programs = []
        for _ in range(2):
            ours, theirs = multiprocessing.Pipe()
            start(stack, program, name, theirs)
            programs.append(ours)
        for threads in (1, 2):  # compiles and warms
            call_time(programs, threads)
        alone, together = compare(programs[:1]), compare(programs)
        start(stack, spin)
        time.sleep(SECONDS)
        return [name, *alone, *compare(programs[:1]), *together]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the cases whose names hold this text")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    loads = [word for load in ("alone", "beside a busy process", "two at once") for word in (load, "÷ one thread")]
    print_table(["two threads", *loads], [row(name) for name in CASES if parser.parse_args().only in name])
