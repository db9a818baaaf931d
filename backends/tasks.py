"""How threads share the tasks of a kernel.

The caller posts its tasks on a board in shared memory, and every thread claims what is still open, its own task
first. So the caller never waits for a thread that has not begun: if other programs keep that one from its core,
the caller does all tasks itself. OpenMP, by contrast, deals the tasks out and spins until each thread has come,
which on a busy machine costs a time slice of some milliseconds for every loop.

The helpers are threads of our own, unless OpenMP's threads are at work in this process anyway. Those keep spinning
for milliseconds after a loop, and would fight ours for the cores, so they are borrowed instead: see `_run_on_openmp`.
"""

import numpy as np
from numba import types

from backends.board import (
    ASLEEP,
    CALLER_NS,
    CALLER_TASKS,
    CREDIT,
    DATA,
    FIRST_THREAD,
    HELPERS,
    IN_USE,
    LOCK,
    MAX_CREDIT_NS,
    MAX_TASKS,
    NUMBERED,
    OPEN,
    OPENMP_MAX_THREADS,
    OPENMP_PARALLEL,
    OPENMP_THREAD_NUMBER,
    POSTED,
    RESTS_UNTIL,
    RUN,
    TASKS,
    THREAD_WORDS,
    UNFINISHED,
    WORK,
)
from backends.jit import inline, routine, serial
from backends.native import add, address_of, call, nanoseconds, read, write

_CALLER = np.intp(0)  # its thread's number; for a literal 0, numba would compile each helper once more
_SPIN_NS = 200_000  # how long an idle thread looks for work before it sleeps; a few times the cost of waking it
_REST_FACTOR = 30
_MAX_REST_NS = 10**9

# Python's locks and threads work on every system, and need neither the interpreter nor its global lock.
_new_lock = types.ExternalFunction("PyThread_allocate_lock", types.intp())
_acquire = types.ExternalFunction("PyThread_acquire_lock", types.intc(types.intp, types.intc))
_release = types.ExternalFunction("PyThread_release_lock", types.void(types.intp))
_start_thread = types.ExternalFunction("PyThread_start_new_thread", types.intp(types.intp, types.intp))
_give_way = types.ExternalFunction("sched_yield", types.intc())
_sleep_microseconds = types.ExternalFunction("usleep", types.intc(types.intc))


@inline
def _line_of(thread: int) -> int:
    return FIRST_THREAD + THREAD_WORDS * thread


@inline
def _take_flag(board: int, word: int) -> bool:
    """Clear a flag, and return whether this thread was the one that cleared it. Reading first spares a write."""
    return read(board, word) != 0 and write(board, word, 0) != 0


@routine
def _claim_tasks(board: int, thread: int) -> int:
    """Do every task that is still open, and return how many.

    A late thread may win a task of a later call than the one that it saw. So it reads the call only after it has
    won: that call cannot end before its task does.
    """
    task_count = read(board, TASKS)
    done = 0
    for offset in range(task_count):
        task = (thread + offset) % task_count
        if _take_flag(board, _line_of(task) + OPEN):
            call(read(board, WORK), (read(board, DATA), task, read(board, TASKS)))
            add(board, UNFINISHED, -1)
            done += 1
    return done


@routine
def _wake_and_claim(board: int, thread: int) -> None:
    """Each thread wakes two more, so that the caller pays for two only."""
    for helper in range(2 * thread + 1, min(2 * thread + 3, read(board, TASKS))):
        if _take_flag(board, _line_of(helper) + ASLEEP):
            _release(read(board, _line_of(helper) + LOCK))
    _claim_tasks(board, thread)


@routine
def _help(board: int) -> None:
    """The loop that a helper thread runs for ever. While it looks for work, it yields its core to others."""
    thread = add(board, NUMBERED, 1) + 1
    lock = _new_lock()
    seen = -1
    _acquire(lock, 1)
    write(board, _line_of(thread) + LOCK, lock)
    while True:
        idle_since = nanoseconds()
        while nanoseconds() - idle_since < _SPIN_NS:
            if read(board, POSTED) != seen and thread < read(board, TASKS):
                seen = read(board, POSTED)
                _wake_and_claim(board, thread)
                idle_since = nanoseconds()
            _give_way()
        write(board, _line_of(thread) + ASLEEP, 1)
        _acquire(lock, 1)


@routine
def _run_on_helpers(board: int, tasks: int) -> None:
    while read(board, HELPERS) < tasks - 1:
        add(board, HELPERS, 1)
        _start_thread(address_of(_help, 1), board)  # if the system refuses, the others do that thread's tasks
    add(board, POSTED, 1)
    _wake_and_claim(board, _CALLER)


@routine
def _in_openmp_team(board: int) -> None:
    thread = call(read(board, OPENMP_THREAD_NUMBER), ())
    began = nanoseconds()
    done = _claim_tasks(board, thread)
    if thread == 0:
        write(board, CALLER_NS, nanoseconds() - began)
        write(board, CALLER_TASKS, done)


@routine
def _run_on_openmp(board: int, tasks: int) -> None:
    """OpenMP waits for all its threads, so they are used only while that pays.

        credit ← min(credit + the time that the caller would have needed alone - the time taken, MAX_CREDIT)

    When the credit runs out, the caller works alone for `_REST_FACTOR` times its debt, and then tries again.
    """
    began = nanoseconds()
    if began < read(board, RESTS_UNTIL):
        _claim_tasks(board, _CALLER)
        return
    team = max(call(read(board, OPENMP_MAX_THREADS), ()), tasks)  # a smaller team would end the other threads
    call(read(board, OPENMP_PARALLEL), (address_of(_in_openmp_team, 1), board, team, 0))
    ended = nanoseconds()
    alone = read(board, CALLER_NS) * tasks // max(read(board, CALLER_TASKS), 1)
    credit = min(read(board, CREDIT) + alone - (ended - began), MAX_CREDIT_NS)
    write(board, CREDIT, max(credit, 0))
    if credit < 0:
        write(board, RESTS_UNTIL, ended + min(-credit * _REST_FACTOR, _MAX_REST_NS))


@routine
def _run(board: int, work: int, data: int, tasks: int) -> None:
    write(board, WORK, work)
    write(board, DATA, data)
    write(board, TASKS, tasks)
    write(board, UNFINISHED, tasks)
    for task in range(tasks):
        write(board, _line_of(task) + OPEN, 1)
    if read(board, OPENMP_PARALLEL):
        _run_on_openmp(board, tasks)
    else:
        _run_on_helpers(board, tasks)
    waiting_since = nanoseconds()
    while read(board, UNFINISHED):
        if nanoseconds() - waiting_since > _SPIN_NS:
            _sleep_microseconds(1)  # frees this core for a helper that has lost its own


@serial
def runner_address() -> int:
    """The value of the word `RUN`. Kernels call through it, so that the code above is not compiled into each one."""
    return address_of(_run, 4)


@inline
def run_tasks(board: int, work: int, data: int, tasks: int) -> None:
    """Call `work(data, task, tasks)` for each task. While another Python thread has the board, this one works alone."""
    if 1 < tasks <= MAX_TASKS and read(board, RUN) and not write(board, IN_USE, 1):
        call(read(board, RUN), (board, work, data, tasks))
        write(board, IN_USE, 0)
    else:
        for task in range(tasks):
            call(work, (data, task, tasks))
