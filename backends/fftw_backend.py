"""NumPy's arrays with FFTW's plans."""

import ctypes
import os
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from numpy.typing import DTypeLike

from backends.base import Backend
from backends.clock import one_off_costs
from backends.fft import FFTPlan, padded_zeros

PLANNERS = ("estimate", "measure", "patient", "exhaustive")


class _FFTWPlan(FFTPlan):
    """Plans on a buffer of its own, because the measuring planners overwrite what they are given."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, planner: str, threads: int) -> None:
        import pyfftw

        super().__init__(padded_zeros(shape, dtype), shape[-1])
        data, flags = self.data, (f"FFTW_{planner.upper()}",)
        with one_off_costs("planning_s"):
            self._plans = [
                pyfftw.FFTW(data, data, axes=(-2, -1), direction=direction, flags=flags, threads=threads)
                for direction in ("FFTW_FORWARD", "FFTW_BACKWARD")
            ]
        self.buffer[...] = 0

    def forward(self) -> None:
        self._plans[0].execute()

    def inverse(self) -> None:
        self._plans[1].execute()


@dataclass
class FFTWBackend(Backend):
    planner: str = "measure"
    wisdom: str | bool | None = None  # a file for plans to outlive the process; true picks one

    requires: ClassVar[dict[str, str]] = {"pyfftw": "pip install pyfftw"}

    def __post_init__(self) -> None:
        super().__post_init__()
        name = self.planner.lower().removeprefix("fftw_")
        if name not in PLANNERS:
            raise ValueError(f"planner must be one of {', '.join(PLANNERS)}; got {self.planner}")
        self.planner = name

    @property
    def _wisdom_file(self) -> Path | None:
        if self.wisdom is True:
            return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "lumibench", "fftw.wisdom")
        return Path(self.wisdom).expanduser() if self.wisdom else None

    def open(self) -> Self:
        super().open()
        # pyFFTW's wheel has an OpenMP runtime of its own, whose idle threads would spin against numba's.
        # With the system's runtime loaded globally first, FFTW binds to that one and they share a pool.
        with suppress(OSError):
            ctypes.CDLL("libgomp.so.1", ctypes.RTLD_GLOBAL)
        import pyfftw

        path, self._may_save = self._wisdom_file, True
        if path is not None and path.exists():
            try:
                text = path.read_bytes()
                loaded = text.count(b"\0") == 2 and all(pyfftw.import_wisdom(tuple(text.split(b"\0"))))
                self._may_save = not text or text.startswith(b"(fftw")  # never overwrite another kind of file
            except OSError:
                loaded = self._may_save = False
            if not loaded:
                cure = "It will be rewritten" if self._may_save else "Delete it, or name another backend.wisdom"
                warnings.warn(
                    f"{path} is not wisdom that this FFTW can read, so planning is cold. {cure}.", stacklevel=1
                )
        return self

    def fft_plan(self, shape: tuple[int, ...], dtype: DTypeLike) -> FFTPlan:
        plan = _FFTWPlan(shape, dtype, self.planner, self.thread_count)
        if (path := self._wisdom_file) is not None and self._may_save:
            self._save_wisdom(path)
        return plan

    @staticmethod
    def _save_wisdom(path: Path) -> None:
        import pyfftw

        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f".{path.name}.{os.getpid()}")
            draft.write_bytes(b"\0".join(pyfftw.export_wisdom()))
            draft.replace(path)
        except OSError as error:
            warnings.warn(f"The wisdom cache {path} was not written: {error.strerror}.", stacklevel=1)

    def describe(self) -> dict[str, Any]:
        import pyfftw

        return {"fftw": pyfftw.fftw_version}
