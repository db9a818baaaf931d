"""NumPy's arrays with FFTW's plans."""

import ctypes
import operator
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import ClassVar, Self

from numpy.typing import DTypeLike

from backends.base import Backend, DeviceFacts
from backends.clock import one_off_costs
from backends.fft import FFTPlan, padded_zeros
from backends.files import cache_folder, write_atomically
from backends.openmp import borrow_threads

_SYSTEM_OPENMP = "libgomp.so.1"
PLANNERS = ("estimate", "measure", "patient", "exhaustive")


class _FFTWPlan(FFTPlan):
    """Plans on a buffer of its own, because the measuring planners overwrite what they are given."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, planner: str, threads: int) -> None:
        import pyfftw

        super().__init__(padded_zeros(shape, dtype), shape[-1])
        data = self.data
        flags = (f"FFTW_{planner.upper()}",)
        with one_off_costs("planning_s"):
            self._plans = [
                pyfftw.FFTW(data, data, axes=(-2, -1), direction=direction, flags=flags, threads=threads)
                for direction in ("FFTW_FORWARD", "FFTW_BACKWARD")
            ]
        self.buffer[...] = 0
        openmp = borrow_threads(_SYSTEM_OPENMP) or borrow_threads(pyfftw.pyfftw.__file__)
        self._run = openmp.run if openmp else operator.call

    def forward(self) -> None:
        self._run(self._plans[0].execute)

    def inverse(self) -> None:
        self._run(self._plans[1].execute)


class _WisdomFile:
    """FFTW's wisdom for its three precisions, with zero bytes between. Any other file is left as it is."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._ours = False  # whether the file may be overwritten, which `load` finds out

    def load(self) -> None:
        import pyfftw

        try:
            parts = self._read().split(b"\0")
        except OSError:
            parts = []
        is_empty = parts == [b""]
        self._ours = is_empty or (len(parts) == 3 and parts[0].startswith(b"(fftw"))
        if is_empty:
            return
        is_imported = self._ours and all(pyfftw.import_wisdom(tuple(parts)))
        if not is_imported:
            cure = "It will be rewritten" if self._ours else "Name another file as backend.wisdom"
            problem = f"{self._path} is not wisdom that lumibench saved with this FFTW, so planning is cold"
            warnings.warn(f"{problem}. {cure}.", stacklevel=1)

    def _read(self) -> bytes:
        if not self._path.exists():
            return b""
        if not self._path.is_file():  # such as /dev/null, which must not be replaced
            raise OSError("not a regular file")
        return self._path.read_bytes()

    def save(self) -> None:
        import pyfftw

        if not self._ours:
            return
        try:
            write_atomically(self._path.resolve(), b"\0".join(pyfftw.export_wisdom()))  # a link stays a link
        except OSError as error:
            warnings.warn(f"The wisdom cache {self._path} was not written: {error.strerror}.", stacklevel=1)


@dataclass
class FFTWBackend(Backend):
    """NumPy's arrays, with FFTs that FFTW plans and runs on all `threads`.

    Args:
        threads: The threads of FFTW and of the tuned kernels; None is all.
        planner: How long FFTW searches for a fast plan: `estimate`, `measure`, `patient` or `exhaustive`.
        wisdom: A file in which plans outlive the process, or True for one in `~/.cache/lumibench`.
            With None, every process plans anew.

    Example:
        >>> backend = FFTWBackend(threads=2, planner="estimate").open()
        >>> plan = backend.fft_plan((4, 4), "complex64")
        >>> plan.data[...] = 1
        >>> plan.forward()  # in place, and `plan.gain` times the orthonormal transform
        >>> complex(plan.data[0, 0]), plan.gain
        ((16+0j), 4.0)
    """

    planner: str = "measure"
    wisdom: str | bool | None = None

    requires: ClassVar[dict[str, str]] = {"pyfftw": "pip install pyfftw"}
    planner_field: ClassVar[str | None] = "planner"

    def __post_init__(self) -> None:
        super().__post_init__()
        name = self.planner.lower().removeprefix("fftw_")
        if name not in PLANNERS:
            raise ValueError(f"planner must be one of {', '.join(PLANNERS)}; got {self.planner}")
        self.planner = name

    @cached_property
    def _wisdom_file(self) -> _WisdomFile | None:
        if not self.wisdom:
            return None
        return _WisdomFile(cache_folder() / "fftw.wisdom" if self.wisdom is True else Path(self.wisdom).expanduser())

    def open(self) -> Self:
        super().open()
        # pyFFTW's wheel has an old OpenMP runtime of its own, which does not survive a fork.
        # With the system's runtime loaded globally first, FFTW binds to that one.
        with suppress(OSError):
            ctypes.CDLL(_SYSTEM_OPENMP, ctypes.RTLD_GLOBAL)
        import_module("pyfftw")
        if self._wisdom_file:
            self._wisdom_file.load()
        return self

    def fft_plan(self, shape: tuple[int, ...], dtype: DTypeLike) -> FFTPlan:
        plan = _FFTWPlan(shape, dtype, self.planner, self.thread_count)
        if self._wisdom_file:
            self._wisdom_file.save()
        return plan

    def describe(self) -> DeviceFacts:
        import pyfftw

        return {"fftw": pyfftw.fftw_version}
