"""qgan and cdp with `MORE` times more work. gating.py commits this file, and then changes that number."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import Any, SupportsFloat

import numpy as np

from backends import Array, Backend
from workloads import Phase, Trial
from workloads.imaging import CodedDiffraction
from workloads.photonics import QGAN

MORE = 0.0


class _LongerPhases:
    """A generator's step cannot be made a twentieth longer, so each phase ends with a loop for that share of it."""

    def __init__(self, phase: Phase) -> None:
        self._phase = phase

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        with self._phase(name):
            began = perf_counter()
            yield
            end = began + (perf_counter() - began) * (1 + MORE)
            while perf_counter() < end:
                pass

    def log(self, name: str, value: SupportsFloat, step: int | None = None) -> None:
        self._phase.log(name, value, step)

    def save(self, state: object) -> None:
        self._phase.save(state)

    def restore(self) -> object:
        return self._phase.restore()


class _Lengthened:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial

    def __getattr__(self, name: str) -> Any:
        return getattr(self._trial, name)

    def __call__(self, phase: Phase) -> Mapping[str, Array] | None:
        return self._trial(_LongerPhases(phase))


@dataclass
class Generator(QGAN):
    def prepare(self, backend: Backend, rng: np.random.Generator) -> Any:
        return _Lengthened(super().prepare(backend, rng))


@dataclass
class Retrieval(CodedDiffraction):
    def prepare(self, backend: Backend, rng: np.random.Generator) -> Any:
        self.iterations = round(self.iterations * (1 + MORE))
        return super().prepare(backend, rng)
