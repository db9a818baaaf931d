"""The global generators of Python, NumPy, torch and CuPy: seeding them, and saving their states."""

import random
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from runner.worker.imports.watching import after_import


def _seed_torch(seed: int, torch: Any) -> None:
    torch.manual_seed(seed % 2**64)


def _seed_cupy(seed: int, cupy: Any) -> None:
    with suppress(Exception):  # without a usable GPU it fails in many ways, and then draws nothing either
        cupy.random.seed(seed % 2**64)


_LIBRARIES: dict[str, Callable[[int, Any], None]] = {"torch": _seed_torch, "cupy": _seed_cupy}


def seed_loaded(seed: int) -> None:
    """Seed the generators of the libraries that are loaded."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    for name, seed_library in _LIBRARIES.items():
        if library := sys.modules.get(name):
            seed_library(seed, library)


def seed_all(seed: int) -> None:
    """The same, and each of the others as soon as something imports it."""
    seed_loaded(seed)
    for name, seed_library in _LIBRARIES.items():
        if name not in sys.modules:
            after_import(name, partial(seed_library, seed))


class GeneratorStates(NamedTuple):
    """They can be unpickled without torch or CuPy."""

    rng: dict[str, Any]
    python: tuple[Any, ...]
    numpy: Any
    torch: list[np.ndarray] | None  # on the CPU, and then on each GPU
    saves: int  # how many states have been taken, this one included


def _torch_states(torch: Any) -> list[np.ndarray]:
    on_gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    return [state.numpy() for state in (torch.get_rng_state(), *on_gpus)]


def _set_torch_states(states: list[np.ndarray], torch: Any) -> None:
    on_cpu, *on_gpus = (torch.from_numpy(state.copy()) for state in states)
    torch.set_rng_state(on_cpu)
    if on_gpus:
        torch.cuda.set_rng_state_all(on_gpus)


class Generators:
    """A case's `rng` and the global generators, for a checkpoint.

    CuPy's state cannot be read. So CuPy is seeded anew at each save, with a seed that a restored case can repeat.
    """

    def __init__(self, rng: np.random.Generator, seed: int) -> None:
        self._rng = rng
        self._seed = seed
        self._saves = 0

    def _seed_after_save(self) -> int:
        return int(np.random.SeedSequence([self._seed, self._saves]).generate_state(1)[0])

    def states(self) -> GeneratorStates:
        self._saves += 1
        if cupy := sys.modules.get("cupy"):
            _seed_cupy(self._seed_after_save(), cupy)
        torch = sys.modules.get("torch")
        return GeneratorStates(
            rng=dict(self._rng.bit_generator.state),
            python=random.getstate(),
            numpy=np.random.get_state(),
            torch=_torch_states(torch) if torch else None,
            saves=self._saves,
        )

    def go_back_to(self, states: GeneratorStates) -> None:
        self._rng.bit_generator.state = states.rng
        random.setstate(states.python)
        np.random.set_state(states.numpy)
        if states.torch:
            after_import("torch", partial(_set_torch_states, states.torch))
        self._saves = states.saves
        after_import("cupy", partial(_seed_cupy, self._seed_after_save()))
