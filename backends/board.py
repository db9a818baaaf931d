"""The words of memory through which threads share a kernel's tasks; tasks.py has the rules. This needs no numba."""

import ctypes
import mmap
import os

MAX_TASKS = 1024
MAX_CREDIT_NS = 20_000_000
LINE = 8  # words in a cache line; words that different threads write are kept on different lines

POSTED, WORK, DATA, TASKS = range(4)  # the call, and how many calls there have been
UNFINISHED = LINE
IN_USE, HELPERS, NUMBERED, CREDIT, RESTS_UNTIL, CALLER_NS, CALLER_TASKS = range(2 * LINE, 2 * LINE + 7)
# Addresses of C functions, or 0.
RUN, OPENMP_PARALLEL, OPENMP_THREAD_NUMBER, OPENMP_MAX_THREADS = range(3 * LINE, 3 * LINE + 4)
# Then each thread has two lines: whether its task is open; and whether it sleeps, and on which lock.
FIRST_THREAD, THREAD_WORDS = 4 * LINE, 2 * LINE
OPEN, ASLEEP, LOCK = 0, LINE, LINE + 1

_SIZE = FIRST_THREAD + THREAD_WORDS * MAX_TASKS
words = (ctypes.c_int64 * _SIZE).from_buffer(mmap.mmap(-1, 8 * _SIZE, mmap.MAP_PRIVATE))
ctypes.pythonapi.Py_IncRef(ctypes.py_object(words))  # helpers may still look at it while Python shuts down
ADDRESS = ctypes.addressof(words)
words[CREDIT] = MAX_CREDIT_NS


def _forget_threads() -> None:
    """A child has none of its parent's threads, and no part in a call that one of them was making."""
    used = max(words[HELPERS] + 1, words[TASKS]) * THREAD_WORDS
    words[FIRST_THREAD : FIRST_THREAD + used] = [0] * used
    words[IN_USE] = words[HELPERS] = words[NUMBERED] = 0


os.register_at_fork(after_in_child=_forget_threads)
