"""The kernels of all three families with more threads than cores, across a fork, and from two Python threads.

A process keeps the threads that it has started or borrowed, so this file runs itself as a script.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

THREADS = (os.cpu_count() or 1) + 3
CASES = {
    "qgan": {"modes": 12, "photons": 4, "heads": 2, "batch": 37},
    "interferometer": {"modes": 12, "photons": 5, "batch": 1},
    "cdp": {"image_shape": "33x40", "iterations": 3},
    "random_cdi": {"image_shape": "33x40", "iterations": 3},
    "ptychography": {"image_shape": "33x40", "iterations": 3},
    "vector_sum": {"dim": 301, "data": "uniform", "kernel": "simd_parallel"},
}


def compare_with_the_reference(name, backend="numpy"):
    from helpers import WORKLOADS, assert_close, cpu_backend

    from workloads import run_once

    actual = run_once(WORKLOADS[name](**CASES[name]), cpu_backend(backend, THREADS))
    expected = run_once(WORKLOADS[name](**CASES[name] | {"kernel": "reference"}), cpu_backend())
    assert actual.keys() == expected.keys()
    for key, value in expected.items():
        assert_close(actual[key], value, 1e-3)


def all_families():
    from backends.threads import use_threads

    assert use_threads(THREADS) == THREADS
    for name in CASES:
        compare_with_the_reference(name)
    if "openmp" in sys.argv:
        compare_with_the_reference("cdp", "fftw")


def in_a_fork(function):
    def within_two_minutes():
        signal.alarm(120)
        function()

    child = multiprocessing.get_context("fork").Process(target=within_two_minutes)
    child.start()
    child.join()
    assert child.exitcode == 0


def forks():
    def child():
        all_families()
        in_a_fork(all_families)

    all_families()
    in_a_fork(child)
    all_families()


def fork_with_an_old_openmp():
    from backends import board, openmp

    def child():
        assert not board.words[board.OPENMP_PARALLEL]
        compare_with_the_reference("vector_sum")

    openmp.borrow_threads("libgomp.so.1")._c.omp_pause_resource_all = lambda kind: -1
    compare_with_the_reference("vector_sum")
    in_a_fork(child)


def visit_kernel():
    from backends.native import nanoseconds
    from backends.threads import threaded, use_threads

    @threaded
    def visit(task, tasks, visits, spans, duration):
        spans[task, 0] = nanoseconds()
        while nanoseconds() < spans[task, 0] + duration:
            pass
        spans[task, 1] = nanoseconds()
        visits[task] += tasks

    use_threads(THREADS)
    return visit


def each_task_once():
    import numpy as np

    visit, rng = visit_kernel(), np.random.default_rng(0)
    spans = np.zeros((2000, 2), np.int64)
    for tasks in [*rng.integers(0, THREADS + 1, 5000).tolist(), 2000]:
        visits = np.zeros(2001, np.int64)
        visit(tasks, visits, spans, int(rng.integers(3000)))
        assert (visits[:tasks] == tasks).all() and not visits[tasks:].any()
        if rng.random() < 0.01:
            time.sleep(0.001)  # the helpers fall asleep


def tasks_overlap_and_idle_threads_sleep():
    import numpy as np
    import psutil

    visit, visits, spans = visit_kernel(), np.zeros(THREADS, np.int64), np.zeros((THREADS, 2), np.int64)
    for _ in range(2):
        visit(THREADS, visits, spans, 300_000_000)
        assert spans[:, 0].max() < spans[:, 1].min()
        time.sleep(0.3)
        helpers = [psutil.Process(thread.id) for thread in psutil.Process().threads() if thread.id != os.getpid()]
        assert {helper.status() for helper in helpers} == {psutil.STATUS_SLEEPING}


def openmp_rests_when_its_threads_cannot_run():
    import numpy as np

    from backends import board, openmp

    visit, visits, spans = visit_kernel(), np.zeros(THREADS, np.int64), np.zeros((THREADS, 2), np.int64)
    runtime = openmp.borrow_threads("libgomp.so.1")
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    for _ in range(20_000):
        visit(2, visits, spans, 0)
        if board.words[board.RESTS_UNTIL]:
            break
    assert board.words[board.RESTS_UNTIL]
    board.words[board.RESTS_UNTIL] += 10**11  # however slowly this test runs
    before, inside = runtime._c.omp_get_max_threads(), []
    runtime.run(lambda: inside.append(runtime._c.omp_get_max_threads()))
    assert (inside, runtime._c.omp_get_max_threads()) == ([1], before)


def torch_is_left_as_it_was():
    import torch

    torch.set_num_threads(3)
    torch.ones(2**20).exp()
    from workloads.photonics.nn import QuantumLayer

    def train():
        QuantumLayer(4, modes=12, photons=4)(torch.randn(32, 4)).square().sum().backward()

    in_a_fork(train)
    torch.ones(2**20).exp()
    time.sleep(0.1)  # for the threads that the fork ended
    threads = set(os.listdir("/proc/self/task"))
    train()
    assert (torch.get_num_threads(), set(os.listdir("/proc/self/task"))) == (3, threads)


def two_callers():
    import numpy as np

    from workloads.vector_sum.kernels import cpu_sum

    def add_up(value):
        total = cpu_sum("simd_parallel", np.full(2**18, value, np.float32), THREADS)
        return {total() for _ in range(300)}

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(add_up, (1, 2))) == [{2**18}, {2**19}]


def run(scenario, threads):
    from helpers import ROOT, TESTS

    variables = {"NUMBA_NUM_THREADS": str(THREADS), "PYTHONPATH": os.pathsep.join(map(str, (ROOT, TESTS)))}
    command = [sys.executable, __file__, scenario.__name__, threads]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=600, check=False)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr


@pytest.mark.parametrize("threads", ["own", "openmp"])
@pytest.mark.parametrize(
    "scenario",
    [each_task_once, tasks_overlap_and_idle_threads_sleep, pytest.param(forks, marks=pytest.mark.slow), two_callers],
)
def test_with_more_threads_than_cores(scenario, threads):
    run(scenario, threads)


@pytest.mark.parametrize("scenario", [fork_with_an_old_openmp, openmp_rests_when_its_threads_cannot_run])
@pytest.mark.slow
def test_borrowed_threads(scenario):
    run(scenario, "openmp")


@pytest.mark.slow
def test_the_modules_use_torchs_threads_and_change_none_of_its_settings():
    pytest.importorskip("torch")
    run(torch_is_left_as_it_was, "torch")


if __name__ == "__main__":
    if sys.argv[2] == "openmp":
        from backends.openmp import borrow_threads

        assert borrow_threads("libgomp.so.1")
    globals()[sys.argv[1]]()
