"""How CPU kernels are compiled, cached and given threads. Importing this starts numba."""

import fcntl
import hashlib
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from time import perf_counter
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from backends.clock import one_off_costs

prange = numba.prange
_this_thread = threading.local()

# numba drops a cached kernel when the kernel's own file changes, but not when the code or the constants
# that it imports do. So their digest goes into the name under which it is cached.
_SHARED_SOURCE = b"".join(Path(__file__).with_name(name).read_bytes() for name in ("jit.py", "simd.py"))


class _QuickCache(FunctionCache):
    @contextmanager
    def _turn(self, kind: int) -> Iterator[None]:
        """Two processes that save at once can file one signature's code under the other's name."""
        with ExitStack() as stack:
            with suppress(OSError):  # a file system without locks
                fcntl.flock(stack.enter_context(Path(self.cache_path, "kernels.lock").open("a+")), kind)
            yield

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba's own first imports its whole compiler and SciPy, which is half of a worker's start-up.

        Machine code needs only numba's runtime, and a real compilation imports the rest itself.
        """
        with self._turn(fcntl.LOCK_SH), suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with self._turn(fcntl.LOCK_EX), suppress(OSError):  # a full disk costs only a later compilation
            self._save_overload(signature, compiled)


def _compiler(cache: bool = False, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    def compile_on_first_call(function: Callable[..., Any]) -> Any:
        constants = [item for item in function.__globals__.items() if type(item[1]) in (int, float)]
        function.__qualname__ += "_" + hashlib.sha256(_SHARED_SOURCE + repr(constants).encode()).hexdigest()[:8]
        kernel = numba.njit(error_model="numpy", nogil=True, **options)(function)
        if cache:
            with suppress(RuntimeError):  # no folder may be written: compile in each process
                kernel._cache = _QuickCache(function)
        return kernel

    return compile_on_first_call


# Without numba's runtime a function cannot allocate, and threads do not fight over reference counts.
inline = _compiler(_nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
routine = _compiler(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
serial = _compiler(cache=True, no_cfunc_wrapper=True)
parallel = _compiler(cache=True, no_cfunc_wrapper=True, parallel=True)


@inline
def share(count: int, part: int, parts: int) -> tuple[int, int]:
    """The bounds of one of `parts` even shares of `range(count)`."""
    return count * part // parts, count * (part + 1) // parts


def use_threads(count: int) -> int:
    """Let this thread's kernels use `count` threads, or as many as numba has. Returns the number."""
    count = min(count, numba.config.NUMBA_NUM_THREADS)
    if getattr(_this_thread, "count", None) != count:  # asking numba costs as much as a small kernel
        numba.set_num_threads(count)
        _this_thread.count = count
    return count


def _start_threads() -> None:
    """numba sets OpenMP's thread count when it starts, and torch shares that setting: put torch's back."""
    torch = sys.modules.get("torch")
    before = torch.get_num_threads() if torch else 0
    numba.get_num_threads()
    if torch:
        torch.set_num_threads(before)


class _CompileTimer(event.Listener):
    depth = 0
    began = 0.0

    def on_start(self, _: Any) -> None:
        if self.depth == 0:
            self.began = perf_counter()
        self.depth += 1

    def on_end(self, _: Any) -> None:
        self.depth -= 1
        if self.depth == 0:
            one_off_costs.seconds["compile_s"] += perf_counter() - self.began


event.register("numba:compile", _CompileTimer())
rtsys.initialize(cpu_target.target_context)
_start_threads()
