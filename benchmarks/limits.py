"""How near the headline kernels come to this machine's own limits, which are measured in turns with them.

The arithmetic limit is a loop of independent multiply-adds. The memory limit is the faster of reading an array and
changing it in place, for an array as large as all that the kernel touches. A kernel's operations and bytes are the
least that its method needs.
"""

import time
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

import numpy as np
from common import print_table

from backends import Backend
from backends.fft import CACHE_LINE, aligned_zeros
from backends.fftw_backend import FFTWBackend
from backends.jit import share
from backends.numba_internals import has_avx512
from backends.numpy_backend import NumpyBackend
from backends.simd import lanes, line, load, store, times, total
from backends.threads import threaded, use_threads
from runner.support import units
from workloads.base import Host, untimed
from workloads.imaging import CodedDiffraction, Holography, Ptychography
from workloads.imaging.workload import Imaging
from workloads.photonics import QGAN
from workloads.vector_sum import VectorSum

ROUNDS, STEPS, ITERATIONS = 9, 200_000, 10
CHAINS = 8 if has_avx512() else 4  # cache lines: enough to hide the latency, and few enough for the registers
REAL, COMPLEX = 4, 8  # bytes


@threaded
def multiply_add(task: int, tasks: int, values: Host) -> None:
    chains = load(times(line(values), CHAINS), values, task * values.shape[1])
    for _ in range(STEPS):
        chains = chains * 0.999 + 0.001
    store(values, task * values.shape[1], chains)


@threaded
def stream(task: int, tasks: int, data: Host, writes: bool, sums: Host) -> None:
    chains = times(line(data), 4)
    first, end = share(data.size // lanes(chains), task, tasks)
    for i in range(first * lanes(chains), end * lanes(chains), lanes(chains)):
        if writes:
            store(data, i, load(chains, data, i) * -1.0)
        else:
            chains += load(chains, data, i)
    sums[task] = total(chains)


class Kernel(NamedTuple):
    name: str
    seconds: Callable[[], float]
    operations: int  # 0 where they are too few to matter
    traffic: int  # bytes read and written
    footprint: int


def timed(step: Callable[[], object]) -> float:
    step()
    began = time.perf_counter()
    step()
    return time.perf_counter() - began


def within(backend: Backend, step: Callable[[], object], counts: Callable[[str], bool]) -> float:
    step()
    with backend.breakdown() as seconds:
        step()
    return sum(spent for name, spent in seconds.items() if counts(name))


def slos(name: str, workload: QGAN) -> Kernel:
    """An edge is one complex multiply-add forward, and two back. An amplitude is written, read and overwritten."""
    backend, layout, sizes = NumpyBackend().open(), workload.layout, workload.circuit.level_sizes
    trial, amplitudes = workload.prepare(backend, np.random.default_rng(0)), layout.rows * sum(sizes) * COMPLEX
    return Kernel(
        f"SLOS and its adjoint, {name}",
        lambda: within(backend, lambda: trial(untimed), lambda operation: operation.startswith("slos")),
        operations=24 * layout.rows * sum(sizes[:-1]) * workload.modes,
        traffic=3 * amplitudes + 2 * layout.output_bytes,
        footprint=amplitudes + 2 * layout.output_bytes,
    )


def passes(name: str, workload: Imaging) -> Kernel:
    """The waves are read and written twice, the messages and the object once. Amplitudes and masks are only read."""
    backend = FFTWBackend().open()
    trial = workload.prepare(backend, np.random.default_rng(0))
    pixels, masks = trial.problem.amplitudes.size, trial.problem.masks.size * (name != "holography")
    covered = int(trial.problem.region().sum()) if name == "ptychography" else trial.problem.start.size
    return Kernel(
        f"`{name}` without its FFTs",
        lambda: within(backend, lambda: trial(untimed), lambda operation: operation != "fft") / ITERATIONS,
        operations=0,
        traffic=pixels * (6 * COMPLEX + REAL) + (masks + 2 * covered) * COMPLEX,
        footprint=pixels * (2 * COMPLEX + REAL) + (masks + covered) * COMPLEX,
    )


def vector_sum(dim: int) -> Kernel:
    trial, size = VectorSum(dim=dim).prepare(NumpyBackend().open(), np.random.default_rng(0)), REAL * dim**2
    return Kernel(f"`vector_sum`, `dim={dim}`", lambda: timed(lambda: trial(untimed)), 0, size, size)


def row(kernel: Kernel, tasks: int) -> list[str]:
    values = aligned_zeros((tasks, CHAINS * CACHE_LINE // REAL), np.float32)
    data, sums = aligned_zeros((kernel.footprint // REAL,), np.float32), np.zeros(tasks)
    data += 1

    def one_round() -> tuple[float, ...]:
        arithmetic = 2 * STEPS * values.size / timed(lambda: multiply_add(tasks, values))
        reading = data.nbytes / timed(lambda: stream(tasks, data, False, sums))
        memory = max(reading, 2 * data.nbytes / timed(lambda: stream(tasks, data, True, sums)))
        spent = kernel.seconds()
        return spent, arithmetic, kernel.operations / spent / arithmetic, memory, kernel.traffic / spent / memory

    spent, arithmetic, of_arithmetic, memory, of_memory = map(
        median, zip(*(one_round() for _ in range(ROUNDS)), strict=True)
    )
    computing = f"{of_arithmetic:.0%} of {arithmetic / 1e9:.0f} GFLOP/s" if kernel.operations else ""
    return [kernel.name, units.duration(spent), computing, f"{of_memory:.0%} of {memory / 1e9:.0f} GB/s"]


if __name__ == "__main__":
    threads = use_threads(NumpyBackend().thread_count)
    circuits = {"1 head": QGAN(), "8 heads": QGAN(heads=8), "20 modes and 8 photons": QGAN(photons=8)}
    rows = [row(slos(name, workload), threads) for name, workload in circuits.items()]
    rows += [row(vector_sum(dim), threads) for dim in (2000, 10000)]
    models = {"holography": Holography, "cdp": CodedDiffraction, "ptychography": Ptychography}
    rows += [row(passes(name, model(iterations=ITERATIONS)), threads) for name, model in models.items()]
    print_table(["kernel", "time", "arithmetic", "memory"], rows)
