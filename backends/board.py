"""The words of memory through which threads share a kernel's tasks; tasks.py has the rules. This needs no numba."""

import ctypes
import mmap
import os

MAX_TASKS = 1024
MAX_CREDIT_NS = 20_000_000
LINE = 8  # words in a cache line; words that different threads write are kept on different lines

# The call that is posted.
POSTED = 0  # how many calls there have been
WORK = 1  # the address of the function that does one task
DATA = 2  # the address of its arguments
TASKS = 3  # how many tasks it has
UNFINISHED = LINE  # how many of them are not yet done

# What the calling thread keeps.
IN_USE = 2 * LINE  # whether some Python thread has the board
HELPERS = 2 * LINE + 1  # how many helper threads were started
NUMBERED = 2 * LINE + 2  # how many of them have taken their number
CREDIT = 2 * LINE + 3  # the nanoseconds that OpenMP's threads have saved of late
RESTS_UNTIL = 2 * LINE + 4  # the time before which OpenMP's threads are not used
CALLER_NS = 2 * LINE + 5  # how long the caller worked on the latest call under OpenMP
CALLER_TASKS = 2 * LINE + 6  # and how many tasks it did

# Addresses of C functions, or 0.
RUN = 3 * LINE
OPENMP_PARALLEL = 3 * LINE + 1
OPENMP_THREAD_NUMBER = 3 * LINE + 2
OPENMP_MAX_THREADS = 3 * LINE + 3

# Then each thread has two lines. These words are counted from the start of its first.
FIRST_THREAD = 4 * LINE
THREAD_WORDS = 2 * LINE
OPEN = 0  # whether its task waits to be claimed
ASLEEP = LINE  # whether it sleeps
LOCK = LINE + 1  # the lock on which it sleeps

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
