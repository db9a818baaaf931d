"""A stand-in for CuPy that keeps arrays on the host and compiles kernels with g++ and shim.h.

Like CuPy, it refuses to mix its arrays with NumPy's, so that a forgotten transfer shows.

FAKE_CUDA_CACHE names a folder for what it compiles. Four more variables give it faults:
FAKE_CUDA_FULL (no memory is left), FAKE_CUDA_TWO_PACKAGES (it warns as it is imported),
FAKE_CUDA_NO_GRAPHS (no graph can be recorded), and FAKE_CUDA_MISSING (runtime, nvrtc or cufft).
"""

import ctypes
import hashlib
import os
import re
import subprocess
import warnings
import weakref
from pathlib import Path

import numpy as np

from cupy import cuda

launched = []  # the names of the kernels that ran
launch_streams = []  # for each of them, its stream's handle
array_calls = []  # the names of the array functions that ran
host_reads = []  # one entry for each wait on the device
_SHIM = Path(__file__).parents[1] / "shim.h"
_LETTERS = {"int32": "i", "int64": "q", "float32": "f", "float64": "d", "complex64": "c", "complex128": "z"}

if os.environ.get("FAKE_CUDA_TWO_PACKAGES"):
    warnings.warn(f"\n{'-' * 80}\n\n  Two packages are installed:\n\n    cupy-cuda12x, cupy-cuda13x\n", stacklevel=1)
if os.environ.get("FAKE_CUDA_MISSING") == "runtime":
    raise ImportError("libcudart.so.13: cannot open shared object file")


def _bare(value):
    if isinstance(value, list | tuple):
        return type(value)(map(_bare, value))
    if type(value) is np.ndarray and value.ndim:
        raise TypeError("a host array was mixed with device arrays")
    return value.view(np.ndarray) if isinstance(value, ndarray) else value


def _on_device(value):
    return np.asarray(value).view(ndarray) if isinstance(value, np.ndarray | np.generic) else value


def _wrapped(function):
    def call(*arguments, **options):
        array_calls.append(function.__name__)
        return _on_device(function(*_bare(arguments), **{key: _bare(value) for key, value in options.items()}))

    if function is np.add:  # CuPy has `at` for only a few of its ufuncs
        call.at = _wrapped(np.add.at)
    return call


class ndarray(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return _wrapped(getattr(ufunc, method))(*inputs, **options)

    def __setitem__(self, key, value):
        self.view(np.ndarray)[_bare(key)] = _bare(value)

    def __getitem__(self, key):
        return _on_device(self.view(np.ndarray)[_bare(key)])

    def __float__(self):
        return float(asnumpy(self))

    def __bool__(self):
        return bool(asnumpy(self))

    def set(self, arr, stream=None):
        assert type(arr) is np.ndarray
        assert (arr.shape, arr.dtype) == (self.shape, self.dtype)
        self.view(np.ndarray)[...] = arr


def __getattr__(name):
    value = getattr(np, name)
    return _wrapped(value) if callable(value) and not isinstance(value, type) else value


class _Pool:
    used = most = 0

    def take(self, host):
        self.used += host.nbytes
        self.most = max(self.most, self.used)
        weakref.finalize(host, self._free, host.nbytes)
        for hook in cuda.MemoryHook.active:
            hook.malloc_postprocess(size=host.nbytes)
        return host.view(ndarray)

    def _free(self, size):
        self.used -= size

    def used_bytes(self):
        return self.used

    def total_bytes(self):
        return self.most

    def free_all_blocks(self):
        self.most = self.used


_pool = _Pool()


def get_default_memory_pool():
    return _pool


def array(obj):
    return _pool.take(np.array(obj))


def zeros(shape, dtype):
    if os.environ.get("FAKE_CUDA_FULL"):
        raise RuntimeError("cudaErrorMemoryAllocation: out of memory")
    return _pool.take(np.zeros(shape, dtype))


def empty(shape, dtype):
    return _pool.take(np.full(shape, np.nan, dtype))


def asnumpy(a):
    host_reads.append(1)
    return np.array(a)


def from_dlpack(array):
    return np.from_dlpack(array).view(ndarray)


def _load_compiled(source, flags):
    library = Path(os.environ["FAKE_CUDA_CACHE"], hashlib.sha256(f"{flags}{source}".encode()).hexdigest() + ".so")
    if not library.exists():
        command = ["g++", "-std=c++20", "-O1", "-shared", "-fPIC", "-fno-gnu-unique", *flags]
        draft = library.with_suffix(f".{os.getpid()}")
        variables = os.environ | {"LD_PRELOAD": ""}
        subprocess.run([*command, "-xc++", "-", "-o", draft], input=source, text=True, check=True, env=variables)
        draft.replace(library)
    return ctypes.CDLL(str(library))


# Once it is loaded under this name, whoever asks for the driver gets it.
_load_compiled(_SHIM.with_name("driver.cpp").read_text(), ["-Wl,-soname,libcuda.so.1"])


def _letter(argument):
    """Capitals are pointers. A bare address may point to anything."""
    if isinstance(argument, np.uint64):
        return "[A-Z]"
    letter = _LETTERS[argument.dtype.name]
    return letter.upper() if isinstance(argument, ndarray) else letter


class RawModule:
    def __init__(self, *, code, options):
        self._code, self._options = code, options

    def compile(self):
        if os.environ.get("FAKE_CUDA_MISSING") == "nvrtc":
            raise RuntimeError("CuPy failed to load libnvrtc.so.13")
        exports = "".join(f"EXPORT({name})\n" for name in re.findall(r"(?m)^KERNEL (\w+)", self._code))
        flags = [option for option in self._options if option.startswith("-D")]
        flags += ["-fsanitize=address"] if "libasan" in os.environ.get("LD_PRELOAD", "") else []
        self._library = _load_compiled(_SHIM.read_text() + self._code + exports, flags)

    def get_function(self, name):
        signature = self._library[f"signature_{name}"]
        signature.restype = ctypes.c_char_p

        def launch(grid, block, args):
            assert grid[0] >= 1
            assert 32 <= block[0] <= 1024
            assert all(isinstance(a, ndarray | np.generic) for a in args)
            given = "".join(map(_letter, args))
            wanted = signature().decode()
            assert re.fullmatch(given, wanted), f"{name} takes {wanted} but got {given}"
            cells = [np.array(a.ctypes.data if isinstance(a, ndarray) else a) for a in args]
            pointers = (ctypes.c_void_p * len(cells))(*(cell.ctypes.data for cell in cells))
            self._library[f"launch_{name}"](grid[0], block[0], pointers)
            launched.append(name)
            launch_streams.append(cuda.get_current_stream().ptr)

        return cuda.queued(launch)
