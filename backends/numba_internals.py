"""The kernels' use of numba's private parts. They are why pyproject.toml gives numba an upper bound.

Two patches are for speed. LLVM optimises a kernel once, together with its helpers, which saves about a fifth of the
compile time. Cached kernels load without the compiler's imports, which saves about a third of the time to start and
load them. A patch that saves less than a tenth is not worth its upkeep.

Before raising the bound, run tests/backends/test_kernel_cache.py and test_threads.py with the new numba.
"""

import gc
import pickle
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import entrypoints, event, serialize
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from backends.clock import kernel_loading, one_off_costs
from backends.files import write_atomically
from backends.fingerprint import fingerprint

# Without numba's runtime a function cannot allocate, and threads do not fight over reference counts.
_NO_RUNTIME = {"_nrt": False}


class _KernelLibrary(JITCodeLibrary):
    """A kernel's LLVM code, optimised once. numba takes three rounds, to be rid of reference counts.

    More rounds would also fuse other multiplications and additions, and so change the kernels' rounding.
    """

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        builder = self._codegen._pass_builder()
        builder.getModulePassManager().run(self._final_module, builder)


class _KernelCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _HelperLibrary(_KernelLibrary):
    """A helper's LLVM code as it was written. Only the kernel that links it in is optimised and made machine code.

    numba would do both for each helper, and again for all that it has linked in, at every level of calls.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _HelperCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        context = self.state.targetctx
        self.state.library = _HelperLibrary(context.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        compiled = super().compile_extra(function)
        key = object().__dir__  # callers find a function by its entry point, for which any unique C method will do
        context.insert_user_function(key, compiled.fndesc, [compiled.library])
        return compiled._replace(entry_point=key)


# A helper is called only from compiled code, so it needs no wrappers for calls from Python or C.
HELPER_OPTIONS = {
    **_NO_RUNTIME,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": _HelperCompiler,
}


def call_routine(context: Any, builder: Any, routine: Any, takes: tuple[Any, ...], values: list[Any]) -> None:
    """Write a call of a helper into an LLVM function that is not numba's, and so cannot pass an exception on."""
    routine.compile(takes)
    compiled = routine.overloads[takes]
    context.add_linking_libs([compiled.library])
    context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, values)


class _KernelCache(FunctionCache):
    """One file for each compiled signature, named by its fingerprint, in the folder that numba picks.

    numba's own cache numbers its files in an index, so that two processes that save at once can file one
    signature's code under the other's name. Here there is no index, and so nothing to lock.
    """

    def __init__(self, function: Callable[..., Any], kernel: Any) -> None:
        super().__init__(function)
        self._kernel = kernel
        self._stem = f"{Path(function.__code__.co_filename).stem}.{function.__name__}"
        self._edition = fingerprint(self._impl.locator.get_source_stamp())  # changes with the kernel's own file

    def _path(self, signature: Any, codegen: Any) -> Path:
        versions = (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__)
        target = codegen.magic_tuple()  # the CPU and its features
        key = fingerprint(self._kernel, signature, versions, target, numba.config.BOUNDSCHECK)
        return Path(self.cache_path, f"{self._stem}.{self._edition}.{key}.kernel")

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load a kernel's machine code. numba's own method first imports its whole compiler and SciPy.

        Machine code needs only numba's runtime, and a real compilation imports the rest itself.
        """
        try:
            saved = pickle.loads(self._path(signature, context.codegen()).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):  # missing, or cut short
            return None
        return self._impl.rebuild(context, saved)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._impl.check_cachable(compiled):
            return
        with suppress(OSError):  # a full disk costs only a later compilation
            write_atomically(self._path(signature, compiled.codegen), serialize.dumps(self._impl.reduce(compiled)))
            for path in Path(self.cache_path).glob(f"{self._stem}.*.*.kernel"):
                if self._edition not in path.name:
                    path.unlink()


def cached_kernel(function: Callable[..., Any], filed_as: Callable[..., Any], **options: object) -> Any:
    """`numba.njit(function, cache=True, **options)`, with our cache, under the file and name of `filed_as`."""
    kernel = numba.njit(function, no_cfunc_wrapper=True, pipeline_class=_KernelCompiler, **_NO_RUNTIME, **options)
    with suppress(RuntimeError):  # no folder may be written: compile in each process
        kernel._cache = _KernelCache(filed_as, kernel)
    return kernel


class _CompileTimer(event.Listener):
    """Adds up `compile_s`. Compiling a kernel compiles its helpers, so only the outermost span counts."""

    def __init__(self) -> None:
        self._depth = 0
        self._span = ExitStack()

    def on_start(self, _: object) -> None:
        if self._depth == 0:
            self._span.enter_context(one_off_costs("compile_s"))
            if gc.isenabled():  # collections would walk the compiler's objects again and again
                gc.disable()
                self._span.callback(gc.enable)
        self._depth += 1

    def on_end(self, _: object) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._span.close()


class _LoadTimer(event.Listener):
    """Adds to `kernel_loading`. numba holds its compiler's lock while it looks for a cached kernel and loads it."""

    def on_start(self, _: object) -> None:
        kernel_loading.__enter__()

    def on_end(self, _: object) -> None:
        kernel_loading.__exit__()


def start() -> None:
    """Time compiling and loading, and load the runtime that cached machine code calls."""
    event.register("numba:compile", _CompileTimer())
    event.register("numba:compiler_lock", _LoadTimer())
    rtsys.initialize(cpu_target.target_context)
    # numba would do these two at the first call of a kernel, where no timer above sees them.
    entrypoints.init_all()  # searches all installed packages for numba's extensions
    numba.typeof(np.empty(0))  # imports numpy.ma


def has_avx512() -> bool:
    """Whether the CPU that kernels are compiled for has AVX-512. `NUMBA_CPU_FEATURES` may change that."""
    _triple, _cpu, features = cpu_target.target_context.codegen().magic_tuple()
    return "+avx512f" in features.split(",")
